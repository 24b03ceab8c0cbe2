//! The little of H.264's and H.265's parameter sets that GStreamer does not pass on faithfully: the
//! colour range and matrix, which a container's guess overrides, how frames are numbered, and whether
//! the stream states its rate.

use gst_video::VideoColorMatrix;

use crate::frame::nal::{self, Bits};

/// How stored values stand for colours, as far as somebody said.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Signal {
    pub full_range: Option<bool>,
    pub matrix: Option<VideoColorMatrix>,
}

impl Signal {
    pub fn or(self, other: Self) -> Self {
        Self {
            full_range: self.full_range.or(other.full_range),
            matrix: self.matrix.or(other.matrix),
        }
    }
}

/// How an H.264 stream numbers its frames.
#[derive(Clone, Copy)]
pub struct FrameNumbering {
    bits: u32,
    has_colour_plane: bool,
    may_skip: bool,
}

impl FrameNumbering {
    fn skip_to_number(self, slice: &mut Bits) -> Option<()> {
        slice.skip_numbers(3)?;
        slice.skip(if self.has_colour_plane { 2 } else { 0 })
    }

    /// The bits of a slice that are its `frame_num`.
    pub fn place(self, slice: &[u8]) -> Option<std::ops::Range<usize>> {
        let mut bits = Bits::new(slice);
        self.skip_to_number(&mut bits)?;
        Some(bits.read..bits.read + self.bits as usize)
    }

    /// A slice's `frame_num`, and how far it is past that of the last reference frame.
    pub fn read(self, slice: &mut Bits, last: Option<u32>) -> Option<(u32, u32)> {
        self.skip_to_number(slice)?;
        let number = slice.take(self.bits)?;
        let last = last.filter(|_| !self.may_skip).unwrap_or(number);
        Some((number, number.wrapping_sub(last) & ((1 << self.bits) - 1)))
    }
}

/// H.264 7.3.2.1.1, up to `gaps_in_frame_num_value_allowed_flag`.
pub fn h264_numbering(sps: &mut Bits) -> Option<FrameNumbering> {
    let profile = sps.take(8)?;
    sps.skip(16)?;
    sps.skip_numbers(1)?;
    let mut has_colour_plane = false;
    if !matches!(profile, 66 | 77 | 88) {
        let is_444 = sps.number()? == 3;
        has_colour_plane = is_444 && sps.flag()?;
        sps.skip_numbers(2)?;
        sps.skip(1)?;
        if sps.flag()? {
            for list in 0..if is_444 { 12 } else { 8 } {
                if sps.flag()? {
                    skip_h264_scaling_list(sps, if list < 6 { 16 } else { 64 })?;
                }
            }
        }
    }
    let bits = sps.number().filter(|&extra| extra <= 12)? + 4;
    match sps.number()? {
        0 => sps.skip_numbers(1)?,
        1 => {
            sps.skip(1)?;
            sps.skip_numbers(2)?;
            let cycle = sps.number()?;
            sps.skip_numbers(cycle)?;
        }
        _ => {}
    }
    sps.skip_numbers(1)?;
    Some(FrameNumbering { bits, has_colour_plane, may_skip: sps.flag()? })
}

fn skip_h264_scaling_list(sps: &mut Bits, size: usize) -> Option<()> {
    let mut scale = 8u8;
    for _ in 0..size {
        let code = sps.number()?;
        let change = code.div_ceil(2) as u8;
        scale = if code % 2 == 1 { scale.wrapping_add(change) } else { scale.wrapping_sub(change) };
        if scale == 0 {
            break;
        }
    }
    Some(())
}

pub fn h264_signal(sps: &mut Bits) -> Option<Signal> {
    skip_to_h264_usability(sps).and_then(|()| signal(sps))
}

pub fn h265_signal(sps: &mut Bits) -> Option<Signal> {
    skip_to_h265_usability(sps).and_then(|()| signal(sps))
}

/// Whether `head` starts a raw H.264 or H.265 stream whose first parameter sets have no timing.
pub fn lacks_rate(head: &[u8]) -> bool {
    let start = head.iter().position(|&byte| byte != 0).unwrap_or(0);
    // MPEG's own streams start alike, with a code that is no NAL header.
    if start < 2 || !matches!(head[start..], [1, 0..0x80, ..]) {
        return false;
    }
    let states_rate = |nal: &[u8]| {
        let bits = &mut Bits::new(&nal[1..]);
        match nal {
            [0x40, 1, ..] => Some(h265_vps_has_timing(bits)?).filter(|&has| has),
            [0x42, 1, ..] => skip_to_h265_usability(bits).and_then(|()| has_timing(bits, true)),
            [0x27 | 0x47 | 0x67, 44..=u8::MAX, ..] => {
                h264_numbering(bits)?;
                skip_to_h264_usability(bits).and_then(|()| has_timing(bits, false))
            }
            _ => None,
        }
    };
    nal::units(head).find_map(states_rate) == Some(false)
}

/// H.264 E.1.1 and H.265 E.2.1, up to the flag of the timing.
fn has_timing(sps: &mut Bits, is_h265: bool) -> Option<bool> {
    if !sps.clone().flag()? {
        return Some(false);
    }
    signal(sps)?;
    if sps.flag()? {
        sps.skip_numbers(2)?;
    }
    if is_h265 && sps.take(4)? & 1 == 1 {
        sps.skip_numbers(4)?;
    }
    sps.flag()
}

/// H.265 7.3.2.1, from the second byte of the NAL header.
fn h265_vps_has_timing(vps: &mut Bits) -> Option<bool> {
    vps.skip(8 + 12)?;
    let sub_layers = vps.take(3)?;
    vps.skip(17)?;
    skip_h265_profile(vps, sub_layers)?;
    let layers = if vps.flag()? { sub_layers + 1 } else { 1 };
    vps.skip_numbers(3 * layers)?;
    let (last_layer, sets) = (vps.take(6)?, vps.number()?);
    vps.skip(sets.checked_mul(last_layer + 1)?)?;
    vps.flag()
}

/// The rest of H.264 7.3.2.1.1.
fn skip_to_h264_usability(sps: &mut Bits) -> Option<()> {
    sps.skip_numbers(2)?;
    let frames_only = sps.flag()?;
    sps.skip(if frames_only { 1 } else { 2 })?;
    if sps.flag()? {
        sps.skip_numbers(4)?;
    }
    Some(())
}

/// H.265 7.3.3.
fn skip_h265_profile(set: &mut Bits, sub_layers: u32) -> Option<()> {
    set.skip(96)?;
    if sub_layers > 0 {
        let present = set.take(16)?;
        for layer in 0..sub_layers {
            let flags = present >> (14 - 2 * layer);
            set.skip(88 * (flags >> 1 & 1) + 8 * (flags & 1))?;
        }
    }
    Some(())
}

/// H.265 7.3.2.2.1, from the second byte of the NAL header: the bits of a picture's order count, and
/// `sps_max_num_reorder_pics`.
pub fn h265_ordering(sps: &mut Bits) -> Option<(u32, u32)> {
    sps.skip(12)?;
    let sub_layers = sps.take(3)?;
    sps.skip(1)?;
    skip_h265_profile(sps, sub_layers)?;
    sps.skip_numbers(1)?;
    if sps.number()? == 3 {
        sps.skip(1)?;
    }
    sps.skip_numbers(2)?;
    if sps.flag()? {
        sps.skip_numbers(4)?;
    }
    sps.skip_numbers(2)?;
    let order_bits = sps.number().filter(|&extra| extra <= 12)? + 4;
    let layers = if sps.flag()? { sub_layers + 1 } else { 1 };
    sps.skip_numbers(3 * layers - 2)?;
    Some((order_bits, sps.number()?))
}

/// The same, and the rest of it.
fn skip_to_h265_usability(sps: &mut Bits) -> Option<()> {
    let (order_bits, _) = h265_ordering(sps)?;
    sps.skip_numbers(7)?;
    if sps.flag()? && sps.flag()? {
        skip_h265_scaling_lists(sps)?;
    }
    sps.skip(2)?;
    if sps.flag()? {
        sps.skip(8)?;
        sps.skip_numbers(2)?;
        sps.skip(1)?;
    }
    skip_h265_reference_sets(sps)?;
    if sps.flag()? {
        for _ in 0..sps.number()? {
            sps.skip(order_bits + 1)?;
        }
    }
    sps.skip(2)
}

/// H.265 7.3.4.
fn skip_h265_scaling_lists(sps: &mut Bits) -> Option<()> {
    for (lists, values) in [(6, 16), (6, 64), (6, 65), (2, 65)] {
        for _ in 0..lists {
            let is_explicit = sps.flag()?;
            sps.skip_numbers(if is_explicit { values } else { 1 })?;
        }
    }
    Some(())
}

/// H.265 7.3.7.
fn skip_h265_reference_sets(sps: &mut Bits) -> Option<()> {
    let mut pictures = 0;
    for set in 0..sps.number()? {
        if set > 0 && sps.flag()? {
            sps.skip(1)?;
            sps.skip_numbers(1)?;
            for _ in 0..=std::mem::take(&mut pictures) {
                pictures += u32::from(sps.flag()? || sps.flag()?);
            }
        } else {
            pictures = sps.number()?.checked_add(sps.number()?)?;
            for _ in 0..pictures {
                sps.skip_numbers(1)?;
                sps.skip(1)?;
            }
        }
    }
    Some(())
}

/// The start of the video usability information, which both standards share.
fn signal(sps: &mut Bits) -> Option<Signal> {
    if !sps.flag()? {
        return Some(Signal::default());
    }
    if sps.flag()? && sps.take(8)? == 255 {
        sps.skip(32)?;
    }
    if sps.flag()? {
        sps.skip(1)?;
    }
    if !sps.flag()? {
        return Some(Signal::default());
    }
    let full_range = Some(sps.take(4)? & 1 == 1);
    let matrix = match if sps.flag()? { sps.take(24)? & 255 } else { 2 } {
        1 => Some(VideoColorMatrix::Bt709),
        4 => Some(VideoColorMatrix::Fcc),
        5 | 6 => Some(VideoColorMatrix::Bt601),
        7 => Some(VideoColorMatrix::Smpte240m),
        9 | 10 => Some(VideoColorMatrix::Bt2020),
        _ => None,
    };
    Some(Signal { full_range, matrix })
}

//! Thermal and scientific cameras use a sliver of their 16 bits: a whole scene may lie between 29,000
//! and 30,800. Scaled as a photo it would be one flat grey, so it is stretched from black to white.

use crate::frame::layout::{Colour, Layout};

/// A picture that spans more of the 65,536 values is shown as it is.
const WIDEST: u16 = 1 << 14;
/// No narrower span is stretched in full, as it is noise.
const NARROWEST: u16 = 64;
/// One value in so many at either end may be a dead pixel's or a flame's.
const OUTLIERS: usize = 50;
/// A fire may fill more: one value in so many, above a scene that spans no more than `AMBIENT` and
/// has no black in it.
const FIRE: usize = 4;
const AMBIENT: u16 = 1 << 12;
/// Outliers count all the same within this many steps of 256 from the rest, as a distant person's do.
const REACH: usize = 4;

/// What takes a value to 0..=255, if a picture with these `values` needs stretching.
pub fn stretch(values: impl Iterator<Item = u16> + Clone) -> Option<Colour> {
    let (mut counts, mut has_fine_steps) = ([0; 256], false);
    for [high, low] in values.clone().map(u16::to_be_bytes) {
        counts[usize::from(high)] += 1;
        // The 16-bit form of an 8-bit value repeats it.
        has_fine_steps |= high != low;
    }
    let total: usize = counts.iter().sum();
    let passes = |spare: usize| {
        let mut sum = 0;
        move |count: &usize| {
            sum += count;
            sum > spare
        }
    };
    let first = counts.iter().position(passes(total / OUTLIERS))?.saturating_sub(REACH);
    // The least value, and the span from there, without one in `hot` of the highest.
    let range = |hot: usize| {
        let last = counts.iter().rposition(passes(total / hot))? + REACH;
        let kept = values.clone().filter(|value| (first..=last).contains(&usize::from(value >> 8)));
        let (low, high) = kept.fold((u16::MAX, 0), |(low, high), it| (low.min(it), high.max(it)));
        Some((low, high.checked_sub(low).filter(|&span| span > 0 && has_fine_steps)?))
    };
    let beside_fire = || range(FIRE).filter(|&(black, span)| black > AMBIENT && span <= AMBIENT);
    let (black, span) = range(OUTLIERS).filter(|&(_, span)| span <= WIDEST).or_else(beside_fire)?;
    let gain = 255.0 / f32::from(span.max(NARROWEST));
    let row = |[r, g, b, _]: [f32; 4]| [r * gain, g * gain, b * gain, -gain * f32::from(black)];
    Some(Colour(Colour::RGB.0.map(row)))
}

/// The values of a 16-bit grey frame, whose `layout` has been checked against `bytes`.
pub fn greys<'a>(layout: &Layout, bytes: &'a [u8]) -> impl Iterator<Item = u16> + Clone + use<'a> {
    let (plane, size) = (layout.components[0], layout.size);
    (0..size.height as usize).flat_map(move |y| {
        let row = &bytes[plane.offset + y * plane.stride..][..2 * size.width as usize];
        row.as_chunks().0.iter().map(|&pair| u16::from_le_bytes(pair))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What `low` and `high` are shown as, in a picture of all values between them and some `others`.
    fn shown(low: u16, high: u16, others: &[u16]) -> Option<[f32; 2]> {
        let colour = stretch((low..=high).chain(others.iter().copied()))?;
        Some([low, high].map(|value| colour.to_rgb([value.into(); 3])[0].round()))
    }

    #[test]
    fn a_narrow_range_is_stretched_wherever_it_lies_and_whatever_a_few_pixels_hold() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..50 {
            let (low, span) = (rng.u16(2000..47_000), rng.u16(150..=WIDEST));
            for others in [&[][..], &[0, 65_535, 65_535]] {
                assert_eq!(shown(low, low + span, others), Some([0.0, 255.0]), "{low} {span}");
            }
        }
        assert_eq!(shown(0, 4095, &[]), Some([0.0, 255.0]));
        assert_eq!(shown(29_000, 30_800, &[60_000; 400]), Some([0.0, 255.0]));
    }

    #[test]
    fn a_photo_a_flat_picture_and_one_made_from_8_bits_stay_as_they_are() {
        assert_eq!([shown(0, 65_535, &[]), shown(20_000, 40_000, &[])], [None; 2]);
        assert_eq!(shown(0, 2000, &[60_000; 400]), None, "a night scene with lamps");
        assert_eq!(shown(30_000, 30_000, &[]), None);
        assert_eq!(stretch((10..40).map(|value| value * 257)), None);
    }
}

//! FFI: the driver's parser, which takes one stream's packets and says what to decode and show.
#![allow(unsafe_code)]

use std::borrow::Cow;
use std::ffi::{c_int, c_ulong, c_void};
use std::ptr::NonNull;
use std::sync::Arc;

use super::decoder::{Codec, Coding, Decoder, Planes, Shape};
use super::pool;
use super::sys::{self, api};
use crate::backend::cuda::driver::{Gpu, check};
use crate::base::error::{Error, Result};
use crate::base::geometry::Size;
use crate::frame::nal::ParameterSets;

/// How many pictures the engine has to go on with, while a finished one is copied out.
const READ_AHEAD: u32 = 2;

/// What has become of a packet, by the number that it came with.
pub enum Output {
    Shown(u32, Picture),
    /// It has no picture of its own to show.
    Spent(u32),
}

/// A finished picture in device memory.
pub struct Picture {
    pub coding: Coding,
    /// The top left corner of what is shown.
    pub origin: [usize; 2],
    pub size: Size,
    pub planes: Planes,
}

/// Decodes one stream, on a decoder from the pool.
pub struct Parser {
    handle: sys::Handle,
    /// Ours, but the driver's callbacks reach it while it parses.
    state: NonNull<State>,
    /// The driver forgets these when it is drained, and a stream need not repeat them.
    parameter_sets: ParameterSets,
    is_drained: bool,
}

// SAFETY: a parser may move between threads, and so may its state; it is not `Sync`.
unsafe impl Send for Parser {}

struct State {
    gpu: Arc<Gpu>,
    codec: Codec,
    is_recording: bool,
    shape: Option<Shape>,
    /// Leased at the first picture that needs it.
    decoder: Option<Decoder>,
    /// Left, top, right and bottom.
    shown: [usize; 4],
    /// The packet that is being parsed, until a picture claims it.
    packet: Option<u32>,
    /// The packet of each of the decoder's pictures that is yet to be shown.
    waiting: Vec<Option<u32>>,
    outputs: Vec<Output>,
    error: Option<Error>,
}

impl Parser {
    /// A recording's reads ahead, which is faster, and gives each picture a little later.
    pub fn new(gpu: &Arc<Gpu>, codec: Codec, is_recording: bool) -> Result<Self> {
        let (api, gpu) = (api()?, gpu.clone());
        let (shape, decoder, shown, packet, waiting, outputs, error) = Default::default();
        let state = State {
            gpu,
            codec,
            is_recording,
            shape,
            decoder,
            shown,
            packet,
            waiting,
            outputs,
            error,
        };
        let state = NonNull::from(Box::leak(Box::new(state)));
        let mut parser = Self {
            handle: std::ptr::null_mut(),
            state,
            parameter_sets: ParameterSets::default(),
            is_drained: false,
        };
        let mut info = sys::ParserInfo {
            codec: codec as c_int,
            // Each sequence then says how many it needs.
            references: 1,
            tolerated_damage_percent: 100,
            display_delay: if is_recording && codec.standard().is_some() { READ_AHEAD } else { 0 },
            user: state.as_ptr() as usize,
            on_sequence: Some(on_sequence),
            on_coded: Some(on_coded),
            on_shown: Some(on_shown),
            ..Default::default()
        };
        // SAFETY: the state outlives the parser.
        let made = unsafe { (api.create_parser)(&mut parser.handle, &mut info) };
        check("cuvidCreateVideoParser", made).map(|()| parser)
    }

    /// Takes a packet with one picture, in Annex B if it is H.264 or H.265. What came out before a
    /// failure is given too.
    pub fn decode(&mut self, number: u32, bytes: &[u8]) -> (Vec<Output>, Result<()>) {
        self.state().packet = Some(number);
        let bytes = &*self.with_parameter_sets(bytes);
        let parsed = if bytes.is_empty() { Ok(()) } else { self.parse(bytes, sys::END_OF_PICTURE) };
        let state = self.state();
        state.outputs.extend(state.packet.take().map(Output::Spent));
        (std::mem::take(&mut state.outputs), parsed)
    }

    /// Gives up the pictures that wait for their turn. The next packet must be a keyframe.
    pub fn drain(&mut self) -> (Vec<Output>, Result<()>) {
        let was_drained = std::mem::replace(&mut self.is_drained, true);
        let parsed = if was_drained { Ok(()) } else { self.parse(&[], sys::END_OF_STREAM) };
        let state = self.state();
        state.outputs.extend(state.waiting.iter_mut().filter_map(Option::take).map(Output::Spent));
        (std::mem::take(&mut state.outputs), parsed)
    }

    /// Notes a packet's parameter sets, and gives the first after a drain the earlier ones.
    fn with_parameter_sets<'a>(&mut self, packet: &'a [u8]) -> Cow<'a, [u8]> {
        let was_drained = std::mem::take(&mut self.is_drained);
        let Some(standard) = self.state().codec.standard() else { return packet.into() };
        self.parameter_sets.note(standard, packet);
        match was_drained && !packet.is_empty() {
            true => self.parameter_sets.put_before(standard, packet).into(),
            false => packet.into(),
        }
    }

    /// Forgets the stream so far, and lets others have its decoder until the next picture.
    pub fn reset(&mut self) -> Result<()> {
        let (_, drained) = self.drain();
        self.state().release();
        drained
    }

    fn parse(&mut self, bytes: &[u8], flags: c_ulong) -> Result<()> {
        let _bound = self.state().gpu.bind()?;
        let (len, start) = (bytes.len() as c_ulong, bytes.as_ptr());
        let bytes = if len == 0 { std::ptr::null() } else { start };
        // SAFETY: the handle is live, the bytes outlast the call, and no reference to the state is
        // held. The status is of no use: damaged data fails too, and the stream goes on after that.
        let _ = unsafe {
            (api()?.parse)(self.handle, &mut sys::Packet { flags, len, bytes, _time: 0 })
        };
        self.state().error.clone().map_or(Ok(()), Err)
    }

    fn state(&mut self) -> &mut State {
        // SAFETY: it is ours, and the callbacks run only inside `parse`.
        unsafe { self.state.as_mut() }
    }
}

impl Drop for Parser {
    fn drop(&mut self) {
        if let Some(api) = api().ok().filter(|_| !self.handle.is_null()) {
            // SAFETY: the handle is ours alone.
            unsafe { (api.destroy_parser)(self.handle) };
        }
        // SAFETY: it came from a box, and the parser that knew it is gone.
        unsafe { Box::from_raw(self.state.as_ptr()) }.release();
    }
}

impl State {
    /// A decoder that has failed is destroyed instead.
    fn release(&mut self) {
        self.decoder.take().filter(|_| self.error.is_none()).into_iter().for_each(pool::give_back);
    }

    /// Answers with the number of pictures that the parser may use.
    fn begin(&mut self, sequence: &sys::Sequence) -> c_int {
        let (chroma, bits) = (sequence.chroma, sequence.extra_bits.saturating_add(8));
        let shape = Shape {
            coding: Coding { codec: self.codec, chroma, bits },
            size: Size::new(sequence.size[0], sequence.size[1]),
            // An answer of 1 would only mean success.
            references: sequence.references.max(2),
        };
        self.decoder.take_if(|it| !it.serves(shape)).into_iter().for_each(pool::give_back);
        self.shape = Some(shape);
        let within = |at: usize| (sequence.shown[at].max(0) as u32).min(sequence.size[at % 2]);
        self.shown = [0, 1, 2, 3].map(|at| within(at) as usize);
        self.waiting.resize(self.waiting.len().max(shape.references.into()), None);
        shape.references.into()
    }

    /// A packet of VP9 or AV1 shows one picture, which need not be one that it codes.
    fn shows_at_once(&self) -> bool {
        self.codec.standard().is_none()
    }

    fn decoder(&mut self) -> Result<&mut Decoder> {
        let shape = self.shape.ok_or_else(|| Error::failure("a picture came before its format"))?;
        let lease = || pool::take(&self.gpu, shape, self.is_recording);
        let decoder = self.decoder.take().map_or_else(lease, Ok)?;
        Ok(self.decoder.insert(decoder))
    }

    fn note(&mut self, coded: &sys::Coded) {
        let is_first = !self.shows_at_once() && (coded.is_field == 0 || coded.is_second_field == 0);
        if let Some(place) = self.waiting.get_mut(coded.index as usize).filter(|_| is_first) {
            let never_shown = std::mem::replace(place, self.packet.take());
            self.outputs.extend(never_shown.map(Output::Spent));
        }
    }

    fn show(&mut self, shown: &sys::Shown) -> Result<()> {
        let packet = match self.shows_at_once() {
            true => self.packet.take(),
            false => self.waiting.get_mut(shown.index as usize).and_then(Option::take),
        };
        let (Some(packet), [left, top, right, bottom]) = (packet, self.shown) else {
            return Ok(());
        };
        let size = Size::new(right.saturating_sub(left) as u32, bottom.saturating_sub(top) as u32);
        let decoder = self.decoder()?;
        let (coding, planes) = (decoder.shape.coding, decoder.take(shown)?);
        self.outputs
            .push(Output::Shown(packet, Picture { coding, origin: [left, top], size, planes }));
        Ok(())
    }
}

/// Runs a callback's `work`, unless one has failed, and gives the parser 0 for a failure.
///
/// # Safety
/// `user` must be the state of the parser that calls back.
unsafe fn answer(user: *mut c_void, work: impl FnOnce(&mut State) -> Result<c_int>) -> c_int {
    // SAFETY: the caller's promise; `Parser::parse` holds no reference meanwhile.
    let state = unsafe { &mut *user.cast::<State>() };
    state.error.clone().map_or_else(|| work(state), Err).unwrap_or_else(|error| {
        state.error = Some(error);
        0
    })
}

unsafe extern "C" fn on_sequence(user: *mut c_void, sequence: *mut sys::Sequence) -> c_int {
    // SAFETY: the parser passes our state, and a description that lasts for the call.
    unsafe { answer(user, |state| Ok(state.begin(&*sequence))) }
}

unsafe extern "C" fn on_coded(user: *mut c_void, coded: *mut sys::Coded) -> c_int {
    // SAFETY: likewise. The decoder was made for the last sequence, and `parse` bound the context.
    unsafe {
        answer(user, |state| {
            state.note(&*coded);
            state.decoder()?.decode(coded).map(|()| 1)
        })
    }
}

unsafe extern "C" fn on_shown(user: *mut c_void, shown: *mut sys::Shown) -> c_int {
    // SAFETY: likewise.
    unsafe { answer(user, |state| shown.as_ref().map_or(Ok(()), |it| state.show(it)).map(|()| 1)) }
}

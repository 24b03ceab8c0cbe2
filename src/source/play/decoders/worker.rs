//! One of the pool's decoders. Packets are pushed through it on the worker's own thread, so a run is
//! wholly decoded when the push of its end returns.

use std::sync::{Arc, Mutex};

use crossbeam_channel::{Receiver, Sender, select};
use gst::prelude::*;

use super::budget::{Budget, Position};
use super::run::{Input, Output, Packet, Run};
use crate::base::error::{Context, Error, Result};
use crate::base::plugins::{OwnedPipeline, app_sink};
use crate::base::sync::{catch_panic, lock};
use crate::config::{DecoderChoice, MemoryMode};
use crate::frame::{Frame, Pixels};
use crate::source::SourceContext;
use crate::source::bus::{self, BusEvent, Cause, Fault, permanent};
use crate::source::decode::decoder::{self, DecoderOptions};
use crate::source::decode::hints::Hints;
use crate::source::decode::nvmm::{Memory, Policy};
use crate::source::decode::pixels::{Decoded, Reader};
use crate::source::play::motion;

pub struct Worker {
    context: SourceContext,
    threads: usize,
    budget: Arc<Budget>,
    /// Set while a run is being decoded.
    outlet: Arc<Mutex<Option<Outlet>>>,
    /// That of the last run, which serves the next if that is of the same kind.
    decoder: Option<Decoder>,
}

/// Where a run's frames go.
pub struct Outlet {
    outputs: Sender<Output>,
    /// That of its next frame.
    next: Position,
    has_decoded: bool,
    /// The times of the frames that are another run's.
    unwanted: Vec<Option<gst::ClockTime>>,
}

struct Decoder {
    _pipeline: OwnedPipeline,
    /// Our own pad, and the decoding element's.
    feed: gst::Pad,
    entrance: gst::Pad,
    events: Receiver<BusEvent>,
    is_hardware: bool,
    hints: Hints,
}

impl Outlet {
    pub fn new(outputs: Sender<Output>, start: Position) -> Self {
        Self { outputs, next: start, has_decoded: false, unwanted: Vec::new() }
    }

    /// Waits until the budget has room for `frame`, and passes it on once it is prepared.
    fn send(
        &mut self,
        mut frame: Decoded,
        budget: &Budget,
        prepare: impl FnOnce(&mut Decoded) -> Result<()>,
    ) {
        self.has_decoded = true;
        if !self.unwanted.contains(&frame.showing.time) {
            let bytes = budget.take(self.next, &frame);
            self.next.frame += 1;
            if let Err(error) = prepare(&mut frame) {
                let _ = self.outputs.send(Output::Event(BusEvent::Failed(permanent(error))));
            }
            let _ = self.outputs.send(Output::Frame(frame.into(), bytes));
        }
    }
}

impl Worker {
    /// A software decoder gets `threads`.
    pub fn new(context: &SourceContext, threads: usize, budget: Arc<Budget>) -> Self {
        Self { context: context.clone(), threads, budget, outlet: Arc::default(), decoder: None }
    }

    pub fn decode(&mut self, run: &Run, outlet: Outlet) {
        let outputs = outlet.outputs.clone();
        *lock(&self.outlet) = Some(outlet);
        let report = |event| drop(outputs.send(Output::Event(event)));
        let decoded = catch_panic("a decoder", || self.push_all(run, &report));
        *lock(&self.outlet) = None;
        if let Err(error) = decoded {
            report(BusEvent::Failed(Fault::new(Cause::Data, error)));
        }
    }

    fn push_all(&mut self, run: &Run, report: &impl Fn(BusEvent)) -> Result<()> {
        let cancel = &run.stream.cancel;
        let mut inputs = std::iter::from_fn(|| {
            select! {
                recv(run.inputs) -> input => input.ok().filter(|_| !cancel.is_raised()),
                recv(cancel.channel()) -> _ => None,
            }
        })
        .peekable();
        let Some(Input::Packet(first)) = inputs.peek() else { return Ok(()) };
        let decoder = self.decoder.take().filter(|decoder| decoder.suits(run, first));
        let decoder = decoder.map_or_else(|| self.build(run), Ok)?;
        decoder.feed.push_event(gst::event::StreamStart::new("run"));
        for input in inputs {
            match input {
                Input::Packet(packet) => decoder.push(packet, report)?,
                Input::Reference(packet) => {
                    lock(&self.outlet).iter_mut().for_each(|it| it.unwanted.push(packet.time));
                    decoder.push(packet, report)?;
                }
                Input::Drain => decoder::drain(&decoder.entrance),
            }
        }
        if cancel.is_raised() {
            return Ok(());
        }
        decoder.feed.push_event(gst::event::Eos::new());
        let has_decoded = lock(&self.outlet).as_ref().is_some_and(|outlet| outlet.has_decoded);
        match decoder.check(report) {
            // A stream without one frame is an error to a decoder, but this is only part of one.
            Err(_) if !has_decoded && !decoder.is_hardware => report(BusEvent::Damage),
            checked => {
                checked?;
                decoder.feed.push_event(gst::event::FlushStart::new());
                decoder.feed.push_event(gst::event::FlushStop::new(true));
                self.decoder = Some(decoder);
            }
        }
        Ok(())
    }

    fn build(&self, Run { stream, hints, .. }: &Run) -> Result<Decoder> {
        let SourceContext { gpu, stats, pool, .. } = &self.context;
        let is_hardware = stream.is_hardware;
        let choice = if is_hardware { DecoderChoice::Hardware } else { DecoderChoice::Software };
        let options = DecoderOptions { choice, gpu: gpu.clone(), threads: self.threads };
        let shared = Arc::new(Mutex::new(*hints));
        let (decoder, sink) =
            (decoder::build_parsed(&stream.caps, &options, &shared)?, app_sink()?);
        let (_pipeline, feed) =
            OwnedPipeline::driven(&[decoder.bin.upcast(), sink.clone().upcast()])?;
        let copying = Policy::new(MemoryMode::Upload, &stats.name, pool.allocator());
        let (outlet, budget) = (self.outlet.clone(), self.budget.clone());
        let (settings, has_gpu) = (self.context.consumer.settings(), gpu.is_some());
        let examines_all = settings.motion && settings.detect_fps.is_none();
        let (roi, buffers) = (settings.roi, budget.buffers.clone());
        let prepare = move |frame: &mut Decoded| {
            // A GPU reads only its own and pinned memory.
            frame.move_to(&buffers, |copy, layout| match has_gpu {
                true => Memory::Host(gst::Buffer::from_slice(copy), layout),
                false => Memory::Gpu(Frame::new(layout, Pixels::Host(Box::new(copy)), None)),
            })?;
            if let Some(Memory::Gpu(pixels)) = frame.memory.as_ref().filter(|_| examines_all) {
                frame.cells = motion::cells(pixels, roi).ok();
            }
            Ok(())
        };
        Reader::new(&sink, shared, gpu.clone(), copying)?.deliver(&sink, move |frame| {
            lock(&outlet).as_mut().map(|outlet| outlet.send(frame, &budget, &prepare)).is_some()
        });
        let (events, entrance) = (bus::events(&_pipeline), decoder.entrance);
        _pipeline.set_state(gst::State::Playing).context("the decoder does not open")?;
        Ok(Decoder { _pipeline, feed, entrance, events, is_hardware, hints: *hints })
    }
}

impl Decoder {
    /// Whether it makes of `run`, which starts with `first`, what a new one would.
    fn suits(&self, run: &Run, first: &Packet) -> bool {
        (self.is_hardware, self.hints.orientation, self.hints.bitstream)
            == (run.stream.is_hardware, run.hints.orientation, run.hints.bitstream)
            && self.feed.current_caps().as_ref() == Some(&first.caps)
    }

    fn push(&self, packet: Packet, report: &impl Fn(BusEvent)) -> Result<()> {
        if self.feed.current_caps().as_ref() != Some(&packet.caps) {
            self.feed.push_event(gst::event::Caps::new(&packet.caps));
        }
        // Even one that changes nothing says that the break after it is no loss.
        let last = self.feed.sticky_event::<gst::event::Segment>(0).map(|last| last.as_ptr());
        if let Some(segment) = packet.segment.filter(|segment| Some(segment.as_ptr()) != last) {
            self.feed.push_event(segment);
        }
        let flow = self.feed.push(packet.buffer);
        self.check(report)?;
        match flow {
            // A decoder answers with the end for frames that an edit list hides.
            Err(gst::FlowError::Eos) => Ok(()),
            flow => flow.map(drop).context("the decoder failed"),
        }
    }

    fn check(&self, report: &impl Fn(BusEvent)) -> Result<()> {
        for event in self.events.try_iter() {
            match event {
                BusEvent::Failed(fault) => return Err(Error::failure(fault.text)),
                BusEvent::Damage => report(event),
                BusEvent::Started | BusEvent::Ended => {}
            }
        }
        Ok(())
    }
}

//! Draws a frame's results over its picture, for saved files and the live page alike.

mod canvas;
mod objects;
mod overview;
mod rules;
mod shapes;
mod text;

use std::borrow::Cow;
use std::iter::successors;
use std::sync::Arc;

pub(crate) use canvas::{Canvas, DARK};
use objects::Trails;
pub use overview::Layer;
use text::Brush;
pub(crate) use text::Typesetter;

use super::message::Delivery;
use super::rules::OutputRules;
use crate::base::error::Result;
use crate::base::report::{Counts, Detection, FrameReport};
use crate::config::ClassName;
use crate::frame::{Picture, Raster};

/// Draws results, lines and zones over one source's frames. Give it those in order: it remembers
/// where tracks have been.
pub struct Painter {
    rules: OutputRules,
    trails: Trails,
    text: Typesetter,
    /// The track that is meant, and what for.
    marked: Option<(u64, Arc<str>)>,
    /// Whether a line's name has its counts of all time beside it.
    pub(crate) shows_totals: bool,
}

/// Where one source's annotated pictures go.
pub trait Annotated: Send {
    fn write(&mut self, delivery: Arc<Delivery>, painter: &mut Painter) -> Result<()>;

    /// Notices what has become of the frames that were handed over.
    fn check(&mut self) {}

    fn finish(&mut self) -> Result<()> {
        Ok(())
    }
}

impl Painter {
    pub(crate) fn of(rules: &OutputRules, source: &str) -> Self {
        Self {
            rules: rules.on(source),
            trails: Trails::default(),
            text: Typesetter::new(),
            marked: None,
            shows_totals: true,
        }
    }

    /// Makes `track` stand out from the others, with `caption` under it.
    pub(crate) fn marking(self, track: u64, caption: Arc<str>) -> Self {
        Self { marked: Some((track, caption)), ..self }
    }

    pub(crate) fn follow(&mut self, rules: &OutputRules, source: &str) {
        self.rules = rules.on(source);
    }

    /// The delivery's frame with its results, in its true shape and with no side over
    /// `longest_side`. On a GPU it is scaled and drawn there, and only the picture is downloaded.
    pub fn picture(&mut self, delivery: &Delivery, longest_side: u32) -> Result<Picture> {
        let frame = delivery.require_frame()?;
        let mut raster = Raster::rgb(frame.layout().true_size(longest_side));
        raster.show(frame.layout());
        self.paint(&mut raster, &delivery.report, &delivery.counts);
        frame.picture_of(&raster)
    }

    /// Draws only the mark.
    pub(crate) fn point_out(&mut self, raster: &mut Raster, report: &FrameReport) {
        if let Some((track, caption)) = &self.marked {
            objects::mark(&mut brush(raster, &mut self.text), report, *track, caption);
        }
    }

    /// Draws from back to front, so that nothing hides the text.
    pub(crate) fn paint(&mut self, raster: &mut Raster, report: &FrameReport, counts: &Counts) {
        let mut brush = brush(raster, &mut self.text);
        self.trails.follow(report);
        objects::masks(&mut brush, report);
        rules::shapes(&mut brush, &self.rules);
        self.trails.draw(&mut brush);
        objects::outlines(&mut brush, report);
        if let Some((track, caption)) = &self.marked {
            objects::mark(&mut brush, report, *track, caption);
        }
        objects::labels(&mut brush, &without_secrets(report, &self.rules.blur));
        rules::totals(&mut brush, &self.rules, counts, self.shows_totals);
    }
}

fn brush<'a>(raster: &'a mut Raster, text: &'a mut Typesetter) -> Brush<'a> {
    let side = (raster.visible.area() as f32).sqrt();
    text.set_height((side / 88.0).round().max(7.0) * 2.0);
    Brush { canvas: Canvas(raster), text, width: (side / 400.0).max(2.0) }
}

/// A label must not spell out a plate that is hidden, or that is on something hidden.
fn without_secrets<'a>(report: &'a FrameReport, blur: &[ClassName]) -> Cow<'a, FrameReport> {
    let is_hidden = |found: &Detection| blur.iter().any(|it| it.matches(found.class, &found.label));
    let tells = |found: &Detection| {
        let holders = successors(Some(found), |inner| report.detections.get(inner.parent?));
        !found.attributes.is_empty() && holders.take(report.detections.len()).any(is_hidden)
    };
    let mut shown = Cow::Borrowed(report);
    for (index, _) in report.detections.iter().enumerate().filter(|(_, found)| tells(found)) {
        shown.to_mut().detections[index].attributes.clear();
    }
    shown
}

#[cfg(test)]
mod tests;

//! Draws a frame's results over its picture, for saved files and the live page alike.

mod canvas;
mod objects;
mod rules;
mod shapes;
mod text;

pub use canvas::Canvas;
use canvas::Rgb;
use objects::Trails;
use rules::Rules;
use text::Typesetter;

use crate::config::Config;
use crate::report::{Counts, FrameReport};

const DARK: Rgb = [17, 20, 26];

/// Draws one source's frames, in order: it remembers where tracks have been.
pub struct Painter {
    rules: Rules,
    trails: Trails,
    text: Typesetter,
}

/// A canvas with the tools for it.
struct Brush<'a> {
    canvas: &'a mut Canvas,
    text: &'a mut Typesetter,
    /// The width of an ordinary line.
    width: f32,
}

impl Painter {
    pub fn new(config: &Config, source: &str) -> Self {
        Self {
            rules: Rules::of(config, source),
            trails: Trails::default(),
            text: Typesetter::new(),
        }
    }

    /// Draws from back to front, so that nothing hides the text.
    pub fn paint(&mut self, canvas: &mut Canvas, report: &FrameReport, counts: &Counts) {
        let side = (canvas.size().area() as f32).sqrt();
        self.text.set_height((side / 88.0).round().max(7.0) * 2.0);
        let mut brush = Brush { canvas, text: &mut self.text, width: (side / 400.0).max(2.0) };
        self.trails.follow(report);
        objects::masks(&mut brush, report);
        self.rules.shapes(&mut brush);
        self.trails.draw(&mut brush);
        objects::outlines(&mut brush, report);
        objects::labels(&mut brush, report);
        self.rules.totals(&mut brush, counts);
    }
}

#[cfg(test)]
mod tests;

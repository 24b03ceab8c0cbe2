//! Text on coloured tags, in the embedded font.

use std::collections::HashMap;

use ab_glyph::{Font, FontRef, ScaleFont};

use super::canvas::{Canvas, DARK, Rgb};
use super::shapes::CanvasPoint;

const FONT: &[u8] = include_bytes!("../../../assets/OpenSans-Semibold.ttf");
/// A longer text would cover the picture.
const MAX_LETTERS: usize = 80;

/// Writes tags, and keeps the shapes of the letters that it has used.
pub struct Typesetter {
    font: FontRef<'static>,
    height: f32,
    letters: HashMap<char, Glyph>,
}

struct Glyph {
    advance: f32,
    /// x, y from the line's top left, and how much of that pixel is covered.
    dots: Vec<(i32, i32, u8)>,
}

impl Typesetter {
    pub fn new() -> Self {
        let font = FontRef::try_from_slice(FONT).expect("the font is embedded");
        Self { font, height: 0.0, letters: HashMap::new() }
    }

    /// The height of a tag, in pixels.
    pub fn height(&self) -> f32 {
        self.height
    }

    pub fn set_height(&mut self, height: f32) {
        if height != self.height {
            self.height = height;
            self.letters.clear();
        }
    }

    fn letter(&mut self, letter: char) -> &Glyph {
        self.letters.entry(letter).or_insert_with(|| {
            let font = self.font.as_scaled(self.height * 0.94);
            let mut glyph = font.scaled_glyph(if letter.is_control() { ' ' } else { letter });
            glyph.position.y = font.ascent().round();
            let (advance, mut dots) = (font.h_advance(glyph.id), Vec::new());
            if let Some(outline) = font.outline_glyph(glyph) {
                let corner = outline.px_bounds().min;
                outline.draw(|x, y, cover| {
                    let (x, y) = (corner.x as i32 + x as i32, corner.y as i32 + y as i32);
                    dots.push((x, y, (cover * 255.0) as u8));
                });
            }
            dots.retain(|&(_, _, cover)| cover > 0);
            Glyph { advance: advance.round(), dots }
        })
    }

    /// The width of the tag for `text`.
    pub fn width(&mut self, text: &str) -> f32 {
        let letters = text.chars().take(MAX_LETTERS);
        letters.map(|letter| self.letter(letter).advance).sum::<f32>() + self.height / 2.0
    }

    /// The box of the tag for `text`, with its top left corner as near `corner` as the canvas allows.
    pub fn area(&mut self, canvas: &Canvas, corner: CanvasPoint, text: &str) -> [f32; 4] {
        let (width, size) = (self.width(text), canvas.size());
        let left = canvas.snap(corner[0].min(size.width as f32 - width).max(0.0));
        let top = canvas.snap(corner[1].min(size.height as f32 - self.height).max(0.0));
        [left, top, canvas.snap(left + width), top + self.height]
    }

    /// Draws `text` on a tag that fills its [`area`](Self::area).
    pub fn tag(&mut self, canvas: &mut Canvas, corner: CanvasPoint, text: &str, colour: Rgb) {
        let area @ [left, top, ..] = self.area(canvas, corner, text);
        canvas.fill(area, canvas.ink(colour), 255);

        let [red, green, blue] = colour.map(u32::from);
        let is_light = 3 * red + 6 * green + blue > 1300;
        let ink = canvas.ink(if is_light { DARK } else { [255; 3] });
        let mut pen = (left + self.height / 4.0).round();
        for letter in text.chars().take(MAX_LETTERS) {
            let letter = self.letter(letter);
            for &(x, y, cover) in &letter.dots {
                let x = pen as i32 + x;
                canvas.span(top as i32 + y, x, x + 1, ink, cover);
            }
            pen += letter.advance;
        }
    }
}

/// A canvas with the tools for it.
pub struct Brush<'a> {
    pub canvas: Canvas<'a>,
    pub text: &'a mut Typesetter,
    /// The width of an ordinary line.
    pub width: f32,
}

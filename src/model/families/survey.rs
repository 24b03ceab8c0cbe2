//! Judges a detector's table from its values for the test pictures. Whatever those do not show is
//! left open, and the shapes then decide.

use super::contents::{BoxForm, Boxes, TableContents};
use super::grid::{grids, is_dense};
use super::{ModelOutline, Output};
use crate::model::decode::Extras;

/// Averages are taken over about this many rows.
const SURVEYED_ROWS: usize = 509;

/// An output's values for the two pictures, by row and column.
#[derive(Clone, Copy)]
pub struct Values<'a> {
    both: &'a [Vec<f32>; 2],
    rows: usize,
    columns: usize,
    transposed: bool,
}

impl<'a> Values<'a> {
    /// `output` as so many rows.
    pub fn of(outline: &'a ModelOutline, output: &Output, rows: usize) -> Option<Self> {
        let both = outline.sampled(output)?;
        Some(Self { both, rows, columns: both[0].len() / rows, transposed: false })
    }

    fn at(&self, picture: usize, row: usize, column: usize) -> f32 {
        let at =
            if self.transposed { column * self.rows + row } else { row * self.columns + column };
        self.both[picture][at]
    }

    fn column(&self, column: usize) -> impl Iterator<Item = f32> {
        (0..self.rows).map(move |row| self.at(0, row, column))
    }

    fn surveyed(&self) -> impl Iterator<Item = usize> + Clone + use<> {
        (0..self.rows).step_by(self.rows.div_ceil(SURVEYED_ROWS))
    }

    fn average(&self, of: impl Fn(usize) -> f32) -> f32 {
        mean(self.surveyed().map(of))
    }

    pub fn mean(&self, column: usize) -> f32 {
        self.average(|row| self.at(0, row, column))
    }

    /// Where the run of columns of scores that starts at `first` ends. Quantised ones overshoot.
    pub fn end_of_scores(&self, first: usize) -> usize {
        let is_other = |&at: &usize| self.column(at).any(|value| !(-0.05..=1.05).contains(&value));
        (first..self.columns).find(is_other).unwrap_or(self.columns)
    }

    fn four(&self, picture: usize, row: usize) -> [f32; 4] {
        [0, 1, 2, 3].map(|column| self.at(picture, row, column))
    }

    fn share(&self, holds: impl Fn([f32; 4]) -> bool) -> f32 {
        self.average(|row| holds(self.four(0, row)).into())
    }
}

fn mean(values: impl Iterator<Item = f32>) -> f32 {
    let (sum, count) = values.fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
    sum / count
}

impl Boxes {
    pub fn of(outline: &ModelOutline, values: Values) -> Self {
        // A model that has dropped its weak rows shows nothing.
        let first = values.four(0, 0);
        if values.share(|row| row != first && row != [0.0; 4]) < 0.5 {
            return Self::default();
        }
        let in_fractions = values.share(|[x, y, ..]| x.max(y) > 16.0) < 0.1;
        let placed = match values.share(|[x1, y1, x2, y2]| x1 <= x2 && y1 <= y2) {
            0.95.. => BoxForm::Corners,
            0.8.. if !in_fractions => return Self::default(),
            _ => BoxForm::Centred,
        };
        let is_fraction = |row| {
            let corners @ [x1, y1, x2, y2] = placed.corners(row);
            x1 <= x2 && y1 <= y2 && corners.iter().all(|side| (-1.0..2.0).contains(side))
        };
        // A table of cells begins at the top of the picture.
        let descends = || {
            let middle = |row| {
                let [_, top, _, bottom] = placed.corners(values.four(0, row));
                (top + bottom) / 2.0
            };
            mean((0..values.rows.div_ceil(100)).map(middle)) + 0.1 < values.average(middle)
        };
        let form = match () {
            () if !in_fractions => placed,
            () if values.share(is_fraction) > 0.9
                && (!is_dense(outline.size, values.rows) || descends()) =>
            {
                placed
            }
            () if grids(outline.size, values.rows).is_some() && values.end_of_scores(0) < 4 => {
                BoxForm::Offsets
            }
            () => BoxForm::NoBox,
        };
        let wants_bytes = wants_bytes(values, form).filter(|_| outline.has_open_scale);
        Self { form: Some(form), in_fractions, wants_bytes }
    }
}

/// The pictures go in as values from 0 to 1, so to a model of bytes both are black. Its boxes'
/// widths then differ by 2% of their sum at most, and those of the others by 10% or more.
fn wants_bytes(values: Values, form: BoxForm) -> Option<bool> {
    let change = |row| {
        let [a, b] = [0, 1].map(|picture| match (form, values.four(picture, row)) {
            (BoxForm::Corners, [left, _, right, _]) => right - left,
            (BoxForm::Offsets, [_, _, width, _]) => width.exp(),
            (_, [_, _, width, _]) => width,
        });
        (a - b).abs() / (a.abs() + b.abs()).max(f32::MIN_POSITIVE)
    };
    let mut changes = Vec::from_iter(values.surveyed().map(change));
    changes.sort_by(f32::total_cmp);
    match changes[changes.len() / 2] {
        1e-6..0.04 => Some(true),
        0.08.. => Some(false),
        _ => None,
    }
}

impl ModelOutline<'_> {
    /// What the test pictures show of its table.
    pub fn contents(&self) -> Option<TableContents> {
        match self.sample {
            Some(_) => *self.findings.contents.get_or_init(|| TableContents::of(self)),
            None => TableContents::of(self),
        }
    }
}

impl TableContents {
    fn of(outline: &ModelOutline) -> Option<Self> {
        let (output, [first, second]) = outline.table()?;
        let is_dense = |rows| is_dense(outline.size, rows);
        let transposed = !is_dense(first) && is_dense(second);
        let (rows, columns) = if transposed { (second, first) } else { (first, second) };
        let is_detector = is_dense(rows) || rows == 300 || columns == 6;
        if !is_detector || columns < 5 || outline.is_signed() || outline.ends_in_scores(output) {
            return None;
        }
        let values = Values { transposed, ..Values::of(outline, output, rows)? };
        let boxes = Boxes::of(outline, values);
        let keypoints = keypoints(outline, values, boxes);
        let extras = outline.masks().or(keypoints).map_or(0, Extras::columns);
        let (end_of_scores, end) = (values.end_of_scores(4), columns.saturating_sub(extras));

        let has_ones = end > 5 && values.column(4).all(|value| (value - 1.0).abs() < 0.01);
        let class_numbers = match end {
            6 if values.column(5).any(|value| value.fract() != 0.0) => Some(false),
            6 if end_of_scores == 5 => Some(true),
            // The score of a model's only class may be 1 throughout.
            6 if boxes.placed().is_some() => Some(
                boxes.form == Some(BoxForm::Corners) || values.column(5).any(|value| value == 0.0),
            ),
            _ => None,
        };
        // Beside objectness a row has a likely class even where there is nothing.
        let best =
            values.average(|row| (5..end).map(|at| values.at(0, row, at)).fold(0.0, f32::max));
        let is_conditional = boxes.placed().is_some()
            && end_of_scores >= end
            && best > 0.02
            && values.mean(4) < best / 4.0;
        let objectness = match end.checked_sub(outline.label_count.unwrap_or(80)) {
            _ if has_ones || is_conditional || boxes.form == Some(BoxForm::Offsets) => Some(true),
            _ if boxes.placed().is_none() => None,
            Some(before @ (4 | 5)) => Some(before == 5),
            _ => Some(end > 5 && grids(outline.size, rows).is_none() && !transposed),
        };
        Some(Self {
            transposed,
            boxes,
            leading_scores: values.end_of_scores(0),
            end_of_scores,
            keypoints,
            objectness,
            has_ones,
            class_numbers,
        })
    }
}

/// The longest run of points at the end of a row that all lie near the row's box.
fn keypoints(outline: &ModelOutline, values: Values, boxes: Boxes) -> Option<Extras> {
    let form = boxes.placed().filter(|_| outline.masks().is_none())?;
    let sides = [outline.size.width, outline.size.height];
    let is_near = |column: usize| {
        (0..2).all(|axis| {
            let distance = values.average(|row| {
                let corners = form.corners(values.four(0, row));
                (values.at(0, row, column + axis) - (corners[axis] + corners[axis + 2]) / 2.0).abs()
            });
            distance < 0.17 * if boxes.in_fractions { 1.0 } else { sides[axis] as f32 }
        })
    };
    let first = (5..values.columns - 1).find(|&column| is_near(column))?;
    let length = values.columns - first;
    let fits = |&each: &usize| {
        length.is_multiple_of(each) && (first..values.columns).step_by(each).all(is_near)
    };
    [3, 2]
        .into_iter()
        .find(fits)
        .map(|each| Extras::Keypoints { points: length / each, values: each })
}

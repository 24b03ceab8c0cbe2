//! YOLOX: one row for each grid cell, with the box relative to that cell.

use super::table::{Grid, Table, grids};
use super::{Family, Fit, Interpretation, ModelOutline, Style};
use crate::base::geometry::Resize;
use crate::frame::preprocess::Channels;
use crate::model::decode::Extras;

pub const FAMILY: Family = Family {
    name: "yolox",
    expects: "[batch, cells, 5 + classes] with a row for each cell at strides 8, 16 and 32",
    read,
};

const STYLE: Style =
    Style { resize: Resize::LetterboxTopLeft, channels: Channels::Bgr, scale: 1.0, ..Style::PLAIN };

fn read(outline: &ModelOutline) -> Option<Interpretation> {
    let (output, [rows, columns]) = outline.table()?;
    let grids = grids(outline.size, rows)?;
    let table = Table {
        output: output.index,
        rows,
        columns,
        transposed: false,
        objectness: true,
        extras: Extras::None,
        locate: Some(Box::new(move |row, values| locate(&grids, row, values))),
    };
    table.reading(
        outline,
        if outline.task().is_none() { Fit::Shapes } else { Fit::OnRequest },
        STYLE,
    )
}

fn locate(grids: &[Grid], mut row: u32, values: [f32; 4]) -> [f32; 4] {
    let [x, y, width, height] = values;
    // An export with `--decode_in_inference` has the same shape but holds pixels. No raw box is
    // e^10 cells wide or lies 16 cells from its own.
    if width.max(height) > 10.0 || x.max(y) > 16.0 {
        return values;
    }
    for grid in grids {
        if row < grid.cells {
            let (across, down) = ((row % grid.columns) as f32, (row / grid.columns) as f32);
            return [x + across, y + down, width.exp(), height.exp()]
                .map(|cells| cells * grid.stride as f32);
        }
        row -= grid.cells;
    }
    values
}

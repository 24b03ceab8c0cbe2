//! Lines and zones, with their totals.

use super::canvas::{DARK, Rgb};
use super::shapes::CanvasPoint;
use super::text::Brush;
use crate::base::geometry::edges;
use crate::base::report::Counts;
use crate::config::{LineConfig, ZoneConfig};
use crate::sink::rules::OutputRules;

pub const LINE: Rgb = [255, 214, 64];
pub const ZONE: Rgb = [64, 208, 255];
const ZONE_ALPHA: u8 = 44;

pub fn shapes(brush: &mut Brush, rules: &OutputRules) {
    let (canvas, width) = (&mut brush.canvas, brush.width);
    for zone in &rules.zones {
        let corners: Vec<CanvasPoint> =
            zone.points.iter().map(|&at| canvas.place(point(at))).collect();
        let ink = canvas.ink(ZONE);
        canvas.fill_polygon(&corners, ink, ZONE_ALPHA);
        edges(&corners).for_each(|[from, to]| canvas.stroke(from, to, width, ink));
    }
    for line in &rules.lines {
        let [from, to] = [line.from, line.to].map(|at| canvas.place(point(at)));
        // The dark edge keeps it visible on a light floor.
        for (colour, width) in [(DARK, width * 1.5 + 2.0), (LINE, width * 1.5)] {
            for [from, to] in line_with_arrow(from, to, brush.text.height() * 1.4) {
                canvas.stroke(from, to, width, canvas.ink(colour));
            }
        }
    }
}

pub fn totals(brush: &mut Brush, rules: &OutputRules, counts: &Counts, of_lines: bool) {
    let line = brush.text.height();
    for ZoneConfig { name, points, .. } in &rules.zones {
        let inside = counts.get(name.as_str()).and_then(|count| count.occupancy).unwrap_or(0);
        let [x, y] = brush.canvas.place(highest(points));
        brush.text.tag(&mut brush.canvas, [x, y - line], &format!("{name}: {inside} inside"), ZONE);
    }
    for config @ LineConfig { name, from, to, .. } in &rules.lines {
        let total = counts.get(name.as_str()).map(|count| count.total).unwrap_or_default();
        let [inward, outward] = config.direction_names();
        let text = format!("{name}: {} {inward}, {} {outward}", total.inward, total.outward);
        let text = if of_lines { text } else { name.clone() };
        let [x, y] = brush.canvas.place(highest(&[*from, *to]));
        let corner = [x - brush.text.width(&text) / 2.0, y - line];
        brush.text.tag(&mut brush.canvas, corner, &text, LINE);
    }
}

fn point(point: [f64; 2]) -> CanvasPoint {
    point.map(|value| value as f32)
}

/// The top point, or the left one of several.
fn highest(points: &[[f64; 2]]) -> CanvasPoint {
    let order =
        |a: &CanvasPoint, b: &CanvasPoint| a[1].total_cmp(&b[1]).then(a[0].total_cmp(&b[0]));
    points.iter().copied().map(point).min_by(order).unwrap_or_default()
}

/// The strokes of a line, and of an arrow from its middle in the direction `in`.
fn line_with_arrow(from: CanvasPoint, to: CanvasPoint, arrow: f32) -> [[CanvasPoint; 2]; 4] {
    let (dx, dy) = (to[0] - from[0], to[1] - from[1]);
    let unit = arrow / dx.hypot(dy).max(1e-6);
    let at = |along: f32, inward: f32| {
        let x = (from[0] + to[0]) / 2.0 + (dx * along - dy * inward) * unit;
        [x, (from[1] + to[1]) / 2.0 + (dy * along + dx * inward) * unit]
    };
    let tip = at(0.0, 1.0);
    [[from, to], [at(0.0, 0.0), tip], [at(-0.3, 0.65), tip], [at(0.3, 0.65), tip]]
}

//! Makes one result of what a frame and its tiles showed.
//!
//! Two boxes from different views are of one object if they agree in the part of the frame that
//! both views hold. Unlike overlap alone, that tells the cut-off piece of a large object from a
//! small object in front of it.

use crate::base::geometry::{Region, area, intersection, iou, union};
use crate::base::report::{Detection, FrameReport, rounded};
use crate::base::rotated;
use crate::model::decode::{Yields, mask_union};
use crate::model::spec::ModelSpec;

const SAME_CLASS_IOU: f32 = 0.45;
/// Two views may take one object for a car and a truck.
const ANY_CLASS_IOU: f32 = 0.75;
/// A box with this share of its area in something lies in it.
const INSIDE: f32 = 0.85;

type Box4 = [f32; 4];

/// A detection in one view.
struct ViewedBox {
    found: Detection,
    is_weak: bool,
    /// 0 is the whole frame, and the tiles follow.
    view: usize,
    /// The view's edges and the box's, both a little past a seam, so that tiles with no overlap meet.
    bounds: Box4,
    reach: Box4,
    is_cut: bool,
}

/// `report` has what the models found in `whole`, and gets the tiles' boxes too.
pub fn join(
    report: &mut FrameReport,
    whole: Region,
    tiles: Vec<(Region, FrameReport)>,
    specs: &[ModelSpec],
) {
    let (detections, weak) =
        (std::mem::take(&mut report.detections), std::mem::take(&mut report.weak));
    let first = (whole, FrameReport { detections, weak, ..FrameReport::default() });
    let mut all = Vec::new();
    for (view, (region, found)) in std::iter::once(first).chain(tiles).enumerate() {
        for (list, is_weak) in [(found.detections, false), (found.weak, true)] {
            all.extend(
                list.into_iter().map(|found| ViewedBox::new(found, is_weak, view, region, whole)),
            );
        }
    }
    for spec in specs {
        let is_own =
            |it: &mut ViewedBox| it.found.model.as_ref().is_none_or(|name| *name == spec.name);
        let mut own = Vec::from_iter(all.extract_if(.., is_own));
        if spec.yields() == Yields::Boxes {
            own = objects(own, spec.limits.iou);
            own.get(spec.limits.max_det).inspect(|it| spec.limits.leave_out(it.found.score));
            own.truncate(spec.limits.max_det);
        } else {
            own.retain(|sighting| sighting.view == 0);
        }
        for ViewedBox { found, is_weak, .. } in own {
            if is_weak { &mut report.weak } else { &mut report.detections }.push(found);
        }
    }
}

impl ViewedBox {
    fn new(found: Detection, is_weak: bool, view: usize, region: Region, whole: Region) -> Self {
        let (mut bounds, mut reach, mut is_cut) = (region.corners(), found.bbox, false);
        // Models put an edge that they cannot see a pixel or two from the border.
        let slack = 2.0 + region.size.width.max(region.size.height) as f32 / 200.0;
        for side in (0..4).filter(|&side| region.corners()[side] != whole.corners()[side]) {
            let is_at_seam = (reach[side] - bounds[side]).abs() <= slack;
            bounds[side] += if side < 2 { -slack } else { slack };
            if is_at_seam {
                (reach[side], is_cut) = (bounds[side], true);
            }
        }
        Self { found, is_weak, view, bounds, reach, is_cut }
    }

    /// How well the two agree, if they are of one object.
    fn agreement(&self, other: &Self) -> Option<f32> {
        let common = intersection(self.bounds, other.bounds);
        let score = match self.found.rotated.zip(other.found.rotated) {
            Some((one, another)) if !self.is_cut && !other.is_cut => rotated::iou(one, another),
            _ => iou(intersection(self.reach, common), intersection(other.reach, common)),
        };
        let least =
            if self.found.class == other.found.class { SAME_CLASS_IOU } else { ANY_CLASS_IOU };
        (self.view != other.view && score > least).then_some(score)
    }
}

/// One sighting for each object, best first.
fn objects(mut all: Vec<ViewedBox>, most_overlap: f32) -> Vec<ViewedBox> {
    all.sort_by(|a, b| a.reach[0].total_cmp(&b.reach[0]));
    let groups = group(&all);
    let mut all = Vec::from_iter(all.into_iter().map(Some));
    let members =
        |group: Vec<usize>| Vec::from_iter(group.into_iter().filter_map(|at| all[at].take()));
    let mut objects = Vec::from_iter(groups.into_iter().map(members).filter_map(combine));

    // What is left over: a sliver at a seam, or a second box where one view gave two.
    objects.sort_by(|a, b| {
        (a.is_weak, a.is_cut)
            .cmp(&(b.is_weak, b.is_cut))
            .then(b.found.score.total_cmp(&a.found.score))
    });
    let mut kept: Vec<ViewedBox> = Vec::new();
    for next in objects {
        let repeats = |better: &ViewedBox| {
            let (one, another) = (&better.found, &next.found);
            one.class == another.class
                && better.view != next.view
                && match one.rotated.zip(another.rotated) {
                    Some((one, another)) => rotated::iou(one, another) > most_overlap,
                    None if next.is_cut && lies_in(another.bbox, one.bbox) => true,
                    None => iou(one.bbox, another.bbox) > most_overlap,
                }
        };
        if !kept.iter().any(repeats) {
            kept.push(next);
        }
    }
    kept.sort_by(|a, b| b.found.score.total_cmp(&a.found.score));
    kept
}

/// The positions of each object's sightings, at most one from a view. `all` is sorted from the left.
fn group(all: &[ViewedBox]) -> Vec<Vec<usize>> {
    let mut pairs = Vec::new();
    for (a, one) in all.iter().enumerate() {
        let near = (a + 1..all.len()).take_while(|&b| all[b].reach[0] < one.reach[2]);
        for b in near.filter(|&b| area(intersection(one.reach, all[b].reach)) > 0.0) {
            let is_weak = one.is_weak || all[b].is_weak;
            pairs.extend(one.agreement(&all[b]).map(|score| (is_weak, score, a, b)));
        }
    }
    // Weak boxes come last and join no two objects, so that tracking changes nothing above `conf`.
    pairs.sort_by(|x, y| x.0.cmp(&y.0).then(y.1.total_cmp(&x.1)));
    let mut homes = Vec::from_iter(0..all.len());
    let mut groups = Vec::from_iter(homes.iter().map(|&at| vec![at]));
    for (is_weak, _, a, b) in pairs {
        let (ours, theirs) = (&groups[homes[a]], &groups[homes[b]]);
        let is_strong = |group: &[usize]| group.iter().any(|&at| !all[at].is_weak);
        let share_a_view = ours.iter().any(|&x| theirs.iter().any(|&y| all[x].view == all[y].view));
        if !(share_a_view || (is_weak && is_strong(ours) && is_strong(theirs))) {
            for member in std::mem::take(&mut groups[homes[b]]) {
                homes[member] = homes[a];
                groups[homes[a]].push(member);
            }
        }
    }
    groups
}

/// The best sighting from a view that held the whole object, or else the pieces put together.
fn combine(mut members: Vec<ViewedBox>) -> Option<ViewedBox> {
    let is_weak = members.iter().all(|member| member.is_weak);
    members.retain(|member| member.is_weak == is_weak);
    members.sort_by(|a, b| b.found.score.total_cmp(&a.found.score).then(a.view.cmp(&b.view)));
    let extent = members.iter().map(|member| member.found.bbox).reduce(union)?;
    let score = members[0].found.score;
    if let Some(at) = members.iter().position(|it| !it.is_cut && lies_in(extent, it.bounds)) {
        let mut best = members.swap_remove(at);
        best.found.score = score;
        return Some(best);
    }
    members.into_iter().reduce(|mut best, piece| {
        add_piece(&mut best.found, piece.found);
        ViewedBox { is_cut: false, ..best }
    })
}

fn lies_in(inner: Box4, outer: Box4) -> bool {
    area(intersection(inner, outer)) >= INSIDE * area(inner)
}

fn add_piece(found: &mut Detection, piece: Detection) {
    found.bbox = union(found.bbox, piece.bbox);
    for (point, other) in found.keypoints.iter_mut().zip(piece.keypoints) {
        if other[2] > point[2] {
            *point = other;
        }
    }
    if let (Some(mask), Some(other)) = (&mut found.mask, &piece.mask) {
        *mask = mask_union(mask, other);
    }
    if let (Some(one), Some(another)) = (&mut found.rotated, piece.rotated) {
        *one = rotated_union(*one, another);
    }
}

/// The box around both that is parallel to the larger.
fn rotated_union(a: [f32; 5], b: [f32; 5]) -> [f32; 5] {
    let angle = if a[2] * a[3] >= b[2] * b[3] { a[4] } else { b[4] };
    let (sin, cos) = angle.sin_cos();
    let upright = |[x, y, width, height, own]: [f32; 5]| {
        rotated::enclosing([x * cos + y * sin, y * cos - x * sin, width, height, own - angle])
    };
    let [x1, y1, x2, y2] = union(upright(a), upright(b));
    let (x, y) = ((x1 + x2) / 2.0, (y1 + y2) / 2.0);
    let [x, y, width, height] = [x * cos - y * sin, x * sin + y * cos, x2 - x1, y2 - y1]
        .map(|pixels| rounded(pixels.into(), 1) as f32);
    [x, y, width, height, angle]
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::geometry::Size;
    use crate::base::report::Mask;
    use crate::model::chain::tiles::cover;

    #[test]
    fn each_object_comes_out_once_and_whole_wherever_the_seams_lie() {
        let mut rng = fastrand::Rng::with_seed(4);
        let whole = Region::from(Size::new(1600, 1200));
        for round in 0..300 {
            let tiles = cover(whole, rng.u32(200..500), [0.0, 0.1, 0.2, 0.5][round % 4]).unwrap();
            // One in each cell of a grid; the whole frame shows only some of them.
            let truth = Vec::from_iter((0..12).map(|cell| {
                let [x, y] = [cell % 4, cell / 4].map(|at| (at * 400 + rng.u32(10..100)) as f32);
                [x, y, x + rng.u32(30..290) as f32, y + rng.u32(30..290) as f32]
            }));
            let mut all = Vec::new();
            for (view, &region) in [whole].iter().chain(&tiles).enumerate() {
                for bbox in truth.iter().map(|&object| intersection(object, region.corners())) {
                    let found = Detection { bbox, score: rng.f32(), ..Detection::default() };
                    if area(bbox) > 0.0 && (view > 0 || rng.bool()) {
                        all.push(ViewedBox::new(found, false, view, region, whole));
                    }
                }
            }
            let found = objects(all, 0.45);
            assert_eq!(found.len(), truth.len(), "round {round}");
            for object in truth {
                assert!(found.iter().any(|it| iou(it.found.bbox, object) > 0.8), "round {round}");
            }
        }
    }

    #[test]
    fn a_small_object_in_front_of_a_large_one_stays() {
        let whole = Region::from(Size::new(1000, 1000));
        let tile = Region::of_box(whole.frame, [0.0, 0.0, 500.0, 500.0]);
        let seen = |bbox, view, region| {
            ViewedBox::new(
                Detection { bbox, score: 0.9, ..Detection::default() },
                false,
                view,
                region,
                whole,
            )
        };
        let (large, small) = ([200.0, 200.0, 700.0, 900.0], [300.0, 300.0, 340.0, 400.0]);
        let all = vec![
            seen(large, 0, whole),
            seen([200.0, 200.0, 500.0, 500.0], 1, tile),
            seen(small, 1, tile),
        ];
        assert_eq!(
            Vec::from_iter(objects(all, 0.45).iter().map(|it| it.found.bbox)),
            [large, small]
        );
    }

    #[test]
    fn pieces_of_masks_poses_and_rotated_boxes_are_put_together() {
        let piece = |counts: &[u32], x: f32, sure: [f32; 2]| Detection {
            mask: Some(Mask { size: [4, 5], counts: counts.into() }),
            keypoints: sure.map(|score| [x, 0.0, score]).into(),
            rotated: Some([x, x, 200f32.sqrt(), 4.0, std::f32::consts::FRAC_PI_4]),
            ..Detection::default()
        };
        let mut found = piece(&[0, 2, 3, 4, 11], 10.0, [0.9, 0.1]);
        add_piece(&mut found, piece(&[2, 1, 4, 4, 7, 2], 20.0, [0.2, 0.8]));
        assert_eq!(found.mask.unwrap().counts, [0, 3, 2, 6, 7, 2]);
        assert_eq!(found.keypoints, [[10.0, 0.0, 0.9], [20.0, 0.0, 0.8]]);
        assert_eq!(found.rotated.unwrap()[..4], [15.0, 15.0, 28.3, 4.0]);
    }
}

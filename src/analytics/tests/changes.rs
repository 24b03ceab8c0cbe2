//! Anchors, and rules and totals that change while a scene runs.

use super::*;

#[test]
fn the_anchor_chooses_the_point_that_counts() {
    for (anchor, expected) in [("bottom", [0, 0]), ("center", [1, 0])] {
        let mut camera = Camera::new(&format!("{DOOR}anchor = '{anchor}'"));
        assert_eq!(camera.walk(&[[600., 850.], [400., 850.]]).totals("door"), expected);
    }
}

#[test]
fn new_rules_keep_what_has_not_changed_and_empty_what_has() {
    let mat = TILL.replace("till", "mat");
    let mut camera = Camera::new(&format!("{DOOR}{mat}{TILL}"));
    camera.walk(&[[700., 600.], [450., 600.]]).events.clear();

    let moved = mat.replace("0.4]", "0.8]");
    camera.set_rules(&format!("{TILL}{moved}"));
    assert!(!camera.tally.counts.contains_key("door"));
    camera.walk(&[[450., 600.], [300., 600.]]);
    assert_eq!([camera.totals("mat"), camera.totals("till")], [[1, 1]; 2]);
    let [mat, till] = &camera.events[..] else { panic!("{:?}", camera.events) };
    assert!(&*mat.name == "mat" && mat.dwell_ms.is_some() && till.dwell_ms > mat.dwell_ms);
}

#[test]
fn totals_go_on_from_earlier_ones_but_occupancy_does_not() {
    let mut earlier = Camera::new(&format!("{DOOR}{TILL}"));
    earlier.walk(&[[700., 600.], [450., 600.]]);
    let mut camera = Camera::new(TILL);
    camera.tally.start_from(&earlier.tally.counts);
    assert_eq!(camera.walk(&[[700., 600.], [300., 600.]]).totals("till"), [2, 1]);
    assert_eq!((camera.tally.counts.len(), camera.tally.counts["till"].occupancy), (1, Some(0)));
}

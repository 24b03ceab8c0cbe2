use super::*;
use crate::analytics::{Analysis, AnalysisPlan};
use crate::base::report::{Attribute, Detection, EventKind, FrameReport};

const LINE: &str = "[[line]]\nname = 'r'\nfrom = [0.5, 0]\nto = [0.5, 1]\n";
const ZONE: &str = "[[zone]]\nname = 'r'\npoints = [[0.4, 0], [0.6, 0], [0.6, 1], [0.4, 1]]\n";
const ALERT: &str = "[[alert]]\nname = 'a'\non = 'r'\n";
const STRANGERS: &str = "attributes.plate.not_in = ['ab-10 cd']\n";

/// What is found in the walker in a frame: the label and score of a box, and the text read in it.
type Held = Option<(&'static str, f32, &'static str)>;

/// A walker at 10 frames/s enters the zone in about frame 20, crosses the line in 30, and leaves in 40.
fn frame(number: u32, height: f32, held: Held) -> FrameReport {
    let x = 200.0 + 10.0 * number as f32;
    let bbox = [x - height / 5.0, 500.0 - height, x + height / 5.0, 500.0];
    let walker = Detection { label: "person".into(), score: 0.9, bbox, ..Detection::default() };
    let part = held.map(|(label, score, text)| {
        let answer = ("plate".into(), Attribute { label: text.into(), score });
        let attributes = [answer].into_iter().filter(|_| !text.is_empty()).collect();
        Detection { label: label.into(), score, parent: Some(0), attributes, ..walker.clone() }
    });
    let (pts_ms, detections) =
        (f64::from(number) * 100.0, [walker].into_iter().chain(part).collect());
    FrameReport { width: 1000, height: 1000, pts_ms, detections, ..FrameReport::default() }
}

/// The concluded reports, with that of the source's end.
fn play(rules: &str, frames: impl Iterator<Item = FrameReport>) -> (Vec<FrameReport>, Analysis) {
    let mut analysis = Analysis::new(AnalysisPlan::parse(rules, "cam"), false);
    let mut reports = Vec::from_iter(frames.map(|mut report| {
        let occupants = analysis.track(&mut report);
        analysis.conclude(&mut report, occupants);
        report
    }));
    if let Some(mut last) = analysis.last_word() {
        analysis.conclude(&mut last, Default::default());
        reports.push(last);
    }
    (reports, analysis)
}

/// The frames that have an event of this kind.
fn frames_with(kind: EventKind, rules: &str, held: impl Fn(u32) -> Held) -> Vec<usize> {
    let (reports, _) = play(rules, (0..60).map(|number| frame(number, 200.0, held(number))));
    let has = |report: &FrameReport| report.events.iter().any(|event| event.kind == kind);
    (0..).zip(reports).filter(|(_, report)| has(report)).map(|(number, _)| number).collect()
}

/// When an alert with `keys` is raised. It must be the same if its line has them.
fn crossings(keys: &str, held: impl Fn(u32) -> Held) -> Vec<usize> {
    let counted = frames_with(EventKind::Cross, &format!("{LINE}{keys}\n{ALERT}"), &held);
    assert_eq!(frames_with(EventKind::Alert, &format!("{LINE}{ALERT}{keys}"), &held), counted);
    counted
}

fn plate(text: &'static str) -> Held {
    Some(("plate", 0.9, text))
}

#[test]
fn a_listed_text_matches_however_it_is_spelled_and_a_stranger_does_not() {
    let on_time = crossings("", |_| None);
    assert_eq!(on_time.len(), 1);
    for text in ["AB10CD", "ABIOCD", "ab 1o–cd", "ＡB10CD"] {
        assert!(crossings(STRANGERS, |_| plate(text)).is_empty(), "{text}");
        assert_eq!(crossings(&STRANGERS.replace("not_in", "in"), |_| plate(text)), on_time);
    }
    assert_eq!(crossings(STRANGERS, |_| plate("AB11CD")), on_time);
}

#[test]
fn a_crossing_waits_for_a_text_that_is_late_or_still_changing() {
    assert!(
        crossings(STRANGERS, |at| plate(if at < 36 { "AB1" } else { "AB10CD" })
            .filter(|_| at > 28))
        .is_empty()
    );
    assert_eq!(crossings(STRANGERS, |at| plate("XY").filter(|_| at >= 40)), [50]);
    assert_eq!(crossings("attributes.plate = 'XY'", |at| plate("XY").filter(|_| at >= 40)), [40]);
    // The source ends before it has stood for long.
    assert_eq!(crossings(STRANGERS, |at| plate("XY").filter(|_| at >= 57)), [60]);
}

#[test]
fn no_answer_and_an_unsure_one_count_only_on_request() {
    let unsure = |_| Some(("plate", 0.5, "XY"));
    assert!(crossings(STRANGERS, |_| None).is_empty());
    assert!(crossings(&format!("{STRANGERS}min_score = 0.6"), unsure).is_empty());
    assert_eq!(crossings(&format!("{STRANGERS}min_score = 0.5"), unsure).len(), 1);
    let or_unknown = format!("{STRANGERS}or_unknown = true");
    assert_eq!(crossings(&or_unknown, |_| None), [60]);
    assert!(crossings(&or_unknown, |_| plate("AB10CD")).is_empty());
}

#[test]
fn someone_unknown_raises_the_alert_before_they_are_out_of_view() {
    let frames = (0..90).map(|at| {
        let mut report = frame(at, 200.0, None);
        report.detections[0].bbox[2] = report.detections[0].bbox[2].min(1000.0);
        report.detections.retain(|found| found.bbox[0] < 1000.0);
        report
    });
    let (reports, _) = play(&format!("{LINE}{ALERT}{STRANGERS}or_unknown = true"), frames);
    let has_alert = |it: &FrameReport| it.events.iter().any(|it| it.kind == EventKind::Alert);
    // The box touches the edge in frame 76, and is gone in 84.
    assert_eq!(reports.iter().position(has_alert), Some(79));
}

#[test]
fn one_sight_of_a_helmet_is_with_and_none_is_without() {
    let once = |when| move |at| (at == when).then_some(("helmet", 0.5, ""));
    assert_eq!(crossings("with = 'helmet'", once(45)), [45]);
    assert!(crossings("with = ['helmet', 'vest']", once(10)).is_empty());
    assert!(crossings("without = 'helmet'", once(10)).is_empty());
    assert_eq!(crossings("without = 'helmet'\nmin_score = 0.6", once(10)).len(), 1);
    assert_eq!(crossings("without = 'vest'", once(10)), crossings("", |_| None));
}

#[test]
fn a_line_with_no_alert_waits_to_see_whether_a_lack_lasts() {
    let counted = |keys: &str, held: fn(u32) -> Held| {
        frames_with(EventKind::Cross, &format!("{LINE}{keys}"), held)
    };
    assert!(
        counted("without = 'helmet'", |at| (at == 50).then_some(("helmet", 0.5, ""))).is_empty()
    );
    assert!(counted(STRANGERS, |at| plate(if at < 50 { "AB1" } else { "AB10CD" })).is_empty());
    assert_eq!(counted("without = 'helmet'", |_| None), [60]);
}

#[test]
fn nobody_is_without_who_was_too_small_or_never_searched() {
    let count = |height, searched: Option<Vec<usize>>| {
        let frames =
            (0..60).map(|at| FrameReport { searched: searched.clone(), ..frame(at, height, None) });
        let (_, analysis) = play(&format!("{LINE}without = 'helmet'"), frames);
        analysis.tally.counts["r"].total.outward
    };
    assert_eq!(
        [count(60.0, Some(vec![0])), count(45.0, Some(vec![0])), count(60.0, Some(vec![]))],
        [1, 0, 0]
    );
}

#[test]
fn a_stay_that_is_over_before_its_answer_still_counts_and_raises_its_alert() {
    let late = |at| plate("XY").filter(|_| at >= 45);
    let zone = format!("{ZONE}{STRANGERS}");
    assert_eq!(
        [EventKind::Enter, EventKind::Exit].map(|it| frames_with(it, &zone, late)),
        [[60]; 2]
    );
    assert_eq!(frames_with(EventKind::Alert, &format!("{ZONE}{ALERT}{STRANGERS}"), late), [55]);
}

#[test]
fn a_zone_balances_and_agrees_with_the_verdict_afterwards_where_answers_stand() {
    let mut rng = fastrand::Rng::with_seed(3);
    let rules = format!("{ZONE}{STRANGERS}");
    let who = AnalysisPlan::parse(&rules, "cam").zones[0].who();
    let mut admitted = 0;
    for round in 0..60 {
        let (from, steady) = (rng.u32(..70), ["AB10CD", "XY"][rng.usize(..2)]);
        let is_steady = round % 2 == 0;
        let frames = (0..60).map(|at| {
            let text = if is_steady || rng.u8(..12) > 0 { steady } else { "ABIOCD" };
            frame(at, 200.0, plate(text).filter(|_| at >= from))
        });
        let (reports, analysis) = play(&rules, frames);
        let total = analysis.tally.counts["r"].total;
        assert_eq!(total.inward, total.outward);
        assert!(
            total.inward == 1
                || reports.iter().all(|it| it.inside.values().all(|&n| n == 0))
                || !is_steady
        );
        let mut traits = TrackTraits::default();
        reports.iter().for_each(|report| traits.update(report));
        assert!(!is_steady || who.admits(traits.get(1)) == (total.inward == 1));
        admitted += total.inward;
    }
    assert!((10..40).contains(&admitted), "{admitted}");
}

#[test]
fn the_parts_of_an_object_join() {
    let part = |json| serde_json::from_str::<Traits>(json).unwrap();
    let mut whole = part(r#"{"holds": {"hat": 0.9}, "is_well_seen": true}"#);
    whole.join(&part(r#"{"holds": {"hat": 0.5, "vest": 0.4}}"#));
    assert_eq!(whole, part(r#"{"holds": {"hat": 0.9, "vest": 0.4}, "is_well_seen": true}"#));
}

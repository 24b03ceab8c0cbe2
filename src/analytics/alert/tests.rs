use super::*;
use crate::analytics::scene::Occupant;
use crate::base::report::{Attribute, Detection, Direction};

const RULES: &str = r#"
line = { name = "gate", from = [0, 0], to = [1, 1], directions = ["north", "south"] }
zone = { name = "till", points = [[0, 0], [1, 0], [1, 1]] }
ground = { points = [], metres = [] }
"#;

fn plan(alert: &str) -> AnalysisPlan {
    let plan = AnalysisPlan::parse(&format!("{RULES}[[alert]]\nname = 'a'\n{alert}"), "door");
    AnalysisPlan { timezone: TimeZone::fixed(jiff::tz::offset(2)), ..plan }
}

fn alerts(alert: &str) -> Alerts {
    Alerts::new(&plan(alert))
}

/// In `script`, a number is a track in view; `+1` and `-1` are an entry and an exit, `>1` and `<1`
/// crossings in and out. Even tracks are cars, and a track's speed is ten times its number.
fn frame(second: usize, script: &str) -> FrameReport {
    let mut report = FrameReport { pts_ms: second as f64 * 1e3, ..FrameReport::default() };
    for word in script.split_whitespace() {
        let track: u64 = word.trim_start_matches(['+', '-', '>', '<']).parse().unwrap();
        let label: Arc<str> = ["car", "person"][track as usize % 2].into();
        let speed_kmh = Some(track as f32 * 10.0);
        let event = |kind, name: &str, direction| Event {
            direction,
            speed_kmh,
            ..Event::new(kind, name.into(), track, label.clone())
        };
        report.events.extend(match &word[..1] {
            "+" => Some(event(EventKind::Enter, "till", None)),
            "-" => Some(event(EventKind::Exit, "till", None)),
            ">" => Some(event(EventKind::Cross, "gate", Some(Direction::In))),
            "<" => Some(event(EventKind::Cross, "gate", Some(Direction::Out))),
            _ => None,
        });
        let class = track as u32 % 2;
        // The score says who is in the zone.
        let score = f32::from(!word.starts_with(['-', '>', '<']));
        let track = Some(track);
        report.detections.push(Detection {
            class,
            score,
            label,
            track,
            speed_kmh,
            ..Detection::default()
        });
    }
    report
}

fn raised(alerts: &mut Alerts, mut report: FrameReport) -> Vec<u64> {
    let inside = report.detections.iter().filter(|found| found.score > 0.0);
    let occupant = |it: &Detection| Occupant {
        track: it.track.unwrap(),
        class: it.class,
        label: it.label.clone(),
    };
    let occupants = [("till".into(), inside.map(occupant).collect())].into();
    let mut traits = TrackTraits::default();
    traits.update(&report);
    alerts.update(&mut report, &occupants, &traits);
    report.events.iter().filter(|it| it.kind == EventKind::Alert).map(|it| it.track).collect()
}

/// The second and track of each alert, for frames a second apart with `|` between.
fn play(alert: &str, script: &str) -> Vec<(usize, u64)> {
    let mut alerts = alerts(alert);
    let each = script.split('|').enumerate().flat_map(|(second, script)| {
        raised(&mut alerts, frame(second, script)).into_iter().map(move |track| (second, track))
    });
    each.collect()
}

#[test]
fn crossings_are_narrowed_by_class_direction_speed_and_cooldown() {
    let script = ">1 | <2 | >3 >4 | <5";
    assert_eq!(play("on = 'gate'", script).len(), 5);
    assert_eq!(play("on = 'gate'\nclasses = 'car'", script), [(1, 2), (2, 4)]);
    assert_eq!(play("on = 'gate'\nclasses = 0", script), [(1, 2), (2, 4)]);
    assert_eq!(play("on = 'gate'\ndirection = 'south'", script), [(1, 2), (3, 5)]);
    assert_eq!(play("on = 'gate'\nfaster_than_kmh = 30", script), [(2, 4), (3, 5)]);
    assert_eq!(play("on = 'gate'\ncooldown_seconds = 2", script), [(0, 1), (2, 3)]);
}

#[test]
fn a_long_stay_is_raised_once_and_only_while_it_is_in_view() {
    let long = "on = 'till'\nlonger_than_seconds = 2\n";
    assert_eq!(play(long, "+1 | 1 | 1 | 1 | -1 | +1 | 1 | 1"), [(2, 1), (7, 1)]);
    assert_eq!(play(long, "+1 +3 | 1 3 | | 3 | -1"), [(3, 3)]);
    let cooled = format!("{long}cooldown_seconds = 3");
    assert_eq!(play(&cooled, "+1 | 1 +3 | 1 3 | 3 | 3 | 3 | 3"), [(2, 1), (5, 3)]);
}

#[test]
fn an_entry_in_the_cooldown_is_passed_over_and_out_means_leaving() {
    assert_eq!(play("on = 'till'\ncooldown_seconds = 2", "+1 | +3 | 3 | 3 +5"), [(0, 1), (3, 5)]);
    assert_eq!(play("on = 'till'\ndirection = 'out'", "+1 | 1 | -1"), [(2, 1)]);
}

#[test]
fn a_visit_within_one_frame_raises_its_entry_and_its_exit_but_no_long_stay() {
    assert_eq!(play("on = 'till'", "1 | +1 -1"), [(1, 1)]);
    assert_eq!(play("on = 'till'\ndirection = 'out'", "1 | +1 -1"), [(1, 1)]);
    assert_eq!(play("on = 'till'\nlonger_than_seconds = 1", "1 | +1 -1"), []);
}

#[test]
fn a_crowd_is_what_is_inside_and_outlasts_a_short_lull() {
    let crowd = |script| play("on = 'till'\nmore_than = 1", script);
    assert_eq!(crowd("+1 | 1 3 | 1 | 1 3"), [(1, 3)]);
    assert_eq!(crowd("+1 | 1 +3 | 1 | 1 | 1 3"), [(1, 3), (4, 3)]);
    assert_eq!(crowd("+1 | +3 | 3"), []);
}

#[test]
fn a_crowd_is_raised_once_until_it_has_thinned() {
    let script = "+1 | 1 +3 | 1 | 1 3 +5 | 1 -3 -5 | 1 +2 | 1 2";
    assert_eq!(play("on = 'till'\nmore_than = 1", script), [(1, 3), (5, 2)]);
    assert_eq!(play("on = 'till'\nmore_than = 1\nclasses = 'person'", script), [(1, 3)]);
    assert_eq!(play("on = 'till'\nmore_than = 1\nlonger_than_seconds = 2", script), [(3, 5)]);
}

#[test]
fn skipped_frames_and_lost_cameras_raise_nothing() {
    let mut long = alerts("on = 'till'\nlonger_than_seconds = 1");
    raised(&mut long, frame(0, "+1"));
    assert!(raised(&mut long, FrameReport { inferred: Some(false), ..frame(5, "1") }).is_empty());
    assert_eq!(raised(&mut long, frame(6, "1")), [1]);
    let mut leaving = alerts("on = 'till'\ndirection = 'out'");
    assert!(raised(&mut leaving, FrameReport { lost: true, ..frame(0, "-1") }).is_empty());
}

#[test]
fn an_attribute_may_come_later_and_from_an_object_inside() {
    let mut alerts = alerts("on = 'till'\nattributes = { plate = ['AB1', 'CD2'] }");
    let mut with_plate = |second, script, text: &str| {
        let mut report = frame(second, script);
        let attributes = [("plate".into(), Attribute { label: text.into(), score: 1.0 })].into();
        report.detections.push(Detection { parent: Some(0), attributes, ..Detection::default() });
        raised(&mut alerts, report)
    };
    assert!(with_plate(0, "+2 +4", "CD").is_empty());
    assert_eq!(with_plate(1, "2 4", "CD2"), [2]);
}

#[test]
fn hours_are_local_may_pass_midnight_and_need_a_clock() {
    for hours in ["'22:00-06:00'", "[22, 6]", "['22:00', '6:00']", "['22-24', '00:00-06:00']"] {
        let mut alerts = alerts(&format!("on = 'gate'\nhours = {hours}"));
        let at = ["19:59", "20:00", "03:59", "04:00"].map(|time| {
            let time = Some(format!("2026-03-02T{time}:00Z"));
            raised(&mut alerts, FrameReport { time, ..frame(0, ">1") }).len()
        });
        assert_eq!(at, [0, 1, 1, 0], "{hours}");
        assert!(raised(&mut alerts, frame(0, ">1")).is_empty());
    }
}

#[test]
fn a_reload_raises_no_stay_again_and_a_new_alert_knows_who_is_there() {
    let mut alerts = alerts("on = 'till'");
    assert_eq!(raised(&mut alerts, frame(0, "+1")), [1]);
    let more = "on = 'till'\n[[alert]]\nname = 'b'\non = 'till'\nlonger_than_seconds = 5";
    alerts.set_rules(&plan(more));
    assert!(raised(&mut alerts, frame(4, "1")).is_empty());
    assert_eq!(raised(&mut alerts, frame(5, "1")), [1]);
}

#[test]
fn alerts_keep_their_distance_come_once_a_stay_and_leave_nothing_behind() {
    let mut rng = fastrand::Rng::with_seed(7);
    let mut alerts = alerts("on = 'till'\nlonger_than_seconds = 3\ncooldown_seconds = 4");
    let (mut entered, mut last, mut count) = (BTreeMap::new(), None, 0);
    for second in 0..3000 {
        let mut script = String::new();
        for track in 0..5 {
            let changes = rng.u8(..8) == 0;
            match (entered.contains_key(&track), changes) {
                (true, true) => script += &format!("-{} ", entered.remove_entry(&track).unwrap().0),
                (false, true) => {
                    entered.insert(track, Some(second));
                    script += &format!("+{track} ");
                }
                (true, false) if rng.bool() => script += &format!("{track} "),
                _ => {}
            }
        }
        for track in raised(&mut alerts, frame(second, &script)) {
            let since = entered.get_mut(&track).unwrap().take().expect("a second alert");
            assert!(second - since >= 3 && last.is_none_or(|last| second - last >= 4));
            (last, count) = (Some(second), count + 1);
        }
        assert!(alerts.alerts["till"][0].handled.iter().all(|track| entered.contains_key(track)));
    }
    assert!(count > 300, "{count}");
}

#[test]
fn a_gap_counts_towards_a_cooldown_and_nobody_is_seen_to_leave_in_it() {
    let at = |second, epoch, time: &str, script| FrameReport {
        epoch,
        time: Some(format!("2026-03-02T{time}Z")),
        ..frame(second, script)
    };
    let mut entries = alerts("on = 'till'\ncooldown_seconds = 60");
    assert_eq!(raised(&mut entries, at(0, 0, "08:00:00", "+1")), [1]);
    assert!(raised(&mut entries, at(1, 1, "08:00:30", "+2")).is_empty());
    assert_eq!(raised(&mut entries, at(2, 2, "11:00:00", "+3")), [3]);

    let mut exits = alerts("on = 'till'\ndirection = 'out'");
    raised(&mut exits, at(0, 0, "08:00:00", "+1"));
    assert!(raised(&mut exits, at(1, 1, "11:00:00", "-1 +2")).is_empty());
    assert_eq!(raised(&mut exits, at(2, 1, "11:00:01", "-2")), [2]);
}

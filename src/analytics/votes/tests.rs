use super::*;

fn text(text: &str) -> [ClassScore; 1] {
    let symbols = text.chars().map(|symbol| (symbol.to_string().into(), 0.9)).collect();
    [ClassScore { label: text.into(), score: 0.9, symbols, ..ClassScore::default() }]
}

/// Frame `frame` of a 25 frames/s video, with a square of each side, whose track is its position.
fn squares(frame: u64, sides: &[f32]) -> FrameReport {
    let square = |(track, side): (u64, &f32)| Detection {
        bbox: [10.0, 10.0, 10.0 + side, 10.0 + side],
        score: 0.9,
        track: Some(track),
        ..Detection::default()
    };
    let (detections, pts_ms) = ((0..).zip(sides).map(square).collect(), frame as f64 * 40.0);
    FrameReport { frame, pts_ms, width: 999, height: 999, detections, ..FrameReport::default() }
}

fn asked(votes: &mut Votes, report: &FrameReport) -> (Vec<usize>, u64) {
    let (turns, deferred) = votes.choose(report, (0..report.detections.len()).map(|at| (1, at)));
    (
        turns.iter().flatten().filter(|turn| turn.is_asked).map(|turn| turn.object).collect(),
        deferred,
    )
}

#[test]
fn a_text_is_voted_symbol_by_symbol_so_it_can_be_right_though_no_reading_was() {
    let mut ballot = Ballot::default();
    for reading in ["A8123CD", "AB123C0", "B123CD", "AB1Z3CD"] {
        ballot.add(&text(reading), 1.0);
    }
    let Attribute { label, score } = ballot.answers.remove(0);
    assert!(&*label == "AB123CD" && (0.5..0.7).contains(&score), "{label} {score}");
}

#[test]
fn a_good_view_outweighs_poor_ones_and_a_lasting_change_wins() {
    let class =
        |label: &str| [ClassScore { label: label.into(), score: 0.8, ..ClassScore::default() }];
    let mut ballot = Ballot::default();
    let mut after = |label, weight, times| {
        (0..times).for_each(|_| ballot.add(&class(label), weight));
        ballot.answers[0].label.clone()
    };
    assert_eq!(&*after("grey", 1.0, 3), "grey");
    assert_eq!(&*after("white", 9.0, 1), "white");
    assert_eq!(&*after("grey", 1.0, 2), "white");
    assert_eq!(&*after("red", 1.0, 20), "red");
}

#[test]
fn an_object_is_looked_at_when_new_when_clearly_larger_and_now_and_then() {
    let mut votes = Votes::new(32);
    let side = |frame| if frame < 100 { 50.0 } else { 70.0 };
    let is_asked = |&frame: &u64| !asked(&mut votes, &squares(frame, &[side(frame)])).0.is_empty();
    assert_eq!(Vec::from_iter((0..210).filter(is_asked)), [0, 3, 8, 18, 38, 78, 100, 150, 200]);
}

#[test]
fn a_crowd_keeps_to_its_budget_and_nobody_is_put_off_for_long() {
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..20 {
        let (budget, crowd) = (rng.usize(1..9), rng.usize(10..60));
        let (mut votes, mut last) = (Votes::new(budget), vec![0; crowd]);
        for frame in 0..200 {
            let sides = Vec::from_iter((0..crowd).map(|_| 20.0 + rng.f32() * 50.0));
            let (objects, deferred) = asked(&mut votes, &squares(frame, &sides));
            assert!(objects.len() <= budget && (frame > 0 || deferred as usize == crowd - budget));
            objects.into_iter().for_each(|object| last[object] = frame);
            assert!(last.iter().all(|&then| frame - then <= 50 + (crowd / budget) as u64));
        }
    }
}

#[test]
fn two_plates_in_one_box_keep_their_own_votes_whichever_scores_higher() {
    let mut votes = Votes::new(32);
    for frame in 0..30 {
        let mut report = squares(frame, &[100.0]);
        let plate = |x: f32| Detection {
            bbox: [x, 50.0, x + 20.0, 60.0],
            score: 0.9,
            parent: Some(0),
            ..Detection::default()
        };
        let mut plates = [(10.0, "LEFT"), (80.0, "EAST")];
        plates.rotate_left(frame as usize % 2);
        report.detections.extend(plates.map(|(x, _)| plate(x)));
        let (turns, _) = votes.choose(&report, [(2, 1), (2, 2)].into_iter());
        for (turn, (_, truth)) in turns.iter().flatten().zip(plates) {
            let tops = Vec::from_iter(turn.is_asked.then(|| text(truth).to_vec()));
            let answers = Vec::from_iter(votes.count(turn, &tops));
            assert_eq!(answers, [[Attribute { label: truth.into(), score: 0.9 }]]);
        }
    }
    votes.forget(&squares(9_000, &[]));
    assert!(votes.tracks.is_empty());
}

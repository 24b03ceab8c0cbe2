//! A run's threads against a scripted back end: order, loss, shutdown, and the failure of each.

mod script;

use std::time::Duration;

use script::{ENDLESS, FATEFUL, FaultSite, Script, Trouble, echo, echo_model, image, pixels};

use super::inferencer::Inferencer;
use crate::backend::launch::Launched;
use crate::backend::{Backend, Crop, Executor, Request};
use crate::base::pool::{Pool, heap};
use crate::base::sync::lock;
use crate::model::reduce::Fetched;
use crate::telemetry::Heartbeat;

fn both_ways(lengths: &[u64], trouble: Option<(FaultSite, Trouble)>) -> [Script; 2] {
    [false, true].map(|serial| Script {
        serial,
        lengths: lengths.into(),
        trouble,
        ..Script::default()
    })
}

#[test]
fn every_frame_comes_out_once_in_order_with_its_own_pixels() {
    for seed in 0..30 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let lengths: Vec<_> = (0..rng.usize(1..6)).map(|_| rng.u64(0..60)).collect();
        for script in both_ways(&lengths, None) {
            let outcome = Script { seed, ..script }.run();
            assert!(outcome.result.is_ok() && outcome.log.finished);
            assert_eq!(outcome.delivered(), lengths, "seed {seed}");
        }
    }
}

#[test]
fn any_mix_of_sources_regions_delays_and_changes_delivers_every_frame_and_returns_every_slot() {
    let (mut results, mut removals, mut kept) = (0, 0, 0);
    for seed in 0..80 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let length = |_| if rng.u8(..4) == 0 { ENDLESS } else { rng.u64(0..50) };
        let lengths: Vec<_> = (0..1 + seed % 9).map(length).collect();
        let script =
            Script { seed, serial: seed % 7 == 0, lengths, is_wild: true, ..Script::default() };
        let outcome = script.run();
        assert!(outcome.result.is_ok() && outcome.log.finished, "seed {seed}");
        outcome.assert_lives_in_order();
        let is_removed = |source| outcome.is_removed(source);
        for (source, delivered) in outcome.delivered().into_iter().enumerate() {
            assert_eq!(delivered, outcome.sources[source].decoded, "seed {seed}");
            assert!(delivered == script.lengths[source] || is_removed(source), "seed {seed}");
            (results, removals) = (results + delivered, removals + u64::from(is_removed(source)));
        }
        kept += outcome.results().filter(|delivery| delivery.frame.is_some()).count();
        assert!(lock(&script.pools).iter().all(Pool::has_every_slot), "seed {seed}");
    }
    assert!(results > 1000 && removals > 50 && kept > 500, "{results}, {removals}, {kept}");
}

#[test]
fn any_one_source_or_output_fails_at_any_moment_and_the_others_deliver_every_frame() {
    use Trouble::{Error, Panic};
    let troubles = [
        (FaultSite::Source, Error),
        (FaultSite::Source, Panic),
        (FaultSite::Postprocess, Panic),
        (FaultSite::Write, Error),
        (FaultSite::Write, Panic),
    ];
    let mut failures = [0; 5];
    for seed in 0..120 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let lengths: Vec<_> = (0..rng.usize(2..6)).map(|_| rng.u64(1..50)).collect();
        let (victim, kind) = (rng.usize(..lengths.len()), seed as usize % troubles.len());
        let (trouble, moment) = (Some(troubles[kind]), Some((victim, rng.u64(..lengths[victim]))));
        let (serial, is_wild) = (rng.u8(..5) == 0, rng.bool());
        let script =
            Script { seed, serial, lengths, trouble, moment, is_wild, ..Script::default() };
        let outcome = script.run();
        assert!(outcome.log.finished, "seed {seed}");
        outcome.assert_lives_in_order();
        let is_output = troubles[kind].0 == FaultSite::Write;
        for (source, delivered) in outcome.delivered().into_iter().enumerate() {
            let has_failed = outcome.sources[source].error.is_some();
            let is_whole = delivered == script.lengths[source];
            let may_fail = source == victim && !is_output;
            assert!(
                outcome.is_removed(source) || (has_failed, is_whole) == (may_fail, !may_fail),
                "seed {seed}"
            );
            assert!(
                may_fail || !has_failed && delivered == outcome.sources[source].decoded,
                "seed {seed}"
            );
            failures[kind] += u32::from(has_failed);
        }
        assert!(outcome.is_removed(victim) || outcome.result.is_err() == is_output, "seed {seed}");
        failures[kind] += u32::from(outcome.result.is_err());
        assert!(lock(&script.pools).iter().all(Pool::has_every_slot), "seed {seed}");
    }
    assert!(failures.iter().all(|&count| count > 10), "{failures:?}");
}

#[test]
fn an_output_blocks_at_any_moment_and_the_other_gets_every_frame_of_the_cameras() {
    let check = |seed| {
        let mut rng = fastrand::Rng::with_seed(seed);
        let lengths: Vec<_> = (0..rng.usize(1..4)).map(|_| rng.u64(100..150)).collect();
        let moment = Some((rng.usize(..lengths.len()), rng.u64(..50)));
        let trouble = Some((FaultSite::Write, Trouble::Block));
        let script = Script { seed, lengths, trouble, moment, ..Script::default() };
        let outcome = script.run();
        assert!(outcome.result.is_ok(), "seed {seed}");
        assert_eq!(outcome.delivered(), script.lengths, "seed {seed}");
    };
    // Each run waits a second for the output.
    std::thread::scope(|scope| (0..8).for_each(|seed| drop(scope.spawn(move || check(seed)))));
}

#[test]
fn a_frame_that_gives_nan_costs_that_frame_alone() {
    for script in both_ways(&[50, 50], Some((FaultSite::Postprocess, Trouble::NonFinite))) {
        let outcome = script.run();
        let first = outcome.results().filter(|delivery| delivery.source.0 == 0);
        assert!(
            first.map(|delivery| delivery.report.frame).eq((0..50).filter(|&at| at != FATEFUL))
        );
        assert_eq!(outcome.sources[0].drop_reasons, [("invalid".to_owned(), 1)].into());
        assert!(outcome.result.is_ok() && outcome.sources[1].processed == 50);
    }
}

#[test]
fn a_job_that_fails_costs_an_inferencer_that_job_alone() {
    for place in [FaultSite::Submit, FaultSite::Poll] {
        let script = Script { trouble: Some((place, Trouble::Error)), ..Script::default() };
        let mut inferencer = Inferencer::on(
            Launched { backends: vec![Box::new(script.backend())], chain: echo_model() },
            &Default::default(),
        );
        let frames = FATEFUL - 3..FATEFUL + 4;
        let tickets =
            frames.clone().map(|frame| inferencer.start(image(&pixels(0, frame))).unwrap());
        for (frame, ticket) in frames.zip(tickets.collect::<Vec<_>>()) {
            let report = inferencer.wait(&ticket, Duration::from_secs(300));
            let found = report.map(|report| report.unwrap().tensors[0].data[0]).ok();
            assert_eq!(found, (frame != FATEFUL).then(|| echo(0, frame, 0)));
        }
    }
}

#[test]
fn the_executor_answers_each_models_requests_in_order_also_those_that_answers_lead_to() {
    let script = Script::default();
    let backends = [(); 2].map(|()| Box::new(script.backend()) as Box<dyn Backend>);
    let ((requests, requested), mut answered) = (crossbeam_channel::unbounded(), [0, 0]);
    let crop = |frame| {
        let lease = Pool::new(1, heap()).try_take().unwrap();
        Crop::of(image(&pixels(0, frame)).copy(lease, None).unwrap().0, None)
    };
    // Each first request carries the way to ask again, so the channel closes with the last of them.
    struct Tag(usize, Option<crossbeam_channel::Sender<Request<Tag>>>);
    for frame in 0..100 {
        requests
            .send(Request { crop: crop(frame), model: 0, tag: Tag(0, Some(requests.clone())) })
            .unwrap();
    }
    drop(requests);
    let served = Executor::new(backends).serve(requested, &Heartbeat::default(), |job| {
        for answer in job.answers {
            let Tag(model, again) = answer.tag;
            let Fetched::Whole(found) = &answer.outputs?[0].fetched[0] else { panic!() };
            assert_eq!(found.to_f32(), [echo(0, answered[model], 0)]);
            let next = Request { crop: crop(answered[model]), model: 1, tag: Tag(1, None) };
            again.into_iter().zip([next]).for_each(|(way, next)| way.send(next).unwrap());
            answered[model] += 1;
        }
        Ok(true)
    });
    assert!(served.is_ok() && answered == [100, 100]);
}

#[test]
fn only_the_pipelined_run_has_several_frames_in_flight() {
    let [pipelined, serial] = both_ways(&[200], None).map(|script| script.run().most_in_flight);
    assert!(pipelined > 3 && serial == 1, "{pipelined} and {serial}");
}

#[test]
fn an_interrupt_finishes_every_frame_that_was_decoded() {
    for place in [FaultSite::Source, FaultSite::Submit, FaultSite::Poll, FaultSite::Write] {
        for script in both_ways(&[ENDLESS; 3], Some((place, Trouble::Interrupt))) {
            let outcome = script.run();
            let decoded: Vec<_> = outcome.sources.iter().map(|source| source.decoded).collect();
            assert!(outcome.result.is_ok() && outcome.log.finished);
            assert_eq!(outcome.delivered(), decoded, "{place:?}");
        }
    }
}

#[test]
fn a_failure_or_panic_in_any_stage_ends_the_run_with_its_cause() {
    use Trouble::{Error, Panic};
    let cases = [
        (FaultSite::Submit, Error, "the root cause"),
        (FaultSite::Submit, Panic, "inference panicked: the root cause"),
        (FaultSite::Poll, Error, "the root cause"),
        (FaultSite::Poll, Panic, "inference panicked: the root cause"),
        (FaultSite::Postprocess, Error, "s, frame at 0 ms: model"),
        (FaultSite::Write, Error, "the root cause"),
        (FaultSite::Write, Panic, "panicked: the root cause"),
    ];
    for (place, trouble, cause) in cases {
        for script in both_ways(&[ENDLESS; 2], Some((place, trouble))) {
            let outcome = script.run();
            assert!(outcome.delivered()[0] > 0);
            let error = outcome.result.unwrap_err().to_string();
            assert!(error.contains(cause), "{place:?}: {error}");
            assert!(outcome.log.finished, "{place:?} {trouble:?} left the outputs unfinished");
        }
    }
}

#[test]
fn an_output_that_cannot_be_finished_fails_the_run() {
    for script in both_ways(&[5], Some((FaultSite::Finish, Trouble::Error))) {
        assert_eq!(script.run().result.unwrap_err().to_string(), "the root cause");
    }
}

#[test]
fn a_failed_source_leaves_the_others_running() {
    for script in both_ways(&[100, 100], Some((FaultSite::Source, Trouble::Error))) {
        let outcome = script.run();
        assert_eq!(outcome.delivered(), [FATEFUL, 100]);
        let errors: Vec<_> = outcome.sources.iter().map(|source| source.error.as_deref()).collect();
        assert_eq!(errors, [Some("the root cause"), None]);
    }
}

#[test]
fn a_recording_waits_for_the_engine_that_is_being_built() {
    let script = Script { lengths: vec![30], ..Script::default() };
    let pools = script.pools.clone();
    let build = script.builds.start(move || {
        std::thread::sleep(Duration::from_millis(200));
        assert!(lock(&pools).is_empty(), "the source has begun");
    });
    assert_eq!(script.run().sources[0].processed, 30);
    build.unwrap().join().unwrap();
}

#[test]
fn a_duration_counts_from_when_the_files_are_open() {
    let (duration, opening) = (Some(0.001), Duration::from_millis(100));
    for script in both_ways(&[ENDLESS, 0, ENDLESS], None) {
        let delivered = Script { duration, opening, ..script }.run().delivered();
        assert!(delivered[0] > 0 && delivered[2] > 0, "{delivered:?}");
    }
}

//! Recordings on a pool of decoders, against the same ones each on its own decoder.

use std::hash::{DefaultHasher, Hash, Hasher};

use super::*;
use crate::source::plan::Splitting;
use crate::source::play::decoders::DecoderPool;

/// A decoded frame of 64x48, with a software decoder's padding, takes no more.
const FRAME_BYTES: usize = 32 << 10;

const MOVING: &str = "-vf geq=lum=X*3+N*5:cb=Y*4:cr=N -preset ultrafast -sc_threshold 0";

/// A recording's number, and a frame's number, time and pixels.
type Print = (usize, u64, f64, u64);

/// Passes on one recording's frames with its number.
struct Numbered(usize, Sender<(usize, Staged)>);

impl FrameConsumer for Numbered {
    fn frame(&self, staged: Staged) -> bool {
        self.1.send((self.0, staged)).is_ok()
    }
}

/// Plays `files` as a folder would, into a consumer that dawdles and stops after `limit` frames.
/// Returns the frames, and the most bytes that waited.
fn play(
    files: &[&SourcePlan],
    split: Splitting,
    slots: usize,
    limit: usize,
) -> (Vec<Print>, usize) {
    let context = SourceContext {
        index: 0,
        pool: Pool::new(slots, crate::base::pool::heap()),
        consumer: Arc::new(crossbeam_channel::unbounded().0),
        stop: Stop::default(),
        stats: Arc::default(),
        gpu: None,
    };
    let pool = DecoderPool::new(&SourcePlan { split, ..files[0].clone() }, &context);
    let ((sender, frames), mut rng) = (crossbeam_channel::unbounded(), fastrand::Rng::with_seed(1));
    let prints = std::thread::scope(|scope| {
        let open = Vec::from_iter(files.iter().enumerate().map(|(number, plan)| {
            let turn = context.stop.child();
            let ticket = pool.ticket(Some(turn.clone()));
            let consumer = Arc::new(Numbered(number, sender.clone()));
            let context = SourceContext { consumer, stats: Arc::default(), ..context.clone() };
            (turn, scope.spawn(move || play::video::run(plan, &context, Some(ticket)).1))
        }));
        drop(sender);
        scope.spawn(|| {
            for (turn, thread) in open {
                turn.raise();
                thread.join().unwrap().unwrap();
            }
        });
        let print = |(index, (file, Staged { meta, frame, .. })): (usize, (usize, Staged))| {
            if index == limit {
                context.stop.raise();
            } else if rng.u8(..100) == 0 {
                std::thread::sleep(Duration::from_millis(5));
            }
            let mut pixels = DefaultHasher::new();
            frame.to_picture().unwrap().rgb().hash(&mut pixels);
            (file, meta.frame, (meta.pts_ms * 1e3).round(), pixels.finish())
        };
        Vec::from_iter(frames.iter().enumerate().map(print))
    });
    assert!(context.pool.has_every_slot());
    (prints, pool.most_held())
}

fn split(decoders: usize, budget: Option<usize>) -> Splitting {
    Splitting { decoders, insisted: true, sources: 1, budget }
}

fn clips(clips: &Clips) -> Vec<SourcePlan> {
    let make = |(name, frames, options): (&str, u32, &str)| {
        clips.make(name, "64x48", frames, &format!("{MOVING} {options}"))
    };
    let files = [
        ("short-gops.mp4", 130, "-g 10 -bf 2"),
        ("long-gops.ts", 230, "-g 110"),
        ("one-gop.mkv", 90, "-g 999"),
        ("tiny.mp4", 3, ""),
        ("open-gops.mkv", 130, "-c:v libx265 -bf 3 -x265-params keyint=25:log-level=none"),
        ("uncut.avi", 60, "-c:v mpeg4"),
        ("lossy.ts", 150, r"-g 25 -bsf:v noise=drop=eq(mod(n\,50)\,30)"),
        ("truncated.mp4", 170, "-g 25 -movflags faststart"),
    ];
    let plans = files.map(make).to_vec();
    let last = std::fs::File::options().write(true).open(plans[7].address.path().unwrap()).unwrap();
    last.set_len(last.metadata().unwrap().len() * 4 / 5).unwrap();
    plans
}

#[test]
fn video_whose_times_are_in_decoding_order_is_played_as_by_one_decoder() {
    let clips = Clips::new();
    let h265 = "-c:v libx265 -x265-params keyint=25:b-adapt=0:log-level=none";
    for (raw, codec) in [("a.h264", "-g 25 -b_strategy 0"), ("a.hevc", h265)] {
        clips.make(raw, "64x48", 160, &format!("{MOVING} {codec} -bf 3"));
        let (raw, file) = (clips.0.path().join(raw), clips.0.path().join(format!("{raw}.mp4")));
        let mut copy = Command::new("ffmpeg");
        copy.args(["-v", "error", "-r", "50", "-i"]).arg(raw).args(["-c", "copy"]).arg(&file);
        assert!(copy.status().unwrap().success());
        let plan = plan_of(SourceConfig::new(file.to_str().unwrap()));
        let [alone, pooled] =
            [1, 3].map(|count| play(&[&plan], split(count, None), 2, usize::MAX).0);
        assert!(alone.len() > 150 && pooled == alone, "{codec}");
    }
}

#[test]
fn any_pool_gives_every_frame_in_order_within_its_budget_and_returns_every_slot() {
    let folder = Clips::new();
    let clips = clips(&folder);
    let alone = Vec::from_iter(clips.iter().map(|it| play(&[it], split(1, None), 2, usize::MAX).0));
    assert!(alone[..6].iter().map(Vec::len).eq([130, 230, 90, 3, 130, 60]));
    assert!(alone[6].len() < 150 && alone[7].len() < 170, "they are not damaged");
    let mut most_frames = 0;
    for seed in 0..fuzz_rounds(12) {
        let mut rng = fastrand::Rng::with_seed(seed as u64);
        // The last of each dozen has ten times the files.
        let count = if seed % 12 == 11 { 30 } else { 3 };
        let chosen = Vec::from_iter((0..count).map(|_| rng.usize(..clips.len())));
        // No frame fits, half a run does, or all of them do.
        let budget = [0, 3, 100][seed % 3] * FRAME_BYTES;
        let limit = if seed % 4 == 1 { rng.usize(..100) } else { usize::MAX };
        let files = Vec::from_iter(chosen.iter().map(|&clip| &clips[clip]));
        let (found, held) =
            play(&files, split(rng.usize(2..6), Some(budget)), rng.usize(1..5), limit);
        let of_file = |(file, &clip): (usize, &usize)| {
            alone[clip].iter().map(move |&(_, frame, time, pixels)| (file, frame, time, pixels))
        };
        let mut expected = Vec::from_iter(chosen.iter().enumerate().flat_map(of_file));
        if limit < expected.len() {
            expected.truncate(found.len().max(limit));
        }
        assert_eq!(found.len(), expected.len(), "seed {seed}");
        assert_eq!(found.iter().zip(&expected).find(|(a, b)| a != b), None, "seed {seed}");
        // The frame whose turn it is needs no room.
        assert!((1..=budget + FRAME_BYTES).contains(&held), "seed {seed}: {held} of {budget}");
        most_frames = most_frames.max(held / FRAME_BYTES);
    }
    assert!(most_frames > 10, "no run was decoded ahead");
}

"""Each function gives the rows of one table."""

import json
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from itertools import product, zip_longest
from math import nan
from typing import Any

from .inputs import Input
from .process import Timing, timed
from .rig import Rig, results_of
from .tables import Row, beside, figures

Keys = dict[str, Any]
EARLIER = "The earlier build"
LINE = {"line": [{"name": "middle", "from": [0.5, 0.0], "to": [0.5, 1.0]}]}
SNAPSHOT = LINE | {
    "alert": [{"name": "crossed", "on": "middle", "snapshot": True}],
    "evidence": "evidence",
}
STORE: Keys = {"store": "site.db", "start_time": "2026-03-02T08:00:00Z"}


def then_osnet(rig: Rig) -> Keys:
    detector = {"name": "objects", "path": rig.model("yolox")}
    on_people = {"on": "objects", "on_classes": ["person"]}
    return {
        "model": [detector, {"name": "looks", "path": rig.model("osnet")} | on_people]
    }


def same_results(
    row: Row, run: Timing, reference: Timing, frames: int | None = None
) -> Row:
    ours, theirs = results_of(run)[:frames], results_of(reference)[:frames]
    differing = [pair for pair in zip_longest(ours, theirs) if pair[0] != pair[1]]
    if differing and ours and theirs:
        print(
            "The first that differs:", *(str(it)[:700] for it in differing[0]), sep="\n"
        )
    row.cells["Results that differ"] = len(differing) if ours and theirs else nan
    row.goals["the same results"] = row.cells["Results that differ"] == 0
    return row


def start(rig: Rig) -> Iterator[Row]:
    clip, h265 = rig.inputs.video("office"), rig.inputs.video("street-h265-short")
    # It fills the caches that a machine keeps from one run to the next.
    rig.run([clip], max_frames=2)
    for work, video in (("30 s of H.264", clip), ("30 s of H.265", h265)):
        run, peer = rig.run([video]), rig.peer("pynvvideocodec", video.path)
        row = beside(work, run, "PyNvVideoCodec, decoding alone", peer)
        goals = {"ends before its baseline": run.seconds < peer.seconds}
        yield Row(row.cells, goals if video is clip else {})
    if rig.earlier:
        for work, one in (
            ("The first frame", clip),
            ("One photo", rig.inputs.photos(1)),
        ):
            run, before = (
                rig.run([one], it, max_frames=1) for it in ("command", "earlier")
            )
            row = beside(work, run, EARLIER, before)
            yield Row(row.cells | {"Frames/s": "", "Its frames/s": ""})


def recording(rig: Rig) -> Iterator[Row]:
    video = rig.inputs.video("office-long")
    folders = [rig.inputs.folder_of(video, seconds) for seconds in (10.5, 2)]
    cases: dict[str, tuple[Input, Keys]] = {
        "One MP4": (video, {}),
        "As MPEG-TS": (rig.inputs.transport_stream(video), {}),
        **{f"As {len([*it.path.iterdir()])} files": (it, {}) for it in folders},
        "With a snapshot alert": (video, SNAPSHOT),
        "With `--track --then` OSNet": (video, {"track": True} | then_osnet(rig)),
        "With `--reid`": (video, {"reid": rig.model("osnet")}),
    }
    plain, alone = rig.run([video]), rig.decode([rig.inputs.video("office")])
    for work, (played, keys) in cases.items():
        run = rig.run([played], **keys)
        if run is plain:
            row = beside(work, run, "One `nvh264dec` alone", alone)
            row.cells["Its seconds"] = ""
        else:
            row = beside(work, run, "One MP4", plain)
            row.goals["85% of the plain rate"] = run.fps >= 0.85 * plain.fps
        if keys:
            # One decoder takes too long over all of it, and a run's last results close its tracks.
            reference = rig.run([video], split=1, max_frames=900, **keys)
            yield same_results(row, run, reference, 800)
        else:
            yield same_results(row, run, rig.run([video], split=1))
    one, many = (rig.run([it], keyframes=True) for it in (video, folders[-1]))
    yield beside("One MP4 with `--keyframes`", one, "One MP4", plain)
    work = f"{len([*folders[-1].path.iterdir()])} files with `--keyframes`"
    row = beside(work, many, "The row above", one)
    yield Row(row.cells, {"1.5 times its time": many.seconds <= 1.5 * one.seconds})


def files(rig: Rig) -> Iterator[Row]:
    videos = [rig.inputs.video("office")] * rig.inputs.count(16)
    run = rig.run(videos)
    yield beside("16 files of H.264", run, "16 `nvh264dec` alone", rig.decode(videos))
    if rig.earlier:
        before = rig.run(videos, "earlier")
        row = beside("The same", run, EARLIER, before)
        yield Row(row.cells, {"no slower": run.seconds <= before.seconds})
    videos = [rig.inputs.video("street-h265-short")] * rig.inputs.count(16)
    peer = rig.peer("pynvvideocodec", *(it.path for it in videos))
    yield beside("16 files of H.265", rig.run(videos), "PyNvVideoCodec alone", peer)
    square = rig.inputs.video("square")
    run, whole = rig.run([square]), rig.run([square], split=1)
    row = beside("One file of 768x576 with open GOPs", run, "`--split 1`", whole)
    yield same_results(row, run, whole)


def photos(rig: Rig) -> Iterator[Row]:
    folder, video = rig.inputs.photos(2000), rig.inputs.motion_jpeg(2000)
    run, peer = rig.run([folder]), rig.peer("torchvision", folder.path)
    row = beside("2,000 photos", run, "nvJPEG alone, in torchvision", peer)
    yield Row(row.cells, {"80% of its rate": run.fps >= 0.8 * peer.fps})
    yield beside(
        "The same",
        run,
        "nvJPEG alone, called directly",
        rig.peer("nvjpeg", folder.path),
    )
    on_cores = rig.run([folder], decoder="software")
    yield beside("The same with `--decoder software`", on_cores, "The row above", run)
    before = (
        rig.run([video], "earlier", max_frames=200)
        if rig.earlier
        else rig.run([video], decoder="software", split=1, max_frames=200)
    )
    for work, keys in (
        ("One Motion JPEG file", {}),
        ("The same with `--decoder software`", {"decoder": "software"}),
    ):
        run = rig.run([video], **keys)
        row = beside(work, run, EARLIER if rig.earlier else "One core", before)
        goals = {} if keys else {"ten times its rate": run.fps >= 10 * before.fps}
        yield Row(row.cells | {"Its seconds": ""}, goals)


def saving(rig: Rig) -> Iterator[Row]:
    clip, video = rig.inputs.video("office"), rig.inputs.video("office-long")
    many = rig.run([clip] * rig.inputs.count(16), save="saved", save_size=640)
    one = rig.run([video], save="saved.mp4", save_size=640)
    row = beside("Five minutes with `--save-size 640`", one, "16 files of 30 s", many)
    yield Row(row.cells, {"80% of their rate": one.fps >= 0.8 * many.fps})
    full = rig.run([clip], save="saved.mp4")
    yield beside("30 s at 1080p", full, "Not saved", rig.run([clip]))
    saved = rig.run([rig.inputs.photos(300)], save="saved")
    yield Row({"Work": "300 photos of 1080p", **figures(saved)})


def store(rig: Rig) -> Iterator[Row]:
    videos = [rig.inputs.video("street")] * rig.inputs.count(16)
    run, plain = rig.run(videos, **STORE), rig.run(videos)
    row, size = beside("16 files of 17 s with `--store`", run, "Without", plain), nan
    if run.summary:
        with closing(sqlite3.connect(run.folder / STORE["store"])) as site:
            site.executescript("DELETE FROM views; DELETE FROM scenes; VACUUM")
            (objects,) = site.execute("SELECT count(*) FROM objects").fetchone()
        size = (run.folder / STORE["store"]).stat().st_size / max(objects, 1)
    goals = {
        "95% of its rate": run.fps >= 0.95 * plain.fps,
        "1 kB an object": size < 1000,
    }
    yield Row(row.cells | {"Bytes an object": size}, goals)


def search(rig: Rig) -> Iterator[Row]:
    """SigLIP's engine must be in framepipe's cache already."""
    videos = [rig.inputs.video("street")] * rig.inputs.count(16)
    keys: Keys = STORE | {"model": rig.model("yolo11n")}
    own = {"search_model": it} if (it := os.environ.get("FRAMEPIPE_SIGLIP")) else {}
    run, stored = rig.run(videos, search=True, **keys | own), rig.run(videos, **keys)
    row = beside("16 files with YOLO11n and `--search`", run, "`--store` alone", stored)
    yield Row(row.cells, {"85% of its rate": run.fps >= 0.85 * stored.fps})


def features(rig: Rig) -> Iterator[Row]:
    """Each meets every interface, length and codec, though not in every combination."""
    cases: dict[str, Keys] = {
        "None": {},
        "`store`, `thumbnails` and a snapshot alert": SNAPSHOT
        | STORE
        | {"thumbnails": True},
        "`reid`": {"reid": rig.model("osnet")},
        "OSNet on every person": then_osnet(rig),
        "`csv`, `crops` and `dataset`, with `detect_fps = 1`": {
            "csv": "boxes.csv",
            "crops": "crops",
            "dataset": "set",
            "detect_fps": 1,
        },
        "`save_size = 640` with `blur`": {
            "save": "saved.mp4",
            "save_size": 640,
            "blur": "person",
        },
    }
    ways = {
        "Command, 5 min of H.264": ("command", rig.inputs.video("street-long")),
        "Python, 30 s of H.265": ("python", rig.inputs.video("street-h265-short")),
        "Library, 34 s of H.264": ("library", rig.inputs.video("street-short")),
    }
    for (feature, keys), (way, (through, video)) in product(
        cases.items(), ways.items()
    ):
        run, plain = rig.run([video], through, **keys), rig.run([video], through)
        share = {"% of the rate with none": 100 * run.fps / plain.fps}
        yield Row({"Feature": feature, "Run": way, **figures(run), **share})


def interfaces(rig: Rig) -> Iterator[Row]:
    for codec, clip, name in (
        ("H.264", "street-long", "Python"),
        ("H.265", "street-h265-long", "library"),
    ):
        video = rig.inputs.video(clip)
        run, command = rig.run([video], name.lower()), rig.run([video])
        yield beside(f"{codec}, {name}", run, "The command", command)
    run = rig.run([rig.inputs.video("street-short")], "images")
    yield Row({"Work": "34 s, Python with each `image` in NumPy", **figures(run)})


def tensors(rig: Rig) -> Iterator[Row]:
    run = rig.run([rig.inputs.video("street-long")], "tensors")
    yield Row({"Work": "Python, each frame as a PyTorch tensor", **figures(run)})


def loop(rig: Rig) -> Iterator[Row]:
    """The usual Python loop. It also prints the times that docs/async-tensorrt.md gives."""
    clip, plan = rig.inputs.video("office"), rig.model("yolox, batch 1")
    shim, results = rig.inputs.clips / "shim.so", rig.work / "loop.jsonl"
    peer = rig.peer("opencv", shim, plan, clip.path, results)
    print(peer.summary)
    run = rig.run([clip], model=plan, decoder="software")
    yield beside("One file in software, batch 1", run, "A Python loop", peer)


def engine(rig: Rig) -> Iterator[Row]:
    """Work of which the engine is the limit."""
    tiny, street = rig.inputs.video("tiny-long"), rig.inputs.video("street-short")
    flags = ["-m", rig.model("yolox"), "--duration", 0.5, "--quiet", "--json", "-"]
    report = timed([rig.binary, "bench", rig.inputs.video("tiny").path, *flags]).output
    stages = json.loads(report)["stages"] if report else []
    bare = next((it["fps"] for it in stages if it["name"] == "engine"), nan)
    frames = rig.inputs.count(1500)
    run = rig.run([tiny] * rig.inputs.count(16), decoder="software", max_frames=frames)
    row = beside("16 files of 256x144", run, "The bare engine", Timing(fps=bare))
    yield Row(row.cells | {"Its seconds": ""})
    keys: Keys = {"decoder": "software", "max_frames": frames, "detect_fps": 5}
    thinned = rig.run([tiny] * rig.inputs.count(16), **keys)
    yield beside("The same with `--detect-fps 5`", thinned, "The row above", run)
    # Eight tiles, and the whole frame.
    run = rig.run([street], tile=640)
    row = beside(
        "1080p with `--tile 640`", run, "The bare engine", Timing(fps=bare / 9)
    )
    yield Row(row.cells | {"Its seconds": ""})

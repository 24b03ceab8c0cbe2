"""Models on objects, and tiles, against the limits that the bare engines and decoders set."""

import json
import subprocess
from pathlib import Path
from statistics import median
from typing import Any

from .measurements import ROUNDS, Figures, stage_rates
from .rig import Rig

PEOPLE = "mot/MOT17-09-FRCNN/video.mp4"


def clip(rig: Rig, name: str, options: str, times: int) -> Path:
    """MOT17-09 through ffmpeg's `options`, joined to itself `times` over."""
    once, joined = (rig.work / f"{name}-x{count}.mp4" for count in (1, times))
    if not joined.exists():
        steps = [
            ["-i", rig.corpus / PEOPLE, *options.split(), once],
            ["-stream_loop", times - 1, "-i", once, "-c", "copy", joined],
        ]
        for step in steps:
            subprocess.run(["ffmpeg", "-v", "error", *map(str, step)], check=True)
    return joined


def call(rig: Rig, verb: str, sources: list[Path], flags: str) -> Any:
    """YOLO11n on people. Gives the run's summary, or the bench's report."""
    model = f"-m {rig.corpus}/engines/yolo11n.b16.engine --classes person --quiet"
    output = "--json -" if verb == "bench" else "--summary - --jsonl /dev/null"
    words = f"{model} {output} {flags}".split()
    return json.loads(subprocess.check_output([rig.binary, verb, *sources, *words]))


def chains(rig: Rig) -> Figures:
    sources = [clip(rig, "people", "-c copy", 4)] * 16
    osnet = rig.corpus / "engines/osnet.b64.engine"
    bench = call(rig, "bench", sources, f"--then {osnet} --duration 2")
    stages = stage_rates(bench)
    cases = {
        "detector alone": "",
        "every person": f"--then {osnet}",
        "once a track": f"--then {osnet} --track",
        "reid": f"--reid {osnet}",
    }
    rounds = [
        [call(rig, "run", sources, flags)["fps"] for flags in cases.values()]
        for _ in range(ROUNDS)
    ]
    fps = dict(zip(cases, map(median, zip(*rounds))))
    limit = min(stages["decode alone"], stages["engine alone"])
    detector, embedder = bench["models"]
    return (
        stages
        | fps
        | {
            "bare detector": detector["crops_per_second"],
            "bare OSNet, crops a second": embedder["crops_per_second"],
            "people a frame": embedder["crops_per_frame"],
            "limit": limit,
            "every person: share of the limit": fps["every person"] / limit,
            "once a track: share of the detector": fps["once a track"]
            / fps["detector alone"],
        }
    )


def tiles(rig: Rig) -> Figures:
    encoding = "-frames:v 60 -vf scale=3840:2160 -preset veryfast -b:v 12M"
    source = [clip(rig, "4k", encoding, 24)]
    bench = call(rig, "bench", source, "--tile 640 --duration 1.5")
    (model,) = bench["models"]
    fps = median(call(rig, "run", source, "--tile 640")["fps"] for _ in range(ROUNDS))
    crops = fps * round(model["crops_per_frame"])
    return stage_rates(bench) | {
        "frames a second": fps,
        "tiles a second, with the whole frame": crops,
        "bare engine": model["crops_per_second"],
        "share of the bare engine": crops / model["crops_per_second"],
    }

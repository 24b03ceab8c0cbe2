"""What skipping frames gains, beside a run that skips none."""

import json
import time

from .measurements import Figures
from .rig import Rig, Run

# Copies of the 30 s clips: an hour, and five minutes.
LENGTHS = {"1080p": 120, "open-gop": 10}


def video_fps(run: Run) -> float:
    """The frames of video a second, skipped ones too."""
    frames = sum(source["decoded"] for source in run.summary["sources"])
    return float(frames / run.summary["seconds"])


def keyframes(rig: Rig) -> Figures:
    figures: Figures = {}
    for name, times in LENGTHS.items():
        clip, start = rig.clip(name, times), time.monotonic()
        full, middle = rig.run([clip], 16), time.monotonic()
        thinned, end = rig.run([clip], 16, "--keyframes"), time.monotonic()
        lines, results = full.jsonl.read_text().splitlines(), thinned.results()
        expected = [
            json.loads(lines[it["frame"]]) | {"latency_ms": 0} for it in results
        ]
        figures |= {
            f"{name}: frames": len(lines),
            f"{name}: keyframes": len(results),
            f"{name}: seconds in full": full.summary["seconds"],
            f"{name}: seconds with keyframes": thinned.summary["seconds"],
            f"{name}: gain": video_fps(thinned) / video_fps(full),
            f"{name}: gain from start to exit": (middle - start) / (end - middle),
            f"{name}: identical results": results == expected,
        }
    return figures


def detect_fps(rig: Rig) -> Figures:
    """16 files with frames so small that the engine is the limit."""
    figures: Figures = {}
    for batch, decoder in ((1, "hardware"), (16, "software")):
        flags, name = f"--decoder {decoder} --loop --duration 1.5", f"batch {batch}"
        full, thinned = (
            video_fps(rig.run([rig.clip("144p")] * 16, batch, flags + more))
            for more in ("", " --detect-fps 5")
        )
        figures |= {
            f"{name}, {decoder}: every frame": full,
            f"{name}, {decoder}: 5 a second": thinned,
            f"{name}, {decoder}: gain": thinned / full,
        }
    return figures

#!/usr/bin/env python3
"""Measures the tables of docs/performance.md, each figure beside its baseline.

Needs an NVIDIA GPU, ffmpeg, gst-launch-1.0, g++, opencv-python, onnxruntime and matplotlib. The
docs say what CORPUS holds. Clips, figures.json and chart.svg go to the work folder.
"""

import argparse
import json
import os
import subprocess
import time
from multiprocessing import Pool
from pathlib import Path

from bench.chains import chains, tiles
from bench.measurements import MEASUREMENTS, Figures
from bench.rig import CLIPS, Rig
from bench.skipping import detect_fps, keyframes

CUDA = Path(__file__).resolve().parent.parent / "src/backend/cuda"
BARS = [
    ("Python loop, 1 file", "python", "Python loop"),
    ("framepipe, 1 file, software decoding", "software", "split: framepipe"),
    ("Hardware decoding alone, 1 file", "split", "one decoder"),
    ("framepipe, 1 file", "split", "1080p"),
    ("Hardware decoding alone, 16 files", "streams", "gst-launch"),
    ("framepipe, 16 files", "streams", "framepipe"),
]


def prepare(rig: Rig) -> None:
    """Makes the clips, and the shim as a library for the Python loop. Needs no GPU."""
    for name in CLIPS:
        rig.clip(name)
    if not (shim := rig.work / "shim.so").exists():
        headers = os.environ.get("TENSORRT_INCLUDE_DIR", ".")
        flags = ["-O2", "-shared", "-fPIC", f"-I{CUDA / 'include'}", f"-I{headers}"]
        subprocess.run(["g++", *flags, CUDA / "shim.cpp", "-o", shim], check=True)


def chart(figures: dict[str, Figures], path: Path) -> None:
    from matplotlib import pyplot, rcParams

    rcParams["svg.fonttype"] = "none"
    labels = [label for label, *_ in BARS]
    colours = ["#1565c0" if "framepipe" in label else "#9e9e9e" for label in labels]
    figure, axes = pyplot.subplots(figsize=(8, 2.8), layout="constrained")
    bars = axes.barh(
        labels, [figures[part][name] for _, part, name in BARS], color=colours
    )
    axes.bar_label(bars, fmt="{:,.0f}", padding=3)
    axes.set(xlabel="Frames per second: 1080p H.264, YOLOX-Nano FP16", xmargin=0.1)
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, metadata={"Date": None, "Creator": None})


def main() -> None:
    measurements = [*MEASUREMENTS, chains, tiles, keyframes, detect_fps]
    parts = {measure.__name__: measure for measure in measurements}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--only", nargs="*", choices=[*parts, "chart"])
    parser.add_argument("--binary", type=Path, default="target/release/framepipe")
    parser.add_argument("--earlier", type=Path, help="a binary to compare with")
    parser.add_argument("--work", type=Path, default="target/benchmark")
    args = parser.parse_args()
    args.work.mkdir(parents=True, exist_ok=True)
    rig, store = (
        Rig(args.binary.resolve(), args.corpus, args.work, args.earlier),
        args.work / "figures.json",
    )
    prepare(rig)
    figures = json.loads(store.read_text()) if store.exists() else {}
    for part in [*parts, "chart"] if args.only is None else args.only:
        if part == "chart":
            chart(figures, args.work / "chart.svg")
            continue
        start = time.monotonic()
        # In a process of its own, so that no part leaves memory on the GPU for the next.
        with Pool(1) as pool:
            figures[part] = pool.apply(parts[part], [rig])
        store.write_text(json.dumps(figures, indent=1))
        print(f"{part} ({time.monotonic() - start:.0f} s)")
        for name, value in figures[part].items():
            print(f"  {name}: {round(value, 3)}", flush=True)


if __name__ == "__main__":
    main()

#!/usr/bin/env python3
"""Measure how the cost of tracking grows with a crowd, through `framepipe replay`.

Prints the table of docs/tracking.md. The time is the CPU's, and includes reading the file.
"""

import argparse
import random
import resource
import subprocess
import tempfile
from pathlib import Path

WIDTH, HEIGHT, FRAMES = 1920, 1080, 300
COUNTS = [300, 3000]
# Name, a box's width in pixels, frames a second, and the share of objects new in each frame.
SCENES = [
    ("Small objects", 11, 30, 0.0),
    ("A tenth are new in each frame", 11, 30, 0.1),
    ("5 frames/s", 11, 5, 0.02),
    ("Large boxes that overlap", 27, 30, 0.02),
]


def write_scene(file: Path, count: int, width: int, fps: int, turnover: float) -> None:
    """Write a det.txt of objects that move in straight lines."""
    chance = random.Random(1)

    def appear() -> list[float]:
        place = [chance.uniform(0, WIDTH), chance.uniform(0, HEIGHT)]
        return place + [chance.uniform(-1.5, 1.5) * width / fps for _ in "xy"]

    objects = [appear() for _ in range(count)]
    with file.open("w") as rows:
        for frame in range(1, FRAMES + 1):
            for one in objects:
                if chance.random() < turnover:
                    one[:] = appear()
                one[:2] = (one[0] + one[2]) % WIDTH, (one[1] + one[3]) % HEIGHT
                box = [*one[:2], width, 2 * width]
                seen = [f"{side + chance.gauss(0, width / 40):.1f}" for side in box]
                print(frame, -1, *seen, 0.9, sep=",", file=rows)


def ms_per_frame(binary: str, file: Path, fps: int) -> float:
    video = ["--fps", str(fps), "--size", f"{WIDTH}x{HEIGHT}"]
    before = resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime
    subprocess.run(
        [binary, "replay", file, "--track", *video], check=True, capture_output=True
    )
    after = resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime
    return (after - before) * 1000 / FRAMES


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", default="target/release/framepipe")
    binary = parser.parse_args().binary
    print("| Scene | 300 objects, ms | 3,000 objects, ms | Ratio |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as work:
        file = Path(work) / "det.txt"
        for name, width, fps, turnover in SCENES:
            times = []
            for count in COUNTS:
                write_scene(file, count, width, fps, turnover)
                times.append(min(ms_per_frame(binary, file, fps) for _ in range(3)))
            few, many = times
            print(f"| {name} | {few:.2f} | {many:.2f} | {many / few:.1f} |")


if __name__ == "__main__":
    main()

#!/usr/bin/env python3
"""Score `framepipe search --like` on a store of a MOTChallenge sequence's video.

Each true track gives one photo: its most visible box, at least a second from any view in the store.
Prints the share of photos whose first hit is on that track. It needs ffmpeg.
"""

import argparse
import configparser
import json
import sqlite3
import subprocess
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

Box = tuple[float, float, float, float]
PEDESTRIAN = 1


class Truth(NamedTuple):
    frame: int
    track: int
    box: Box
    visible: float
    is_pedestrian: bool


def read_truth(path: Path) -> list[Truth]:
    rows = [map(float, line.split(",")) for line in path.read_text().split()]
    return [
        Truth(int(frame), int(track), (x, y, x + w, y + h), visible, kind == PEDESTRIAN)
        for frame, track, x, y, w, h, _, kind, visible in rows
    ]


def overlap(a: Box, b: Box) -> float:
    across = max(0, min(a[2], b[2]) - max(a[0], b[0]))
    both = across * max(0, min(a[3], b[3]) - max(a[1], b[1]))
    return both / (sum((it[2] - it[0]) * (it[3] - it[1]) for it in (a, b)) - both)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sequence", type=Path, help="with video.mp4 and gt/gt.txt")
    parser.add_argument("stores", nargs="+", help="each is scored on the same photos")
    parser.add_argument("--framepipe", default="framepipe")
    arguments = parser.parse_args()
    about = configparser.ConfigParser()
    about.read(arguments.sequence / "seqinfo.ini")
    fps = about.getfloat("Sequence", "frameRate")
    truth = read_truth(arguments.sequence / "gt/gt.txt")

    def place(offset_ms: float, box: Box) -> tuple[int, int | None]:
        frame = round(offset_ms * fps / 1000) + 1
        there = [(overlap(it.box, box), it.track) for it in truth if it.frame == frame]
        share, track = max(there, default=(0, 0))
        return frame, track if share > 0.4 else None

    viewed = defaultdict(list)
    for store in arguments.stores:
        views = "SELECT offset_ms, x1, y1, x2, y2 FROM views"
        for offset_ms, x1, y1, x2, y2 in sqlite3.connect(store).execute(views):
            frame, track = place(offset_ms, (x1, y1, x2, y2))
            viewed[track].append(frame)
    examples = {
        it.track: it
        for it in sorted(truth, key=lambda it: (it.visible, it.box[3] - it.box[1]))
        if it.is_pedestrian
        and all(abs(it.frame - at) >= fps for at in viewed[it.track])
    }
    right = dict.fromkeys(arguments.stores, 0)
    with tempfile.TemporaryDirectory() as folder:
        for track, example in examples.items():
            photo = f"{folder}/{track}.png"
            x1, y1, x2, y2 = (max(0, side) for side in example.box)
            crop = f"crop='min({x2},iw)-{x1}':'min({y2},ih)-{y1}':{x1}:{y1}"
            start = str(max(0, example.frame - 1.5) / fps)
            read = ["-v", "error", "-ss", start, "-i", arguments.sequence / "video.mp4"]
            cut = ["-vf", crop, "-frames:v", "1", photo]
            subprocess.run(["ffmpeg", *read, *cut], check=True)
            for store in arguments.stores:
                search = ["search", store, "--like", photo, "--top", "1", "--jsonl"]
                hit = json.loads(
                    subprocess.check_output([arguments.framepipe, *search])
                )
                right[store] += place(hit["offset_ms"], hit["box"])[1] == track
    for store, count in right.items():
        print(f"{store}: {count} of {len(examples)}")


if __name__ == "__main__":
    main()

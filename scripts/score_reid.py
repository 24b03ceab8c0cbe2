#!/usr/bin/env python3
"""Measure what --reid gains on a MOT17 sequence that has its video.mp4.

Needs ffmpeg and `pip install trackeval`. Prints the figures of docs/reid.md.
"""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment
from trackeval.datasets import MotChallenge2DBox
from trackeval.metrics import CLEAR, HOTA, Identity

BLACK_SECONDS = 4


def evaluation_data(sequence: Path, work: Path) -> Any:
    """Pair the ground truth with the tracks in WORK/SEQUENCE.txt."""
    settings = MotChallenge2DBox.get_default_dataset_config() | {
        "GT_FOLDER": str(sequence.parent),
        "SEQ_INFO": {sequence.name: None},
        "TRACKERS_FOLDER": str(work.parent),
        "TRACKERS_TO_EVAL": [work.name],
        "TRACKER_SUB_FOLDER": ".",
        "SKIP_SPLIT_FOL": True,
        "PRINT_CONFIG": False,
    }
    dataset = MotChallenge2DBox(settings)
    raw = dataset.get_raw_seq_data(work.name, sequence.name)
    return dataset.get_preprocessed_seq_data(raw, "pedestrian")


def scores(data: Any) -> str:
    quiet = {"PRINT_CONFIG": False}
    metrics = {"HOTA": HOTA(), "MOTA": CLEAR(quiet), "IDF1": Identity(quiet)}
    return ", ".join(
        f"{field} {100 * np.mean(metric.eval_sequence(data)[field]):.2f}"
        for field, metric in metrics.items()
    )


def hits(data: Any, start: int, frames: int) -> Any:
    """Count the frames in which each person has each id. A box is on one person at most."""
    counts = np.zeros((data["num_gt_ids"], data["num_tracker_ids"]))
    for frame in range(start, start + frames):
        overlaps = data["similarity_scores"][frame]
        people, boxes = linear_sum_assignment(-overlaps * (overlaps >= 0.5))
        pairs = data["gt_ids"][frame][people], data["tracker_ids"][frame][boxes]
        counts[pairs] += overlaps[people, boxes] >= 0.5
    return counts


def usual_ids(data: Any, start: int, frames: int) -> dict[int, int]:
    """Give the commonest id of each person who is tracked in a sixth of these frames."""
    rows = enumerate(hits(data, start, frames))
    return {person: row.argmax() for person, row in rows if row.max() >= frames / 6}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sequence", type=Path)
    parser.add_argument("detector")
    parser.add_argument("reid")
    parser.add_argument("--black", type=int, nargs="*", default=range(2, 13))
    parser.add_argument("--fps", type=int, default=30)
    parser.add_argument("--binary", default="target/release/framepipe")
    args = parser.parse_args()
    video = args.sequence / "video.mp4"
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)

        def run(source: Path, *flags: str | Path) -> Any:
            tracks = [f"--mot={work}/{args.sequence.name}.txt", "--classes=person"]
            command = [args.binary, "run", "-q", source, "-m", args.detector, *tracks]
            subprocess.run([*command, *flags], check=True)
            return evaluation_data(args.sequence, work)

        print("Motion alone:", scores(run(video)), flush=True)
        results = work / "results.jsonl"
        data = run(video, "--reid", args.reid, "--embeddings", "--jsonl", results)
        lines = results.read_text().splitlines()
        boxes = [box for line in lines for box in json.loads(line)["detections"]]
        share = np.mean(["embedding" in box for box in boxes])
        print(f"With reid: {scores(data)}; {share:.0%} of boxes embedded", flush=True)
        for second in args.black:
            start, end = second * args.fps, (second + BLACK_SECONDS) * args.fps
            black = f"drawbox=c=black:t=fill:enable='between(n,{start},{end - 1})'"
            clip = work / "black.mp4"
            encode = ["-frames:v", str(end + args.fps), "-preset", "ultrafast"]
            ffmpeg = ["ffmpeg", "-v", "error", "-y", "-i", video, "-vf", black]
            subprocess.run([*ffmpeg, *encode, clip], check=True)
            data = run(clip, "--reid", args.reid)
            before = usual_ids(data, start - args.fps, args.fps)
            after = usual_ids(data, end, args.fps)
            kept = [before[person] == after[person] for person in before.keys() & after]
            earlier = hits(data, 0, start)
            taken = sum(
                earlier[person, track] < earlier[:, track].sum() / 5
                for person, track in after.items()
            )
            counts = f"{sum(kept)} of {len(kept)} kept; {taken} of {len(after)} have another's"
            print(f"Black from {second} s: {counts}", flush=True)


if __name__ == "__main__":
    main()

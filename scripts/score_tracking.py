#!/usr/bin/env python3
"""Measure tracking and line counts on MOTChallenge sequences, through `framepipe replay`.

Needs `pip install trackeval`. Prints the tables of docs/tracking.md.
"""

import argparse
import configparser
import json
import subprocess
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment
from trackeval.datasets import MotChallenge2DBox
from trackeval.metrics import CLEAR, HOTA, Identity

# Rows of frame, id, left, top, width, height, score; ground truth adds the class.
Rows = np.ndarray[Any, Any]

# Name, one frame in how many, lowest score, and the camera's swing in picture heights.
VARIANTS = [
    ("Every frame", 1, 0.0, 0.0),
    ("Every third frame", 3, 0.0, 0.0),
    ("Every fourth frame, scores from 0.5", 4, 0.5, 0.0),
    ("The same, with a swinging camera", 4, 0.5, 0.3),
]
# Upright lines across the whole picture, as fractions of its width.
LINES = [0.25, 0.5, 0.75]


@dataclass
class Sequence:
    name: str
    fps: float
    width: int
    height: int
    detections: Rows
    truth: Rows


def load(folder: Path) -> Sequence:
    ini = configparser.ConfigParser()
    ini.read(folder / "seqinfo.ini")
    info = ini["Sequence"]
    return Sequence(
        folder.name,
        float(info["frameRate"]),
        int(info["imWidth"]),
        int(info["imHeight"]),
        np.loadtxt(folder / "det/det.txt", delimiter=","),
        np.loadtxt(folder / "gt/gt.txt", delimiter=","),
    )


def vary(sequence: Sequence, every: int, lowest: float, swing: float) -> Sequence:
    """Drop frames and weak detections, and swing the picture sideways every 2 seconds."""
    reach = swing * sequence.height

    def change(every_row: Rows) -> Rows:
        rows: Rows = every_row[(every_row[:, 0] - 1) % every == 0]
        rows[:, 2] += reach * (1 + np.sin(np.pi * rows[:, 0] / sequence.fps))
        rows[:, 0] = (rows[:, 0] - 1) // every + 1
        return rows

    return replace(
        sequence,
        fps=sequence.fps / every,
        width=sequence.width + round(2 * reach),
        detections=change(sequence.detections[sequence.detections[:, 6] >= lowest]),
        truth=change(sequence.truth),
    )


def replay(binary: str, sequence: Sequence, work: Path, *flags: str | Path) -> Any:
    """Return the summary."""
    detections, summary = work / "det.txt", work / "summary.json"
    np.savetxt(detections, sequence.detections, fmt="%g", delimiter=",")
    size = f"{sequence.width}x{sequence.height}"
    video = ["--fps", str(sequence.fps), "--size", size]
    subprocess.run(
        [binary, "replay", detections, *video, "--summary", summary, *flags],
        check=True,
        stdout=subprocess.DEVNULL,
    )
    return json.loads(summary.read_text())


def evaluation_data(binary: str, sequence: Sequence, work: Path) -> Any:
    name = sequence.name
    replay(binary, sequence, work, "--mot", work / f"{name}.txt")
    np.savetxt(work / "gt.txt", sequence.truth, fmt="%g", delimiter=",")
    settings = MotChallenge2DBox.get_default_dataset_config() | {
        "GT_LOC_FORMAT": str(work / "gt.txt"),
        "SEQ_INFO": {name: int(sequence.truth[:, 0].max())},
        "TRACKERS_FOLDER": str(work.parent),
        "TRACKERS_TO_EVAL": [work.name],
        "TRACKER_SUB_FOLDER": ".",
        "SKIP_SPLIT_FOL": True,
        "PRINT_CONFIG": False,
    }
    dataset = MotChallenge2DBox(settings)
    raw = dataset.get_raw_seq_data(work.name, name)
    return dataset.get_preprocessed_seq_data(raw, "pedestrian")


def print_scores(binary: str, sequences: list[Sequence], work: Path) -> None:
    quiet = {"PRINT_CONFIG": False}
    metrics = {"HOTA": HOTA(), "MOTA": CLEAR(quiet), "IDF1": Identity(quiet)}
    print("| Input | HOTA | MOTA | IDF1 |\n|---|---|---|---|")
    for title, every, lowest, swing in VARIANTS:
        varied = [vary(sequence, every, lowest, swing) for sequence in sequences]
        data = {one.name: evaluation_data(binary, one, work) for one in varied}
        cells = []
        for field, metric in metrics.items():
            each = {name: metric.eval_sequence(one) for name, one in data.items()}
            cells.append(f"{100 * np.mean(metric.combine_sequences(each)[field]):.2f}")
        print(f"| {title} | {' | '.join(cells)} |")


def detected(people: Rows, detections: Rows) -> Rows:
    """Keep the true boxes that have a detection of their own: score 0.25, IoU 0.5."""
    kept = []
    for frame in np.unique(people[:, 0]):
        true = people[people[:, 0] == frame]
        found = detections[(detections[:, 0] == frame) & (detections[:, 6] >= 0.25)]
        a, b = true[:, None, 2:6], found[None, :, 2:6]
        start = np.maximum(a[..., :2], b[..., :2])
        end = np.minimum(a[..., :2] + a[..., 2:], b[..., :2] + b[..., 2:])
        both = np.clip(end - start, 0, None).prod(axis=2)
        iou = both / (a[..., 2:].prod(axis=2) + b[..., 2:].prod(axis=2) - both)
        rows, columns = linear_sum_assignment(iou * (iou >= 0.5), maximize=True)
        kept.append(true[rows[iou[rows, columns] >= 0.5]])
    return np.concatenate(kept)


def crossings(people: Rows, x: float, longest_gap: float) -> list[int]:
    """Count people who go from clear of the line at x on one side to clear on the other."""
    people = people[np.lexsort((people[:, 0], people[:, 1]))]
    offset = people[:, 2] + people[:, 4] / 2 - x
    clear = np.abs(offset) > people[:, 4] / 10
    gaps, new_person = np.diff(people[clear, :2], axis=0).T
    steps = np.diff(np.sign(offset[clear]))[(new_person == 0) & (gaps <= longest_gap)]
    return [int((steps < 0).sum()), int((steps > 0).sum())]


def print_counts(binary: str, sequences: list[Sequence], work: Path) -> None:
    config = work / "lines.toml"
    rule = "[[line]]\nname = '{0}'\nfrom = [{0}, 0]\nto = [{0}, 1]\n"
    config.write_text("".join(rule.format(line) for line in LINES))

    def counted(sequence: Sequence) -> list[list[int]]:
        summary = replay(binary, sequence, work, "--config", config)
        counts = summary["sources"][0]["counts"].values()
        return [[count["in"], count["out"]] for count in counts]

    def print_row(title: str, cells: Rows) -> None:
        print(f"| {title} | {' | '.join(f'{a} / {b}' for a, b in cells)} |")

    print(
        "\n| In / out | True | Detected | Detected within 2 s | Counted | Third frames |"
    )
    print("|---|---|---|---|---|---|")
    table = []
    for sequence in sequences:
        truth, places = sequence.truth, np.multiply(LINES, sequence.width)
        people = truth[(truth[:, 6] == 1) & (truth[:, 7] == 1)]
        seen = detected(people, sequence.detections)
        columns = [
            [crossings(people, x, np.inf) for x in places],
            [crossings(seen, x, np.inf) for x in places],
            [crossings(seen, x, 2 * sequence.fps) for x in places],
            counted(sequence),
            counted(vary(sequence, 3, 0.0, 0.0)),
        ]
        table.append(np.sum(columns, axis=1))
        print_row(sequence.name, table[-1])
    print_row("All", np.sum(table, axis=0))


def print_speed(binary: str, sequences: list[Sequence], work: Path) -> None:
    runs = [
        [replay(binary, one, work, "--track") for one in sequences] for _ in "12345"
    ]
    seconds = np.median([sum(each["seconds"] for each in run) for run in runs])
    frames = sum(each["frames"] for each in runs[0])
    print(
        f"\n{frames / seconds:.0f} frames/s over {frames} frames, median of five runs"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sequences", type=Path, help="a folder of MOT17 sequences")
    parser.add_argument("--binary", default="target/release/framepipe")
    args = parser.parse_args()
    folders = sorted(path.parent for path in args.sequences.glob("*/seqinfo.ini"))
    if not folders:
        parser.error(f"no SEQUENCE/seqinfo.ini in {args.sequences}")
    sequences = [load(folder) for folder in folders]
    with tempfile.TemporaryDirectory() as work:
        for measure in (print_scores, print_counts, print_speed):
            measure(args.binary, sequences, Path(work))


if __name__ == "__main__":
    main()

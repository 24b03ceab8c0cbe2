#!/usr/bin/env python3
"""Compares framepipe's results and speed with a plain OpenCV and ONNX Runtime program.

    compare_reference.py images CORPUS   each model in CORPUS/models over CORPUS/images
    compare_reference.py video CORPUS    YOLOX-Nano over CORPUS/video, with frames per second

The reference shares no code with framepipe: it decodes, resizes, suppresses and draws masks with
OpenCV and NumPy. Exits with 1 if a comparison misses its mark. Needs opencv-python and onnxruntime.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import onnxruntime
from numpy.typing import NDArray

Array = NDArray[Any]
Result = dict[str, Any]

CONF, NMS_IOU = 0.25, 0.45
# A detection over STRONG must have a partner of its class that overlaps it by more than MATCH_IOU.
STRONG, MATCH_IOU, MARK = 0.5, 0.8, 0.95


@dataclass
class Detection:
    label: int
    score: float
    box: Array
    keypoints: Array | None = None
    mask: Array | None = None


class Network:
    def __init__(self, path: Path) -> None:
        self.session = onnxruntime.InferenceSession(
            path, providers=["CPUExecutionProvider"]
        )
        self.input = self.session.get_inputs()[0]
        self.side: int = self.input.shape[-1]

    def run(self, picture: Array) -> list[Array]:
        """Runs one picture of height x width x channels."""
        dtype = np.float16 if "float16" in self.input.type else np.float32
        tensor = np.ascontiguousarray(picture.transpose(2, 0, 1)[None], dtype=dtype)
        outputs = self.session.run(None, {self.input.name: tensor})
        return [np.asarray(output[0], dtype=np.float32) for output in outputs]


class Letterbox:
    def __init__(self, image: Array, side: int, centred: bool) -> None:
        self.frame = np.array(image.shape[1::-1])
        exact = self.frame * side / self.frame.max()
        self.size = (np.round(exact) if centred else np.floor(exact)).astype(int)
        self.corner = (side - self.size) // 2 if centred else np.zeros(2, int)
        (left, top), (width, height) = self.corner, self.size
        self.picture = np.full((side, side, 3), 114, np.uint8)
        self.picture[top : top + height, left : left + width] = cv2.resize(
            image, (width, height)
        )

    def to_frame(self, points: Array) -> Array:
        return np.asarray(
            np.clip((points - self.corner) * self.frame / self.size, 0, self.frame)
        )


def suppress(
    boxes: Array, scores: Array, fit: Letterbox
) -> Iterator[tuple[int, Detection]]:
    """From centres and sizes, and a score for each class, to the surviving rows."""
    rows = np.flatnonzero(scores.max(1) >= CONF)
    best, labels = scores[rows].max(1), scores[rows].argmax(1)
    rects = np.hstack([boxes[rows, :2] - boxes[rows, 2:] / 2, boxes[rows, 2:]])
    for at in cv2.dnn.NMSBoxesBatched(
        rects.tolist(), best.tolist(), labels.tolist(), 0, NMS_IOU
    ):
        corners = fit.to_frame(np.array([rects[at, :2], rects[at, :2] + rects[at, 2:]]))
        yield rows[at], Detection(int(labels[at]), float(best[at]), corners.ravel())


def yolox(network: Network) -> Callable[[Array], list[Detection]]:
    grids = [(stride, network.side // stride) for stride in (8, 16, 32)]
    cells = np.array(
        [(x, y, s) for s, n in grids for y in range(n) for x in range(n)], np.float32
    )

    def detect(image: Array) -> list[Detection]:
        fit = Letterbox(image, network.side, centred=False)
        (table,) = network.run(fit.picture)
        boxes = (
            np.hstack([table[:, :2] + cells[:, :2], np.exp(table[:, 2:4])])
            * cells[:, 2:]
        )
        return [
            found for _, found in suppress(boxes, table[:, 4:5] * table[:, 5:], fit)
        ]

    return detect


def ultralytics(network: Network, task: str, image: Array) -> list[Detection]:
    fit = Letterbox(image, network.side, centred=True)
    table, *prototypes = network.run(fit.picture[..., ::-1] / 255)
    if task == "v5":
        return [
            found
            for _, found in suppress(table[:, :4], table[:, 4:5] * table[:, 5:], fit)
        ]
    table, extras = table.T, 5 if task == "pose" else 84
    detections = []
    for row, found in suppress(table[:, :4], table[:, 4:extras], fit):
        if task == "pose":
            points = table[row, extras:].reshape(-1, 3)
            found.keypoints = np.hstack([fit.to_frame(points[:, :2]), points[:, 2:]])
        if task == "segment":
            found.mask = draw_mask(
                np.tensordot(table[row, extras:], prototypes[0], 1), found.box, fit
            )
        detections.append(found)
    return detections


def draw_mask(logits: Array, box: Array, fit: Letterbox) -> Array:
    (left, top), (width, height) = fit.corner, fit.size
    padded = cv2.resize(logits, fit.picture.shape[:2])
    full = cv2.resize(padded[top : top + height, left : left + width], tuple(fit.frame))
    x1, y1, x2, y2 = np.round(box).astype(int)
    mask = np.zeros(full.shape, bool)
    mask[y1:y2, x1:x2] = full[y1:y2, x1:x2] > 0
    return mask


def squeezenet(network: Network, image: Array) -> Array:
    size = np.array(image.shape[1::-1]) * 256 // min(image.shape[:2])
    left, top = (size - 224) // 2
    return network.run(
        cv2.resize(image, tuple(size))[top : top + 224, left : left + 224]
    )[0].ravel()


def mnist(network: Network, image: Array) -> Array:
    grey = cv2.cvtColor(cv2.resize(image, (28, 28)), cv2.COLOR_BGR2GRAY)
    odds = np.exp(network.run(grey[..., None] / 255)[0])
    return np.asarray(odds / odds.sum())


def framepipe(
    command: list[str], source: Path, model: Path
) -> tuple[list[Result], float]:
    """The binary's results, and its frames per second."""
    with tempfile.NamedTemporaryFile() as summary:
        flags = ["-m", str(model), "--jsonl", "-", "--summary", summary.name]
        run = subprocess.run(
            [*command, str(source), *flags], capture_output=True, check=False
        )
        if run.returncode != 0:
            sys.exit(run.stderr.decode())
        fps = json.loads(Path(summary.name).read_text())["fps"]
    return [json.loads(line) for line in run.stdout.splitlines()], fps


def detections_in(result: Result) -> list[Detection]:
    def unpack(size: list[int], counts: list[int]) -> Array:
        return np.repeat(np.arange(len(counts)) % 2 == 1, counts).reshape(
            size, order="F"
        )

    return [
        Detection(
            found["class"],
            found["score"],
            np.array(found["box"]),
            np.array(found["keypoints"]) if "keypoints" in found else None,
            unpack(**found["mask"]) if "mask" in found else None,
        )
        for found in result["detections"]
    ]


def overlap(a: Detection, b: Detection) -> float:
    both = np.prod(
        np.maximum(
            np.minimum(a.box[2:], b.box[2:]) - np.maximum(a.box[:2], b.box[:2]), 0
        )
    )
    either = sum(np.prod(found.box[2:] - found.box[:2]) for found in (a, b)) - both
    return float(both / either) if a.label == b.label and both > 0 else 0.0


def partners(
    wanted: list[list[Detection]], offered: list[list[Detection]]
) -> tuple[list[tuple[Detection, Detection]], int]:
    """The strong detections in `wanted` that have a partner in the same frame, and how many were sought."""
    pairs, sought = [], 0
    for ours, theirs in zip(wanted, offered, strict=True):
        for found in (found for found in ours if found.score > STRONG):
            sought += 1
            overlaps = [overlap(found, other) for other in theirs]
            if max(overlaps, default=0) > MATCH_IOU:
                pairs.append((found, theirs[int(np.argmax(overlaps))]))
    return pairs, sought


def compare_detections(
    name: str, reference: list[list[Detection]], results: list[Result]
) -> bool:
    ours = [detections_in(result) for result in results]
    (pairs, sought), (confirmed, claimed) = (
        partners(reference, ours),
        partners(ours, reference),
    )
    print(
        f"{name}: found {len(pairs)} of the reference's {sought}; it has {len(confirmed)} of our {claimed}"
    )
    if not pairs:
        return False
    passed = len(pairs) >= MARK * sought and len(confirmed) >= MARK * claimed
    print(f"  mean box IoU {statistics.mean(overlap(a, b) for a, b in pairs):.3f}")
    if masks := [(a.mask, b.mask) for a, b in pairs if a.mask is not None]:
        ious = [
            float(np.sum(a & b) / np.sum(a | b)) if b is not None else 0
            for a, b in masks
        ]
        print(f"  mask IoU: mean {statistics.mean(ious):.3f}, least {min(ious):.3f}")
        passed &= statistics.mean(ious) > 0.95
    if poses := [
        (a.keypoints, b.keypoints) for a, b in pairs if a.keypoints is not None
    ]:
        gaps = np.hstack(
            [np.linalg.norm((a - b)[a[:, 2] > STRONG, :2], axis=1) for a, b in poses]
        )
        print(
            f"  {len(gaps)} keypoints: mean gap {gaps.mean():.2f} px, largest {gaps.max():.2f} px"
        )
        passed &= bool(gaps.mean() < 1)
    return passed


def compare_classes(name: str, reference: list[Array], results: list[Result]) -> bool:
    pairs = list(zip(reference, (result["top"] for result in results), strict=True))
    same = sum(int(scores.argmax()) == top[0]["class"] for scores, top in pairs)
    gap = max(
        abs(scores[entry["class"]] - entry["score"])
        for scores, top in pairs
        for entry in top
    )
    print(
        f"{name}: same best class in {same} of {len(pairs)}; top-5 scores differ by at most {gap:.4f}"
    )
    return bool(same == len(pairs) and gap < 0.05)


def compare_images(command: list[str], corpus: Path) -> Iterator[bool]:
    images = [
        np.asarray(cv2.imread(str(path)))
        for path in sorted((corpus / "images").glob("*.jpg"))
    ]

    def load(name: str) -> tuple[Network, list[Result]]:
        model = corpus / "models" / f"{name}.onnx"
        return Network(model), framepipe(command, corpus / "images", model)[0]

    for name in ("yolox_nano", "yolox_nano_dynamic"):
        network, results = load(name)
        yield compare_detections(name, list(map(yolox(network), images)), results)
    for name, task in (
        ("yolov5n_fp16", "v5"),
        ("yolov8n_int8", "detect"),
        ("yolov8n-seg_int8_320", "segment"),
        ("yolo11n-pose_w8_derived", "pose"),
    ):
        network, results = load(name)
        yield compare_detections(
            name, [ultralytics(network, task, image) for image in images], results
        )
    for name, classify in (("squeezenet_fp16", squeezenet), ("mnist-8", mnist)):
        network, results = load(name)
        yield compare_classes(
            name, [classify(network, image) for image in images], results
        )


def compare_video(
    command: list[str], corpus: Path, frames: int | None, rounds: int
) -> Iterator[bool]:
    """The two take turns, so that a change in the machine's load falls on both."""
    model = corpus / "models" / "yolox_nano.onnx"
    detect = yolox(Network(model))
    limit = ["--max-frames", str(frames)] if frames else []
    for clip in sorted((corpus / "video").iterdir()):
        ours, theirs = [], []
        for _ in range(rounds):
            before = cpu_seconds()
            results, fps = framepipe(command + limit, clip, model)
            ours.append((fps, (cpu_seconds() - before) * 1e3 / len(results)))

            capture, reference = cv2.VideoCapture(str(clip)), list[list[Detection]]()
            before, start = cpu_seconds(), time.perf_counter()
            while len(reference) != frames and (read := capture.read())[0]:
                reference.append(detect(read[1]))
            fps = len(reference) / (time.perf_counter() - start)
            theirs.append((fps, (cpu_seconds() - before) * 1e3 / len(reference)))
        yield compare_detections(clip.name, reference, results)
        (our_fps, our_ms), (their_fps, their_ms) = np.median([ours, theirs], axis=1)
        print(
            f"  {len(reference)} frames: {our_fps:.1f} frames/s against the reference's {their_fps:.1f};"
            f" {our_ms:.1f} ms of CPU a frame, with start-up, against {their_ms:.1f} without"
        )
        yield our_fps >= their_fps


def cpu_seconds() -> float:
    """Of this process and its finished children."""
    return sum(os.times()[:4])


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("what", choices=["images", "video"])
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--binary", default="target/release/framepipe")
    parser.add_argument("--backend", default="cpu")
    parser.add_argument("--frames", type=int, help="of each clip; all by default")
    parser.add_argument("--rounds", type=int, default=1, help="to take the median of")
    args = parser.parse_args()
    command = [args.binary, "run", "--backend", args.backend]
    if args.what == "images":
        marks = compare_images(command, args.corpus)
    else:
        marks = compare_video(command, args.corpus, args.frames, args.rounds)
    missed = list(marks).count(False)
    print(f"{missed} comparisons missed the mark")
    return int(missed > 0)


if __name__ == "__main__":
    sys.exit(main())

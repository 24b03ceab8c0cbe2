"""A result's arrays and pictures, and other libraries that read them."""

from __future__ import annotations

import gc
import pickle
from importlib.util import find_spec
from typing import Any

import framepipe
import numpy as np
import pytest
import supervision as sv
from support import (
    HEIGHT,
    LINE,
    ORANGE,
    PATIENCE,
    WIDTH,
    corpus,
    moving_square,
    script,
    spot,
)


def test_arrays_match_the_json_and_outlive_their_run() -> None:
    results = list(spot(track=True, images=True))
    found = [result.to_dict()["detections"] for result in results]
    held = [(it.boxes, it.scores, it.classes, it.tracks, it.image) for it in results]
    del results
    gc.collect()
    list(spot(images=True))
    for number, ((one,), (boxes, scores, classes, tracks, image)) in enumerate(
        zip(found, held)
    ):
        assert np.array_equal(boxes, np.float32([one["box"]]))
        assert np.array_equal(scores, np.float32([one["score"]]))
        assert [*classes, *tracks] == [one["class"], one.get("track", -1)]
        assert image is not None and image.shape == (HEIGHT, WIDTH, 3)
        assert np.allclose(image[32, 2 * number + 8], ORANGE, atol=12)
    assert tracks[0] > 0 and image is not None and image.flags.writeable


def test_a_frame_with_nothing_in_it_has_empty_arrays() -> None:
    result = next(spot(np.zeros((9, 9, 3), np.uint8), track=True))
    assert result and len(result) == 0
    assert (result.boxes.shape, result.tracks.shape) == ((0, 4), (0,))
    assert result.masks is result.keypoints is result.rotated is result.image is None
    assert len(result.to_supervision().tracker_id) == 0
    for needs_picture in (result.plot, result.__dlpack__):
        with pytest.raises(framepipe.UsageError, match="images=True"):
            needs_picture()


def test_plot_draws_on_a_picture_of_its_own() -> None:
    frame = np.kron(moving_square()[3], np.ones((8, 8, 1), np.uint8))
    plain, lined = (next(spot(frame, images=True, line=it)) for it in ([], [LINE]))
    drawn = (plain.plot() != frame).any(axis=2)
    assert drawn[256, 48] and not drawn[256, 100] and not drawn[400, 384]
    assert lined.plot()[400, 384].any()
    assert np.array_equal(plain.image, frame)
    assert plain.plot(96).shape == (64, 96, 3)


def test_a_result_survives_pickle() -> None:
    *_, result = spot(line=LINE, images=True)
    copy = pickle.loads(pickle.dumps(result))
    assert (copy.to_dict(), copy.counts) == (result.to_dict(), result.counts)
    assert np.array_equal(copy.image, result.image)
    assert copy.to_supervision() == result.to_supervision()


def test_supervision_annotates_and_counts() -> None:
    line = sv.LineZone(sv.Point(WIDTH // 2, HEIGHT), sv.Point(WIDTH // 2, 0))
    for result in spot(track=True, images=True):
        detections = result.to_supervision()
        line.trigger(detections)
        scene = sv.BoxAnnotator().annotate(result.image.copy(), detections)
        assert (scene != result.image).any()
        for annotator in (sv.LabelAnnotator(), sv.TraceAnnotator()):
            annotator.annotate(result.image, detections)
    assert line.in_count + line.out_count == 1
    assert list(detections["class_name"]) == ["person"]


class Before1:
    """A consumer's view of a result from before DLPack 1.0."""

    def __init__(self, result: framepipe.Result) -> None:
        self.__dlpack_device__, self.result = result.__dlpack_device__, result

    def __dlpack__(self, stream: None = None) -> Any:
        return self.result.__dlpack__()


def test_dlpack_gives_the_picture_in_either_version() -> None:
    result = next(spot(images=True))
    tensors, image = (
        [np.from_dlpack(it) for it in (result, Before1(result))],
        result.image,
    )
    assert "dltensor_versioned" in repr(result.__dlpack__(max_version=(1, 3)))
    assert "versioned" not in repr(result.__dlpack__(max_version=(0, 8)))
    for refused in ({"dl_device": (2, 0)}, {"stream": 1}):
        with pytest.raises(BufferError):
            result.__dlpack__(**refused)
    del result
    assert all(np.array_equal(tensor, image) for tensor in tensors)


@pytest.mark.parametrize("other", ["cv2", "torch"])
@pytest.mark.parametrize("order", ["framepipe, {}", "{}, framepipe"])
def test_it_works_beside_others_in_either_order(other: str, order: str) -> None:
    if not find_spec(other):
        pytest.skip(f"needs {other}")
    use = {
        "cv2": "cv2.VideoCapture('walk.mp4').read()[1].shape == result.image.shape",
        "torch": "(torch.from_dlpack(result).numpy() == result.image).all()",
    }
    child = script(
        f"import {order.format(other)}, support\n"
        f"for result in support.spot(images=True, max_frames=2): assert {use[other]}\n"
        "print(result.labels)"
    )
    assert child.communicate(timeout=PATIENCE)[0] == "['person']\n"
    assert child.returncode == 0


def real(model: str, image: str) -> framepipe.Result:
    return next(framepipe.run(corpus(image), corpus(f"models/{model}"), backend="cpu"))


def test_masks_lie_in_their_boxes() -> None:
    result = real("yolov8n-seg_int8_320.onnx", "images/cats-555705.jpg")
    detections = result.to_supervision()
    assert detections.mask.shape == (len(result), 371, 640)
    overlaps = sv.box_iou_batch(sv.mask_to_xyxy(detections.mask), result.boxes)
    assert overlaps.diagonal().min() > 0.8


def test_keypoints_are_the_jsons() -> None:
    result = real("yolo11n-pose_w8_derived.onnx", "images/people-252219.jpg")
    expected = [found["keypoints"] for found in result.to_dict()["detections"]]
    assert np.shape(expected) == (3, 17, 3)
    assert np.array_equal(result.keypoints, np.float32(expected))


def test_turned_boxes_fill_their_plain_ones() -> None:
    result = real("yolo26n-obb_raw_w8.onnx", "aerial/P1888.png")
    corners = result.to_supervision()["xyxyxyxy"]
    around = np.hstack([corners.min(axis=1), corners.max(axis=1)])
    assert len(result) > 50
    assert np.allclose(
        around.clip(0, [result.width, result.height] * 2), result.boxes, atol=0.5
    )

"""One frame's results."""

from __future__ import annotations

import json
import math
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _native
from ._arrays import pixels_of
from ._errors import UsageError

if TYPE_CHECKING:
    import supervision
    from numpy.typing import NDArray

# DLPack's numbers for kinds of device.
CPU, CUDA = 1, 2
MAX_SIDE = 8192


class Result:
    """What was found in one frame. Arrays and lists have a row for each detection, in one order.

    Each is made when it is first read, and stays valid for as long as it is held. Positions are
    in pixels of the upright frame.

    Attributes:
        source: The source's name.
        frame: Counts the source's decoded frames from 0, so a dropped frame leaves a gap.
        pts_ms: The frame's time in its stream.
    """

    def __init__(self, native: _native.Delivery) -> None:
        self._native = native
        self.source, self.frame, self.pts_ms = native.position()

    def __len__(self) -> int:
        """The number of detections."""
        return len(self.scores)

    def __bool__(self) -> bool:
        """True with no detection too, so that `if job.wait(0.1):` means what it says."""
        return True

    def __repr__(self) -> str:
        return f"<Result of {self.source}, frame {self.frame}: {self.labels}>"

    def __reduce__(self) -> tuple[Any, ...]:
        native = self._native
        pixels = None if self.image is None else pixels_of(self.image, False)
        parts = native.report(), native.counts(), pixels, native.is_tracking()
        return _unpickle, parts

    def to_dict(self) -> dict[str, Any]:
        """The frame's line of `jsonl`, as a new dict."""
        report: dict[str, Any] = json.loads(self._native.report())
        return report

    @cached_property
    def _report(self) -> dict[str, Any]:
        return self.to_dict()

    def _each(self, key: str, default: Any = None) -> list[Any]:
        return [found.get(key, default) for found in self._report["detections"]]

    def _padded(self, key: str) -> NDArray[np.float32] | None:
        """Lists of any length as one array, with NaN for whatever a detection lacks."""
        rows = self._each(key, [])
        longest: list[Any] = max(rows, key=len, default=[])
        if not longest:
            return None
        padded = np.full((len(rows), *np.shape(longest)), np.nan, np.float32)
        for target, row in zip(padded, rows):
            if row:
                target[: len(row)] = row
        return padded

    @cached_property
    def boxes(self) -> NDArray[np.float32]:
        """N x 4: x1, y1, x2, y2."""
        return np.frombuffer(self._native.boxes(), np.float32).reshape(-1, 4)

    @cached_property
    def scores(self) -> NDArray[np.float32]:
        """From 0 to 1."""
        return np.frombuffer(self._native.scores(), np.float32)

    @cached_property
    def classes(self) -> NDArray[np.int64]:
        """The model's numbers for the classes."""
        return np.frombuffer(self._native.classes(), np.int64)

    @cached_property
    def tracks(self) -> NDArray[np.int64]:
        """Track ids, with -1 where there is none, or none yet."""
        return np.frombuffer(self._native.tracks(), np.int64)

    @cached_property
    def labels(self) -> list[str]:
        """The names of the classes."""
        return self._each("label")

    @cached_property
    def models(self) -> list[str | None]:
        """With several models, the name of the one that found each."""
        return self._each("model")

    @cached_property
    def parents(self) -> NDArray[np.int64]:
        """The row of the object in which each was found, or -1."""
        return np.array(self._each("parent", -1), np.int64)

    @cached_property
    def attributes(self) -> list[dict[str, dict[str, Any]]]:
        """What classifiers and readers say: `{"plate": {"label": "AB123CD", "score": 0.97}}`."""
        return [answers or {} for answers in self._each("attributes")]

    @cached_property
    def speeds_kmh(self) -> NDArray[np.float32]:
        """Speeds over the ground, with NaN where that is not known."""
        return np.array(self._each("speed_kmh", math.nan), np.float32)

    @cached_property
    def keypoints(self) -> NDArray[np.float32] | None:
        """N x points x 3: x, y and score. None if no detection has any."""
        return self._padded("keypoints")

    @cached_property
    def rotated(self) -> NDArray[np.float32] | None:
        """N x 5: the centre, width, height and clockwise radians of turned boxes, or None."""
        return self._padded("rotated")

    @cached_property
    def embeddings(self) -> NDArray[np.float32] | None:
        """N x length: the objects' vectors of appearance, or None."""
        return self._padded("embedding")

    @cached_property
    def masks(self) -> NDArray[np.bool_] | None:
        """N x height x width. None if no detection has a mask."""
        encoded = self._each("mask")
        if not any(encoded):
            return None
        masks = np.zeros((len(encoded), self.height, self.width), bool)
        for mask, runs in zip(masks, encoded):
            if runs:
                is_inside = np.arange(len(runs["counts"])) % 2 == 1
                mask.T[:] = is_inside.repeat(runs["counts"]).reshape(mask.T.shape)
        return masks

    @cached_property
    def width(self) -> int:
        """The upright frame's."""
        return int(self._report["width"])

    @cached_property
    def height(self) -> int:
        """The upright frame's."""
        return int(self._report["height"])

    @cached_property
    def time(self) -> str | None:
        """The wall clock in RFC 3339, for cameras and recordings whose start is known."""
        return self._report.get("time")

    @cached_property
    def file(self) -> str | None:
        """The path, for images and a folder's videos."""
        return self._report.get("file")

    @cached_property
    def offset_ms(self) -> float | None:
        """For a folder's videos, the time within `file`."""
        return self._report.get("offset_ms")

    @cached_property
    def inside(self) -> dict[str, int]:
        """How many objects are in each zone."""
        return dict(self._report.get("inside", {}))

    @cached_property
    def inferred(self) -> bool:
        """False for a frame that `fill` gave the tracks' predicted boxes."""
        return bool(self._report.get("inferred", True))

    @cached_property
    def lost(self) -> bool:
        """This is no new frame: the camera was lost after it, and `events` empties its zones."""
        return "lost" in self._report

    @cached_property
    def events(self) -> list[dict[str, Any]]:
        """Crossings, entries, exits and alerts, as in the JSON line."""
        return list(self._report["events"])

    @cached_property
    def counts(self) -> dict[str, dict[str, Any]]:
        """The source's totals after this frame, by line or zone: `{"door": {"in": 3, "out": 1}}`."""
        return dict(json.loads(self._native.counts()))

    @cached_property
    def top(self) -> list[dict[str, Any]]:
        """A classifier's best classes for the whole frame, best first, or a reader's text."""
        return list(self._report.get("top", []))

    @cached_property
    def embedding(self) -> NDArray[np.float32] | None:
        """The vector that an embedding model made of the whole frame, or None."""
        vector = self._report.get("embedding")
        return None if vector is None else np.array(vector, np.float32)

    @cached_property
    def image(self) -> NDArray[np.uint8] | None:
        """The upright frame as RGB, height x width x 3. None without `images=True`."""
        picture = self._native.picture()
        return None if picture is None else np.asarray(picture)

    def plot(self, size: int = MAX_SIDE) -> NDArray[np.uint8]:
        """A new RGB picture with the results, lines and zones drawn, and no side over `size`.

        It needs `images=True`.
        """
        if size < 1:
            raise UsageError("size must be at least 1")
        return np.asarray(self._native.plot(min(size, MAX_SIDE)))

    def to_supervision(self) -> supervision.Detections:
        """The detections, for supervision's annotators and zones. `data` has their `class_name`."""
        import supervision

        data: dict[str, Any] = {"class_name": np.array(self.labels, str)}
        if self.rotated is not None:
            data["xyxyxyxy"] = _corners(self.rotated, self.boxes)
        return supervision.Detections(
            xyxy=self.boxes.copy(),
            mask=self.masks,
            confidence=self.scores.copy(),
            class_id=self.classes.copy(),
            tracker_id=self.tracks.copy() if self._native.is_tracking() else None,
            data=data,
        )

    def __dlpack_device__(self) -> tuple[int, int]:
        gpu = self._native.device()
        return (CPU, 0) if gpu is None else (CUDA, gpu)

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        """For `torch.from_dlpack(result)`: a new tensor like `image`, on the GPU if the models are.

        It is complete when this returns, so any `stream` may read it at once.
        """
        own = self.__dlpack_device__()
        kind, number = wanted = own if dl_device is None else tuple(dl_device)
        if wanted != own and (kind != CPU or copy is False):
            raise BufferError(f"the picture is on DLPack's device {own}, not {wanted}")
        if own[0] == CPU and stream not in (None, -1):
            raise BufferError("a picture on the CPU has no stream")
        is_versioned = max_version is not None and max_version[0] >= 1
        return self._native.dlpack(number if kind == CUDA else None, is_versioned)


def _unpickle(*parts: Any) -> Result:
    return Result(_native.Delivery(*parts))


def _corners(rotated: NDArray[np.float32], boxes: NDArray[np.float32]) -> NDArray[Any]:
    """N x 4 x 2. A detection with no turned box has the corners of its plain one."""
    x, y, width, height, angle = rotated.T[..., None]
    across, down = width * [-0.5, 0.5, 0.5, -0.5], height * [-0.5, -0.5, 0.5, 0.5]
    cos, sin = np.cos(angle), np.sin(angle)
    turned = np.stack(
        [x + across * cos - down * sin, y + across * sin + down * cos], -1
    )
    plain = boxes[:, [[0, 1], [2, 1], [2, 3], [0, 3]]]
    return np.where(np.isnan(turned), plain, turned).astype(np.float32)

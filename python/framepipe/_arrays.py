"""NumPy arrays as frames."""

from __future__ import annotations

import threading
from typing import Any, Iterable

import numpy as np

from . import _native
from ._errors import UsageError

# How long a run that has ended waits for an iterable that is busy with its next frame.
PATIENCE_SECONDS = 0.5


def pixels_of(array: object, bgr: bool) -> tuple[bytes, int, int, bool]:
    """A copy of the array, in the form that the library takes."""
    if not isinstance(array, np.ndarray):
        raise TypeError(f"a frame must be a NumPy array, not {type(array).__name__}")
    if array.dtype != np.uint8:
        raise TypeError(f"a frame must be uint8, from 0 to 255, not {array.dtype}")
    pixels = array[..., None] if array.ndim == 2 else array
    if pixels.ndim != 3 or pixels.shape[2] not in (1, 3, 4) or not pixels.size:
        raise UsageError(
            "a frame's shape must be height x width, with 1, 3 or 4 channels last, "
            f"not {array.shape}"
        )
    height, width, channels = pixels.shape
    pixels = pixels.repeat(3, axis=2) if channels == 1 else pixels[..., :3]
    # The usual `frame[..., ::-1]` is many times quicker to copy the way it lies in memory.
    if pixels.strides[2] < 0:
        pixels, bgr = pixels[..., ::-1], not bgr
    return np.ascontiguousarray(pixels).tobytes(), width, height, bgr


class Feeder(threading.Thread):
    """Reads an iterable of arrays into one of a run's sources."""

    def __init__(
        self,
        uri: Iterable[Any],
        name: str,
        bgr: bool,
        fps: float | None = None,
        live: bool | None = None,
        **others: object,
    ) -> None:
        super().__init__(name=f"framepipe {name}", daemon=True)
        if others:
            raise UsageError(
                f"{name}: arrays take name, fps, live and bgr, not {', '.join(others)}"
            )
        if fps is not None and not 1e-3 <= fps <= 1e6:
            raise UsageError(f"{name}: fps must be from 0.001 to 1000000")
        self.feed = _native.Feed(name, bool(live))
        self.error: BaseException | None = None
        self._is_finished = False
        self._frames, self._bgr, self._fps = iter(uri), bgr, fps

    def run(self) -> None:
        try:
            for number, array in enumerate(self._frames):
                seconds = None if self._fps is None else number / self._fps
                if not self.feed.send(pixels_of(array, self._bgr), seconds):
                    break
        except BaseException as error:  # noqa: BLE001
            self.error = error
            self.feed.fail(f"{type(error).__name__}: {error}")
        finally:
            self.feed.close()
            del self._frames

    def finish(self) -> None:
        """Waits for the thread, the first time that it is called."""
        self.feed.close()
        is_first, self._is_finished = not self._is_finished, True
        if is_first and self is not threading.current_thread():
            self.join(PATIENCE_SECONDS)

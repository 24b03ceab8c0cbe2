"""Inference on single pictures: start one, ask whether it is done, or wait for it."""

from __future__ import annotations

import math
import threading
import time
import weakref
from typing import TYPE_CHECKING, Any, Iterable, Mapping, overload

from . import _native
from ._arrays import pixels_of
from ._config import Path, config_of
from ._result import Result
from ._waiting import STEP_SECONDS, load, pass_logs

if TYPE_CHECKING:
    from numpy.typing import NDArray
    from typing_extensions import Self


class Inferencer:
    """Models for pictures of your own, with no tracking and no outputs. Any thread may use it.

    Args:
        model: As for `run`.
        config: A TOML file. The other arguments win over it.
        images: Whether results keep their pictures.
        bgr: Whether arrays have blue first, as OpenCV's do.
        **keys: The config's keys for models and the back end, such as `conf=0.5`.
    """

    def __init__(
        self,
        model: Path | Mapping[str, Any] | Iterable[Any] | None = None,
        *,
        config: Path | None = None,
        images: bool = False,
        bgr: bool = False,
        **keys: Any,
    ) -> None:
        keys["model"] = model
        native = load(lambda: _native.Inferencer(config_of(keys, config), images))
        worker = threading.Thread(target=native.serve, name="framepipe", daemon=True)
        worker.start()
        self._native, self._worker, self._bgr = native, worker, bgr
        # Also called when this and its jobs are forgotten, and when the interpreter exits.
        self._cancel = weakref.finalize(self, _cancel, native, worker)

    def start(self, array: NDArray[Any]) -> Job:
        """Copies a uint8 array of height x width x 3, and returns at once unless 64 are waiting."""
        pixels, job = pixels_of(array, self._bgr), None
        while job is None:
            job = self._native.start(pixels, STEP_SECONDS)
        return Job(job, self)

    def __call__(self, array: NDArray[Any]) -> Result:
        """Starts a job and waits for it."""
        return self.start(array).wait()

    def close(self) -> None:
        """Finishes the jobs that were started, and frees the models."""
        _close(self._native, self._worker)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is None:
            self.close()
        self._cancel()


def _close(native: _native.Inferencer, worker: threading.Thread) -> None:
    native.close()
    if worker is not threading.current_thread():
        worker.join()
    pass_logs()


def _cancel(native: _native.Inferencer, worker: threading.Thread) -> None:
    native.cancel()
    _close(native, worker)


class Job:
    """One picture's inference, made by `Inferencer.start`."""

    def __init__(self, native: _native.Job, inferencer: Inferencer) -> None:
        self._native, self._inferencer = native, inferencer

    def done(self) -> bool:
        """Whether `wait` would return at once."""
        return self._native.wait(0)

    @overload
    def wait(self, timeout: None = None) -> Result: ...

    @overload
    def wait(self, timeout: float) -> Result | None: ...

    def wait(self, timeout: float | None = None) -> Result | None:
        """The result, or None if it is not ready within `timeout` seconds. It can be asked for again.

        Raises:
            Error: This inference failed. The others go on.
        """
        end = time.monotonic() + (math.inf if timeout is None else timeout)
        while True:
            left = max(0.0, end - time.monotonic())
            is_done = self._native.wait(min(left, STEP_SECONDS))
            pass_logs()
            if is_done:
                return Result(self._native.result())
            if not left:
                return None

"""Whole runs."""

from __future__ import annotations

import json
import os
import weakref
from typing import TYPE_CHECKING, Any, Iterable, Iterator, Mapping

import numpy as np

from . import _native
from ._arrays import Feeder
from ._config import Path, config_of
from ._errors import Error, UsageError
from ._result import Result
from ._waiting import LOGGER, STEP_SECONDS, load, pass_logs

if TYPE_CHECKING:
    from typing_extensions import Self

ADDRESS = (str, os.PathLike, int, np.integer)


def run(
    source: Path | int | Mapping[str, Any] | Iterable[Any] | None = None,
    model: Path | Mapping[str, Any] | Iterable[Any] | None = None,
    *,
    config: Path | None = None,
    images: bool = False,
    live: bool | None = None,
    fps: float | None = None,
    bgr: bool = False,
    **keys: Any,
) -> Run:
    """Loads the models and starts a run, whose results a `for` loop reads.

    Args:
        source: A video, images, a camera, a `[[source]]` table as a dict, or an iterable of
            NumPy arrays, which is read on a thread of its own. A list of these is several sources.
        model: An .onnx or .engine file, a downloadable model's name, or a list of `[[model]]`
            tables as dicts.
        config: A TOML file. The other arguments win over it.
        images: Whether results come with their pictures.
        live: Whether the sources drop frames, as cameras do, while the run or its reader is busy.
        fps: The rate of arrays (30 if not given) or a folder of images, or that to ask of a camera.
        bgr: Whether arrays have blue first, as OpenCV's do.
        **keys: Any key of the config, such as `conf=0.5` or `track=True`, with dicts for
            tables; and `then`, the models of a chain.

    Raises:
        UsageError: A setting is wrong.
        Error: A model or every source cannot be opened.
    """
    tables = []
    feeders: list[Feeder] = []
    for table in [] if source is None else _tables(source):
        table = {"fps": fps, **table}
        uri = table.get("uri", "")
        if isinstance(uri, ADDRESS):
            tables.append(table)
            continue
        if not isinstance(uri, Iterable):
            raise TypeError(
                "source: expected a path, a URL, a camera's number or NumPy arrays, "
                f"not {type(uri).__name__}"
            )
        if isinstance(uri, np.ndarray) and uri.ndim < 4:
            table["uri"] = [uri]
        name = f"frames{len(feeders) + 1}" if feeders else "frames"
        feeders.append(Feeder(**{"name": name, "bgr": bgr, "live": live, **table}))
    if bgr and not feeders:
        raise UsageError(
            "bgr is for arrays as a source; a result's image is always RGB"
        )
    if fps is not None and source is None:
        raise UsageError("fps needs a source; in a config, it is a key of [[source]]")
    keys.update(source=None if source is None else tables, model=model)
    feeds = [feeder.feed for feeder in feeders]
    pipeline = load(lambda: _native.Pipeline(config_of(keys, config, live), feeds))
    return Run(pipeline.start(images), feeders)


def _tables(source: Any) -> list[Mapping[str, Any]]:
    if isinstance(source, (list, tuple)):
        has_frame = any(isinstance(it, np.ndarray) and it.ndim < 4 for it in source)
        if not has_frame or any(isinstance(it, (*ADDRESS, Mapping)) for it in source):
            return [table for item in source for table in _tables(item)]
    return [source if isinstance(source, Mapping) else {"uri": source}]


class Run:
    """A run in progress, made by `run`. It yields a `Result` for each frame, in order within a source.

    Leaving a loop over it stops it and finishes its files. In a `with` block, leaving the block
    does. A slow loop slows files down, and makes cameras drop frames, which the summary counts.
    A source that fails does not stop the others; its error is raised after the last result.
    """

    def __init__(self, native: _native.Run, feeders: list[Feeder]) -> None:
        self._native, self._feeders, self._is_in_block = native, feeders, False
        # Also called when the run is forgotten, and when the interpreter exits.
        self._abandon = weakref.finalize(self, _abandon, native, feeders, os.getpid())
        self._is_closed = False
        for feeder in feeders:
            feeder.start()

    def __next__(self) -> Result:
        delivery = None if self._is_closed else _next(self._native, self._feeders)
        if delivery is None:
            raise StopIteration
        return Result(delivery)

    def __iter__(self) -> Iterator[Result]:
        try:
            yield from iter(self.__next__, None)
        finally:
            if not self._is_in_block:
                self._is_closed = True
                self._abandon()

    def __enter__(self) -> Self:
        self._is_in_block = True
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._is_in_block, self._is_closed = False, True
        if kind is None:
            self.close()
        self._abandon()

    def stop(self) -> None:
        """Asks the sources to stop, from any thread. Frames that were decoded still get results."""
        self._native.stop()

    def close(self) -> None:
        """Stops the run, and waits until its files are finished.

        Raises:
            Error: A source had failed, or a file could not be finished.
        """
        self._is_closed = True
        _finish(self._native, self._feeders)

    @property
    def summary(self) -> dict[str, Any] | None:
        """Once the run has ended, what `summary` writes: frames, drops and totals for each source."""
        text = self._native.summary()
        return None if text is None else json.loads(text)


def _next(native: _native.Run, feeders: list[Feeder]) -> _native.Delivery | None:
    """None at the end of the run."""
    while True:
        try:
            delivery = native.wait(STEP_SECONDS)
        except Error as error:
            _join(feeders)
            # An iterable's own exception says more than the run's account of it.
            own = (feeder.error for feeder in feeders if feeder.error)
            raise next(own, error) from None
        finally:
            pass_logs()
        if delivery is not None:
            return delivery
        if native.has_ended():
            _join(feeders)
            return None


def _join(feeders: list[Feeder]) -> None:
    for feeder in feeders:
        feeder.finish()


def _finish(native: _native.Run, feeders: list[Feeder]) -> None:
    native.stop()
    while _next(native, feeders):
        pass


def _abandon(native: _native.Run, feeders: list[Feeder], process: int) -> None:
    """Finishes a run where an exception would reach nobody, or hide another."""
    try:
        if os.getpid() == process:
            _finish(native, feeders)
    except Exception as error:  # noqa: BLE001
        LOGGER.error("%s", error)

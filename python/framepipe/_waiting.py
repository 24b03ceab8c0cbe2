"""Waiting in short steps, between which Ctrl-C is heeded and the log is passed on."""

from __future__ import annotations

import atexit
import logging
import threading
from concurrent.futures import Future, wait
from typing import Callable, TypeVar

from . import _native

STEP_SECONDS = 0.05
LOGGER = logging.getLogger("framepipe")
LOADER = "framepipe loader"

T = TypeVar("T")


def pass_logs() -> None:
    for level, message in _native.take_logs():
        LOGGER.log(level, "%s", message)


def load(make: Callable[[], T]) -> T:
    """Calls `make` on another thread, which Ctrl-C leaves behind: an engine's build cannot be stopped."""
    made: Future[T] = Future()

    def work() -> None:
        try:
            made.set_result(make())
        except BaseException as error:  # noqa: BLE001
            made.set_exception(error)

    _native.keep_logs(LOGGER.isEnabledFor(logging.DEBUG))
    thread = threading.Thread(target=work, name=LOADER, daemon=True)
    thread.start()
    while not made.done():
        wait([made], STEP_SECONDS)
        pass_logs()
    thread.join()
    pass_logs()
    return made.result()


@atexit.register
def _leave_loaders() -> None:
    if any(thread.name == LOADER for thread in threading.enumerate()):
        _native.skip_destructors()

"""Runs a program, and times it from its start to its exit."""

import os
import re
import signal
import subprocess
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from math import nan
from pathlib import Path
from typing import Any

TIMEOUT_SECONDS = float(os.environ.get("BENCHMARK_TIMEOUT", "45"))


@dataclass
class Timing:
    """Every figure is NaN if the program failed, and so is whatever is worked out from it."""

    seconds: float = nan
    cores: float = nan
    mib: float = nan
    # By the program's own clock.
    fps: float = nan
    output: str = ""
    log: str = ""
    summary: Any = None
    folder: Path = Path()


def failure(what: object, why: object) -> Timing:
    print(f"FAILED: {what}: {why}", flush=True)
    return Timing()


def timed(
    command: Sequence[object],
    folder: Path = Path(),
    meanwhile: Callable[[int, Path], bool] = lambda pid, output: False,
) -> Timing:
    """`meanwhile` gets the process's id, and the file that its output goes to. If it says
    True, the program has done its part, and is killed."""
    words = list(map(str, command))
    shown = " ".join(words)[:200]
    with (
        tempfile.NamedTemporaryFile("w+") as output,
        tempfile.TemporaryFile("w+") as log,
    ):
        start = time.monotonic()
        try:
            process = subprocess.Popen(
                words, cwd=folder, stdin=subprocess.DEVNULL, stdout=output, stderr=log
            )
        except OSError as error:
            return failure(shown, error)
        alarm = threading.Timer(TIMEOUT_SECONDS, process.kill)
        alarm.start()
        try:
            if is_done := meanwhile(process.pid, Path(output.name)):
                os.kill(process.pid, signal.SIGKILL)
            _, status, usage = os.wait4(process.pid, 0)
            seconds = time.monotonic() - start
        finally:
            alarm.cancel()
            process.kill()
        log.seek(0)
        if (code := os.waitstatus_to_exitcode(status)) and not is_done:
            why = f"exit {code} after {seconds:.0f} s: {log.read()[-600:]}"
            return failure(shown, why)
        return Timing(
            seconds,
            (usage.ru_utime + usage.ru_stime) / seconds,
            usage.ru_maxrss / 1024,
            output=Path(output.name).read_text(),
            log=log.read(),
            folder=folder,
        )


def is_running(pid: int) -> bool:
    return os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is None


def usage_of(pid: int) -> tuple[float, float, int]:
    """The CPU seconds so far, the MiB in memory and the threads."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    seconds = (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")
    return seconds, int(fields[21]) * os.sysconf("SC_PAGESIZE") / 2**20, int(fields[17])


def cpu_nanoseconds_by_thread(pid: int) -> Counter[str]:
    """By the threads' names, without their numbers."""
    times = Counter[str]()
    for thread in Path(f"/proc/{pid}/task").iterdir():
        with suppress(OSError):
            name = re.sub(r"[\d\s]", "", (thread / "comm").read_text())
            times[name] += int((thread / "schedstat").read_text().split()[0])
    return times

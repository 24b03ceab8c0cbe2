"""The Ray example, on a cluster that stays on this machine."""

from __future__ import annotations

import contextlib
import os
import signal
import sqlite3
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
from support import PATIENCE, command, ffmpeg, moving_square, wait_until

EXAMPLE = Path(__file__).parents[2] / "examples/ray_archive.py"
CONFIG = """
model = "spotter.onnx"
backend = "cpu"
time_from_name = "%Y%m%d_%H%M%S"
timezone = "UTC"
line = [{ name = "middle", from = [0.5, 1.0], to = [0.5, 0.0] }]
"""
FILES = 8


def private_cluster() -> dict[str, str]:
    # Without this file, Ray asks the clouds' metadata services where it is, even with usage stats off.
    Path("ray_bootstrap_config.yaml").write_text("{}")
    return {
        "XDG_CACHE_HOME": str(Path.home() / ".cache"),
        **os.environ,
        "HOME": os.getcwd(),
        "RAY_ADDRESS": "local",
        "RAY_USAGE_STATS_ENABLED": "0",
        # Keeps it on the loopback address, on any system.
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    }


def events_in(store: Path) -> int:
    with contextlib.suppress(sqlite3.Error):
        reader = sqlite3.connect(f"file:{store}?mode=ro", uri=True)
        with contextlib.closing(reader):
            return int(reader.execute("SELECT count(*) FROM events").fetchone()[0])
    return 0


def writer_of(store: Path) -> int:
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if str(store) in map(os.readlink, (process / "fd").iterdir()):
                return int(process.name)
    raise AssertionError(f"nobody is writing {store}")


@pytest.mark.skipif(not find_spec("ray"), reason="needs ray")
def test_two_workers_with_one_killed_give_the_report_of_one_run() -> None:
    # Each file is 8 s of going to and fro, and is cut as the square reaches the line.
    lap = (moving_square() + moving_square()[::-1])[20:] + moving_square()[:20]
    Path("road").mkdir()
    for number in range(FILES):
        minutes, seconds = divmod(number * 8, 60)
        ffmpeg(lap * 3, Path(f"road/20260302_08{minutes:02}{seconds:02}.mp4"))
    Path("site.toml").write_text(CONFIG)
    assert command("run road -c site.toml --store one.db").returncode == 0

    words = [sys.executable, str(EXAMPLE), "road", "site.toml", "stores", "--workers=2"]
    driver = subprocess.Popen(words, env=private_cluster())
    try:
        store = Path("stores/part2.db").resolve()
        wait_until(lambda: events_in(store) > 7 or driver.poll() is not None)
        os.kill(writer_of(store), signal.SIGKILL)
        at_the_kill = events_in(store)
        assert driver.wait(PATIENCE) == 0
    finally:
        driver.terminate()
    assert at_the_kill < events_in(store)

    flags = "--every 30s --by class --csv -"
    whole = command(f"report one.db {flags}").stdout
    assert command(f"report stores/part1.db stores/part2.db {flags}").stdout == whole
    assert events_in(Path("one.db").resolve()) >= FILES * 6 - 2

"""Slow readers, and every way to leave a run."""

from __future__ import annotations

import gc
import itertools
import json
import os
import signal
import subprocess
import threading
import time
from pathlib import Path
from typing import Any

import pytest
from support import (
    COMMAND,
    FRAMES,
    PATIENCE,
    moving_square,
    script,
    spot,
    wait_until,
)

WRITING: dict[str, Any] = {"loop": True, "save": "out.mp4", "summary": "out.json"}
SILENT = "gst:videotestsrc is-live=true ! valve drop=true"


def assert_finished() -> None:
    summary = json.loads(Path("out.json").read_text())
    count = (
        "ffprobe -v error -count_frames -show_entries stream=nb_read_frames -of csv=p=0"
    )
    saved = subprocess.check_output([*count.split(), "out.mp4"])
    assert int(saved) == summary["frames"] > 0


def test_leaving_a_loop_finishes_the_files() -> None:
    run = spot(**WRITING)
    for _ in run:
        break
    assert_finished()
    assert run.summary and not run.summary["complete"]
    assert list(run) == []


def test_a_block_outlasts_its_loops() -> None:
    with pytest.raises(KeyError), spot(**WRITING) as run:
        frames = [it.frame for _ in range(2) for it in itertools.islice(run, 2)]
        raise KeyError
    assert frames == [0, 1, 2, 3]
    assert_finished()


def test_another_thread_runs_meanwhile_and_can_stop_it() -> None:
    run = spot(SILENT)
    threading.Timer(0.2, run.stop).start()
    assert list(run) == []


def test_a_slow_reader_slows_a_file() -> None:
    run = spot(images=True)
    frames = [time.sleep(0.01) or result.frame for result in run]
    assert frames == list(range(FRAMES))


@pytest.mark.parametrize("kind", ["camera", "arrays"])
def test_a_slow_reader_makes_a_camera_drop_frames_and_stays_up_to_date(
    kind: str,
) -> None:
    camera = (
        "gst:videotestsrc is-live=true ! video/x-raw,width=64,height=48,framerate=100/1"
    )
    arrays = (time.sleep(0.01) or it for it in itertools.cycle(moving_square()))
    with spot(camera if kind == "camera" else arrays, live=True) as run:
        first = next(run).frame
        time.sleep(1.5)
        assert [next(run).frame for _ in range(16)][-1] > first + 16
    (source,) = run.summary["sources"]
    assert source["decoded"] - source["processed"] == source["dropped"] > 0


def test_ctrl_c_interrupts_a_wait_for_a_result() -> None:
    child = script(
        f"from support import *\nrun = spot(['walk.mp4', {SILENT!r}], summary='out.json')\n"
        "for result in run:\n    if result.frame == FRAMES - 1: print('waiting')"
    )
    assert child.stdout.readline() == "waiting\n"
    child.send_signal(signal.SIGINT)
    assert child.communicate(timeout=PATIENCE)[1].endswith("KeyboardInterrupt\n")
    assert json.loads(Path("out.json").read_text())["frames"] == FRAMES


def test_ctrl_c_interrupts_loading() -> None:
    os.mkfifo("slow.toml")
    child = script(
        "from support import *\ntry: spot(config='slow.toml')\n"
        "except KeyboardInterrupt: sys.exit(7)"
    )
    with open("slow.toml", "w"):
        child.send_signal(signal.SIGINT)
        assert child.communicate(timeout=PATIENCE) == ("", "")
    assert child.returncode == 7


def test_ctrl_c_drains_the_command() -> None:
    flags = "-m spotter.onnx --backend cpu --loop --save out.mp4 --summary out.json --jsonl -"
    words = [str(COMMAND), "run", "walk.mp4", *flags.split()]
    child = subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    child.stdout.readline()
    child.send_signal(signal.SIGINT)
    assert b"Traceback" not in child.communicate(timeout=PATIENCE)[1]
    assert child.returncode == 0
    assert_finished()


@pytest.mark.parametrize(
    "meanwhile",
    [
        "pass",
        "threading.Thread(target=lambda: [it.image for it in run], daemon=True).start()",
        "other = spot(itertools.cycle(moving_square()))",
        "job = framepipe.Inferencer(**SPOTTER).start(moving_square()[0])",
        "os.fork() or sys.exit(); assert os.wait()[1] == 0",
    ],
)
def test_the_interpreter_exits_cleanly_in_the_middle_of_a_run(meanwhile: str) -> None:
    child = script(
        "import itertools, threading, warnings\nfrom support import *\n"
        "warnings.simplefilter('ignore', DeprecationWarning)\n"
        f"run = spot(images=True, **{WRITING})\nkept = next(run)\n{meanwhile}"
    )
    assert child.communicate(timeout=PATIENCE) == ("", "")
    assert child.returncode == 0
    assert_finished()


def in_use() -> tuple[int, int, float]:
    """Threads, descriptors and resident MiB."""
    threads, descriptors = (
        len(os.listdir(f"/proc/self/{it}")) for it in ("task", "fd")
    )
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    return threads, descriptors, pages * os.sysconf("SC_PAGE_SIZE") / 2**20


def test_abandoned_runs_leak_nothing() -> None:
    """RUNS=1000 makes a longer test of it."""

    def abandon(count: int) -> None:
        for number in range(count):
            source = itertools.cycle(frames) if number % 3 == 0 else "walk.mp4"
            run = spot(source, images=number % 4 < 2, track=True, jsonl="out.jsonl")
            if number % 2:
                next(run).boxes  # noqa: B018
            del run

    frames, count = moving_square(), int(os.environ.get("RUNS", "60"))
    abandon(24)
    gc.collect()
    before = in_use()
    abandon(count)
    # GLib keeps idle threads for some seconds.
    wait_until(lambda: in_use()[0] <= before[0])
    after = in_use()
    print(f"threads, descriptors and MiB: {before}, then {after}")
    assert after[1] <= before[1]
    assert after[2] < before[2] + 16

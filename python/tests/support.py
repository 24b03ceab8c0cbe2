"""What the tests share."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Any, Callable, Iterable

import framepipe
import numpy as np
import pytest

# Long enough for a busy machine; only a hang reaches it.
PATIENCE = 300
FRAMES, WIDTH, HEIGHT = 40, 96, 64
ORANGE = (255, 120, 0)
COMMAND = Path(sys.executable).with_name("framepipe")
LINE = {"name": "middle", "from": [0.5, 1.0], "to": [0.5, 0.0]}
SPOTTER: dict[str, Any] = {"model": "spotter.onnx", "backend": "cpu"}


def moving_square() -> list[Any]:
    """An orange square of 16 pixels that crosses a black frame from left to right."""
    frames = np.zeros((FRAMES, HEIGHT, WIDTH, 3), np.uint8)
    for number, frame in enumerate(frames):
        frame[24:40, 2 * number : 2 * number + 16] = ORANGE
    return list(frames)


def ffmpeg(frames: list[Any], path: Path) -> None:
    read = f"-v error -f rawvideo -pix_fmt rgb24 -s {WIDTH}x{HEIGHT} -r 30 -i -"
    write = "-c:v libx264 -preset ultrafast -crf 5 -pix_fmt yuv420p"
    command = ["ffmpeg", *read.split(), *write.split(), str(path)]
    subprocess.run(command, input=np.stack(frames).tobytes(), check=True)


def corpus(path: str) -> Path:
    if not os.environ.get("FRAMEPIPE_CORPUS"):
        pytest.skip("needs FRAMEPIPE_CORPUS")
    return Path(os.environ["FRAMEPIPE_CORPUS"], path)


def spot(source: Any = "walk.mp4", **keys: Any) -> framepipe.Run:
    return framepipe.run(source, **{**SPOTTER, **keys})


def command(arguments: str) -> subprocess.CompletedProcess[str]:
    words = [str(COMMAND), *arguments.split()]
    return subprocess.run(
        words, capture_output=True, text=True, timeout=PATIENCE, check=False
    )


def script(text: str) -> subprocess.Popen[str]:
    """Another interpreter, which can import this module."""
    # A shell's background job, as CI may be, inherits that SIGINT is ignored.
    heed = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    return subprocess.Popen(
        [sys.executable, "-u", "-c", f"{heed}\n{text}"],
        env={**os.environ, "PYTHONPATH": str(Path(__file__).parent)},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def steady(reports: Iterable[dict[str, Any]]) -> list[dict[str, Any]]:
    """Without the one field that differs from run to run."""
    return [{**report, "latency_ms": 0} for report in reports]


def lines_in(text: str) -> list[dict[str, Any]]:
    return steady(json.loads(line) for line in text.splitlines())


def wait_until(is_ready: Callable[[], object]) -> None:
    end = time.monotonic() + PATIENCE
    while not is_ready():
        assert time.monotonic() < end
        time.sleep(0.01)

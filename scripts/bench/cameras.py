"""RTSP cameras, which mediamtx serves on this machine."""

import json
import re
import socket
import subprocess
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from math import isnan, nan
from pathlib import Path
from typing import TextIO

from .inputs import packets_of
from .process import cpu_nanoseconds_by_thread, is_running, timed, usage_of
from .rig import Rig
from .tables import Row

CAMERAS = 128
# Each stream has several readers. The streams are out of step, as cameras are.
STREAMS = 16
FPS = 30
WATCHED_SECONDS = 4
START = "Seconds to start"
Cells = dict[str, str | float]


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return int(server.getsockname()[1])


@contextmanager
def served(rig: Rig) -> Iterator[list[str]]:
    """The cameras' addresses."""
    rtsp, rtmp = (f"127.0.0.1:{free_port()}" for _ in range(2))
    config, log = rig.work / "mediamtx.yml", rig.work / "mediamtx.log"
    config.write_text(
        f"rtspAddress: {rtsp}\nrtspTransports: [tcp]\nrtmpAddress: {rtmp}\n"
        "hls: false\nwebrtc: false\nsrt: false\npaths: {all_others: }\n"
    )
    video = rig.inputs.video("tiny-long" if rig.inputs.is_trial else "street-long")
    streams = rig.inputs.count(STREAMS)

    def wait_for(words: str, count: int) -> None:
        deadline = time.monotonic() + 10
        while log.read_text().count(words) < count:
            if time.monotonic() > deadline:
                raise TimeoutError(f"mediamtx says: {log.read_text()[-600:]}")
            time.sleep(0.02)

    with ExitStack() as stack:
        output = stack.enter_context(log.open("w"))

        def start(*command: object) -> None:
            process = subprocess.Popen(list(map(str, command)), stdout=output)
            stack.enter_context(process)
            stack.callback(process.kill)

        start(rig.mediamtx, config)
        wait_for("[RTMP]", 1)
        for number in range(streams):
            sink = f"flvmux streamable=true ! rtmp2sink location=rtmp://{rtmp}/live/{number}"
            start("gst-launch-1.0", "-q", *f"{packets_of(video)} ! {sink}".split())
            time.sleep(1 / STREAMS)
        wait_for("is publishing", streams)
        count = rig.inputs.count(CAMERAS)
        yield [f"rtsp://{rtsp}/live/{number % streams}" for number in range(count)]


def seconds_to_start(
    pid: int, file: TextIO, cameras_in: Callable[[str], list[str]], count: int
) -> float:
    """Until `file` has named each of the cameras for a second's frames."""
    start, seen, rest = time.monotonic(), Counter[str](), ""
    while len(seen) < count or min(seen.values()) < FPS:
        if not is_running(pid):
            return nan
        time.sleep(0.02)
        lines, _, rest = (rest + file.read()).rpartition("\n")
        seen.update(cameras_in(lines))
    return time.monotonic() - start


def gst_launch(rig: Rig, uris: list[str], name: str, options: str = "") -> Cells:
    decode = f"rtph264depay ! h264parse ! {rig.decoder('h264')}"
    sink = "fakesink sync=false async=false silent=false"
    streams = [
        f"rtspsrc location={uri} protocols=tcp latency=200 {options} ! {decode} ! {sink}"
        for uri in uris
    ]
    cells: Cells = {"Program": name, START: nan}
    frames = re.compile(r"(fakesink\d+): last-message = chain").findall

    def watch(pid: int, output: Path) -> bool:
        with output.open() as file:
            cells[START] = seconds = seconds_to_start(pid, file, frames, len(uris))
        return not isnan(seconds)

    timed(["gst-launch-1.0", "-v", *" ".join(streams).split()], meanwhile=watch)
    return cells


def framepipe(rig: Rig, uris: list[str], through: str, name: str) -> Cells:
    """It also prints which threads take the cores."""
    command, folder = rig.command(uris, through, {})
    results, count = folder / "results.jsonl", len(uris)
    cells: Cells = {"Program": name, START: nan}
    frames = re.compile(r'"source":"(\w+)"').findall
    results.touch()

    def watch(pid: int, _: Path) -> bool:
        with results.open() as file:
            cells[START] = seconds = seconds_to_start(pid, file, frames, count)
            if isnan(seconds):
                return False
            # Frames that waited for their decoders come faster than the cameras' rate.
            for _second in range(10):
                file.read()
                time.sleep(1)
                if file.read().count("\n") < 1.02 * FPS * count:
                    break
            by_thread = cpu_nanoseconds_by_thread(pid)
            file.read()
            before, *_rest = usage_of(pid)
            time.sleep(WATCHED_SECONDS)
            (after, mib, threads), lines = usage_of(pid), file.read().split("\n")[1:-1]
        for thread, used in (cpu_nanoseconds_by_thread(pid) - by_thread).most_common(8):
            print(f"{thread}: {used / 1e9 / WATCHED_SECONDS:.2f} cores")
        cells.update(steady(lines))
        cells["Cores each"] = (after - before) / WATCHED_SECONDS / count
        cells.update({"MiB each": mib / count, "Threads": threads})
        return True

    run = timed(command, folder, watch)
    print(run.log[:600], end="")
    return cells | {
        "Warnings": nan if isnan(run.seconds) else len(run.log.splitlines())
    }


def steady(lines: list[str]) -> Cells:
    """The rate, the frames without a result, and the worst camera's p99."""
    cameras: dict[str, list[tuple[float, int]]] = {}
    for it in map(json.loads, lines):
        cameras.setdefault(it["source"], []).append((it["latency_ms"], it["frame"]))
    each = cameras.values()
    return {
        "Frames/s": len(lines) / WATCHED_SECONDS,
        "Dropped": sum(it[-1][1] - it[0][1] + 1 - len(it) for it in each),
        "p99, ms": max(
            (sorted(it)[len(it) * 99 // 100][0] for it in each), default=nan
        ),
    }


def cameras(rig: Rig) -> Iterator[Row]:
    with served(rig) as uris:
        ours = framepipe(rig, uris, "command", "framepipe")
        peer = gst_launch(rig, uris, "`gst-launch-1.0`, decoding alone")
        renamed = gst_launch(rig, uris, "The same with a `user-agent`", "user-agent=x")
        start, rate, dropped, p99, warnings = (
            float(ours.get(name, nan))
            for name in (
                START,
                "Frames/s",
                "Dropped",
                "p99, ms",
                "Warnings",
            )
        )
        goals = {
            "starts as soon": start <= float(peer[START]),
            "no warning": warnings == 0,
            "every frame": dropped == 0 and rate >= 0.97 * FPS * len(uris),
            "p99 under 10 ms": p99 < 10,
        }
        yield from (Row(ours, goals), Row(peer), Row(renamed))


def earlier_cameras(rig: Rig) -> Iterator[Row]:
    with served(rig) as uris:
        yield Row(framepipe(rig, uris, "earlier", "The earlier build"))

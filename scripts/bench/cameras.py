"""RTSP cameras, which mediamtx serves on this machine."""

import json
import os
import signal
import socket
import subprocess
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from math import nan
from pathlib import Path

from .inputs import packets_of
from .process import is_running, timed, usage_of
from .rig import Rig
from .tables import Row

CAMERAS = 128
# Each stream has several readers. The streams are out of step, as cameras are.
STREAMS = 16
FPS = 30
WATCHED_SECONDS = 4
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


def gst_launch(rig: Rig, uris: list[str]) -> Cells:
    """Each camera is left after its first second, which favours the rest."""
    decode = f"rtph264depay ! h264parse ! {rig.decoder('h264')}"
    sink = f"fakesink sync=false async=false num-buffers={FPS}"
    streams = [
        f"rtspsrc location={uri} protocols=tcp latency=200 ! {decode} ! {sink}"
        for uri in uris
    ]
    cells: Cells = {
        "Program": "`gst-launch-1.0`, decoding alone",
        "Seconds to start": nan,
    }

    def watch(pid: int, output: Path) -> None:
        start = time.monotonic()
        while is_running(pid) and "Got EOS" not in output.read_text():
            time.sleep(0.02)
        if "Got EOS" in output.read_text():
            cells["Seconds to start"] = time.monotonic() - start

    timed(["gst-launch-1.0", *" ".join(streams).split()], meanwhile=watch)
    return cells


def framepipe(rig: Rig, uris: list[str], through: str, name: str) -> Cells:
    """It has started once every camera has a second of results. Then it is watched."""
    command, folder = rig.command(uris, through, {})
    results, count = folder / "results.jsonl", len(uris)
    cells: Cells = {"Program": name, "Seconds to start": nan}
    results.touch()

    def watch(pid: int, _: Path) -> None:
        start, seen, rest = time.monotonic(), Counter[str](), ""
        with results.open() as file:
            while len(seen) < count or min(seen.values()) < FPS:
                if not is_running(pid):
                    return
                time.sleep(0.02)
                *lines, rest = (rest + file.read()).split("\n")
                seen.update(json.loads(line)["source"] for line in lines)
            cells["Seconds to start"] = time.monotonic() - start
            time.sleep(2)
            file.read()
            before, *_rest = usage_of(pid)
            time.sleep(WATCHED_SECONDS)
            (after, mib, threads), lines = usage_of(pid), file.read().split("\n")[1:-1]
        os.kill(pid, signal.SIGINT)
        cells.update(steady(lines))
        cells["Cores each"] = (after - before) / WATCHED_SECONDS / count
        cells.update({"MiB each": mib / count, "Threads": threads})

    run = timed(command, folder, watch)
    print(run.log[:600], end="")
    return cells | {"Warnings": len(run.log.splitlines()) if run.output else nan}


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
        ours, peer = framepipe(rig, uris, "command", "framepipe"), gst_launch(rig, uris)
        start, rate, dropped, p99, warnings = (
            float(ours.get(name, nan))
            for name in (
                "Seconds to start",
                "Frames/s",
                "Dropped",
                "p99, ms",
                "Warnings",
            )
        )
        goals = {
            "starts as soon": start <= float(peer["Seconds to start"]),
            "no warning": warnings == 0,
            "every frame": dropped == 0 and rate >= 0.97 * FPS * len(uris),
            "p99 under 10 ms": p99 < 10,
        }
        yield from (Row(ours, goals), Row(peer))


def earlier_cameras(rig: Rig) -> Iterator[Row]:
    with served(rig) as uris:
        yield Row(framepipe(rig, uris, "earlier", "The earlier build"))

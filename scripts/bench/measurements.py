"""Each function measures one part of the table, with its baseline."""

import json
import os
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from http.client import HTTPConnection, HTTPException
from itertools import cycle
from statistics import median

from compare_reference import Result, detections_in, partners

from . import python_loop
from .python_package import package
from .rig import HARDWARE, Rig, Run, cores_used, is_running, watch_gpu
from .store import store

Figures = dict[str, float]
PORT = 8931
ROUNDS = int(os.environ.get("ROUNDS", "3"))
X264 = (
    "x264enc speed-preset=superfast tune=zerolatency key-int-max=60 pass=qual "
    "quantizer=23 vbv-buf-capacity=0 sliced-threads=false"
)
LINE = 'line = [{ name = "middle", from = [0.5, 0.0], to = [0.5, 1.0] }]'


def stage_rates(bench: Result) -> Figures:
    return {f"{stage['name']} alone": stage["fps"] for stage in bench["stages"]}


def share_found(wanted: Run, offered: Run) -> float:
    """Of the confident detections in one run, the share that the other has too."""
    pairs, sought = partners(
        *(
            [detections_in(frame) for frame in run.results()]
            for run in (wanted, offered)
        )
    )
    return len(pairs) / sought


def python(rig: Rig) -> Figures:
    engine = python_loop.Engine(rig.work / "shim.so", rig.engine(1))
    fps = python_loop.serial_loop(engine, rig.clip("1080p"), rig.work / "python.jsonl")
    return {"Python loop": fps} | python_loop.call_times(engine)


def software(rig: Rig) -> Figures:
    figures = {"gst-launch": rig.decode("1080p", 2, 1, ["avdec_h264"])}
    # A split file ends with decoders idle, so its decode stage must be timed to the end too.
    cases = [("one decoder", "--split 1", 2, 1.5), ("split", "", 5, 5)]
    for name, flags, times, seconds in cases:
        clip, flags = [rig.clip("1080p", times)], f"{flags} --decoder software"
        alone = stage_rates(rig.bench(clip, 1, f"{flags} --duration {seconds}"))
        run = rig.run(clip, 1, flags)
        figures |= {f"{name}: {stage}": fps for stage, fps in alone.items()}
        figures[f"{name}: framepipe"] = run.fps
        figures[f"{name}: share of the slowest stage"] = run.fps / min(alone.values())
    hardware = rig.run(clip, 1, "--decoder hardware")
    return figures | {
        "detections also found with hardware decoding": share_found(run, hardware),
        "and the other way": share_found(hardware, run),
    }


def overlap(rig: Rig) -> Figures:
    clip, flags = [rig.clip("720p", 3)], "--decoder software --split 1 --contexts 2"
    trace = rig.work / "trace.json"
    serial, pipelined = (rig.run(clip, 1, flags + more) for more in (" --serial", ""))
    rig.run(clip, 1, f"{flags} --max-frames 1000 --trace {trace}")
    spans = {
        (event["name"], event["args"]["frames"][0]): (event["ts"], event["dur"])
        for event in json.loads(trace.read_text())["traceEvents"]
        if event["ph"] == "X"
    }

    def share_inside_compute(step: str) -> float:
        pairs = [(spans[step, n + 1], spans["compute", n]) for n in range(999)]
        inside = [a[0] >= b[0] and sum(a) <= sum(b) for a, b in pairs]
        return sum(inside) / len(inside)

    return stage_rates(rig.bench(clip, 1, f"{flags} --duration 1")) | {
        "serial": serial.fps,
        "pipelined": pipelined.fps,
        "gain": pipelined.fps / serial.fps,
        "identical results": serial.results() == pipelined.results(),
        "prepared inside the last frame's compute": share_inside_compute("prepare"),
        "uploaded inside the last frame's compute": share_inside_compute("upload"),
    }


def streams(rig: Rig) -> Figures:
    sources, config = [rig.clip("1080p", 5)] * 16, rig.work / "line.toml"
    config.write_text(LINE)
    pictures: list[int] = []

    def view(pid: int) -> None:
        with ThreadPoolExecutor() as pool:
            pictures.extend(
                pool.map(lambda first: fetch_pictures(pid, first), range(4))
            )

    alone, plain = rig.decode("1080p", 5, 16, HARDWARE), rig.run(sources, 16)
    watched = rig.run(sources, 16, f"-c {config} --serve {PORT}", view)
    return {
        "gst-launch": alone,
        "framepipe": plain.fps,
        "share of gst-launch": plain.fps / alone,
        "with tracking, a line and a viewer": watched.fps,
        "share of the plain run": watched.fps / plain.fps,
        "pictures a second": sum(pictures) / watched.summary["seconds"],
    }


def short(rig: Rig) -> Figures:
    """16 files that take three seconds, so that starting and ending count."""
    rounds = [
        (
            rig.decode("1080p", 1, 16, HARDWARE),
            rig.run([rig.clip("1080p")] * 16, 16).fps,
        )
        for _ in range(ROUNDS)
    ]
    alone, fps = map(median, zip(*rounds))
    return {"gst-launch": alone, "framepipe": fps, "share of gst-launch": fps / alone}


def save(rig: Rig) -> Figures:
    figures: Figures = {}
    for count, times in ((1, 3), (16, 1)):
        threads = min(24, -(-(len(os.sched_getaffinity(0)) * 3 // 2) // count))
        encode = f"nvh264dec ! {X264} threads={threads} ! mp4mux fragment-duration=500"
        alone = rig.decode("1080p", times, count, encode.split())
        sources, folder = [rig.clip("1080p", times)] * count, rig.work / "saved"
        fps = rig.run(sources, 16, f"--save {folder}/").fps
        figures |= {
            f"{count}: gst-launch": alone,
            f"{count}: framepipe": fps,
            f"{count}: share of gst-launch": fps / alone,
        }
    small = rig.run(sources, 16, f"--save {folder}/ --save-size 640")
    return figures | {"16 with --save-size 640": small.fps}


def crowds(rig: Rig) -> Figures:
    """256 tracked sources with 50 objects each: at a low threshold the model finds that many."""
    sources, config = [rig.clip("144p")] * 256, rig.work / "track.toml"
    config.write_text("track = true\nconf = 0.000001\nmax_det = 50")
    flags = f"-c {config} --decoder software --loop --duration"
    run = rig.run(sources, 16, f"{flags} 3")
    first = run.jsonl.read_text().splitlines()[:2000]
    alone = stage_rates(rig.bench(sources[:1], 16, f"{flags} 0.5"))
    figures = {
        "objects a frame": median(len(json.loads(it)["detections"]) for it in first),
        "one postprocessing thread": alone["postprocess alone"],
        "framepipe": run.fps,
    }
    if rig.earlier:
        before = replace(rig, binary=rig.earlier).run(sources, 16, f"{flags} 3")
        figures["the earlier build"] = before.fps
    return figures


def earlier(rig: Rig) -> Figures:
    """The main workloads in turn with an earlier build: the median of each."""
    if not rig.earlier:
        return {}
    clip, small = partial(rig.clip, "1080p"), [rig.clip("144p", 3)] * 16
    looped, live = "--decoder software --loop --duration 2", "--realtime --max-frames"
    workloads: dict[str, Callable[[Rig], float]] = {
        "16 files": lambda on: on.run([clip(2)] * 16, 16).fps,
        "a split file": lambda on: on.run([clip(10)], 16).fps,
        "engine-bound, batch 1": lambda on: on.run(small, 1, looped).fps,
        "engine-bound, batch 16": lambda on: on.run(small, 16, looped).fps,
        "1 live, p99": lambda on: on.run([clip()], 1, f"{live} 120").worst("p99"),
        "128 live, p99": lambda on: p99(on.run([clip()] * 128, 16, f"{live} 200")),
    }
    figures: Figures = {}
    rigs = [replace(rig, binary=rig.earlier), rig]
    for name, measure in workloads.items():
        rounds = [[measure(on) for on in rigs] for _ in range(ROUNDS)]
        print(f"  {name}: {rounds}", flush=True)
        before, now = map(median, zip(*rounds))
        figures |= {
            f"{name}: earlier": before,
            name: now,
            f"{name}: ratio": now / before,
        }
    return figures


def p99(run: Run) -> float:
    """The worst source's, with a word if frames were dropped."""
    if any(source["dropped"] for source in run.summary["sources"]):
        print(f"  dropped: {sum(each['dropped'] for each in run.summary['sources'])}")
    return run.worst("p99")


def fetch_pictures(pid: int, first: int) -> int:
    """Asks for every fourth source's picture in turn, as one of the page's four requests."""
    page, fetched = HTTPConnection("127.0.0.1", PORT), 0

    def get(path: str) -> bytes:
        page.request("GET", path)
        return page.getresponse().read()

    while is_running(pid):
        try:
            for source in cycle(json.loads(get("/state"))["sources"][first::4]):
                fetched += bool(get(f"/picture?size=480&source={source['name']}"))
        except (OSError, HTTPException):
            page.close()
            time.sleep(0.05)
    return fetched


def engine(rig: Rig) -> Figures:
    figures: Figures = {}
    sources = [rig.clip("144p", 3)] * 16
    for batch in (1, 16):
        flags = "--decoder software --loop"
        bench = rig.bench(sources, batch, f"{flags} --duration 1.5")
        bare, fps = (
            bench["one_context"],
            rig.run(sources, batch, f"{flags} --duration 3").fps,
        )
        figures |= {
            f"batch {batch}: decode alone": stage_rates(bench)["decode alone"],
            f"batch {batch}: plain enqueue": bare["plain"]["fps"],
            f"batch {batch}: plain enqueue, host ms": bare["plain"]["enqueue_ms"],
            f"batch {batch}: graph": bare["graph"]["fps"],
            f"batch {batch}: graph, host ms": bare["graph"]["enqueue_ms"],
            f"batch {batch}: graphs on every context": stage_rates(bench)[
                "engine alone"
            ],
            f"batch {batch}: framepipe": fps,
            f"batch {batch}: share of the graph": fps / bare["graph"]["fps"],
        }
    return figures


def split(rig: Rig) -> Figures:
    figures = {"one decoder": rig.decode("1080p", 3, 1, HARDWARE)}
    clips = {name: rig.clip(name, 10) for name in ("1080p", "open-gop")}
    # Each file has one decoder here, and its rate does not count.
    whole = rig.run(list(clips.values()), 16, "--split 1").results()
    for name, clip in clips.items():
        run = rig.run([clip], 16)
        expected = [frame for frame in whole if frame["source"] == clip.stem]
        figures |= {
            name: run.fps,
            f"{name}: gain": run.fps / figures["one decoder"],
            f"{name}: identical results": run.results() == expected,
        }
    return figures


def realtime(rig: Rig) -> Figures:
    figures: Figures = {}
    for count, batch, frames in ((1, 1, 240), (128, 16, 360)):
        flags = f"--realtime --max-frames {frames}"
        run = rig.run([rig.clip("1080p")] * count, batch, flags)
        sources = run.summary["sources"]
        figures[f"{count}: dropped"] = sum(source["dropped"] for source in sources)
        for rank in ("p50", "p99"):
            figures[f"{count}: worst {rank}, ms"] = run.worst(rank)
    return figures


def memory(rig: Rig) -> Figures:
    figures: Figures = {}
    # With one stream the GPU's peak is no measure: it comes while GStreamer probes the decoders.
    for count, seconds in ((16, 2), (16, 20), (32, 2)):
        name, peaks = f"{count} for {seconds} s", list[float]()
        flags = f"--loop --duration {seconds}"
        run = rig.run([rig.clip("1080p")] * count, 16, flags, partial(watch_gpu, peaks))
        figures |= {f"{name}: host MiB": run.peak_mib, f"{name}: GPU MiB": max(peaks)}
    return figures


def cores(rig: Rig) -> Figures:
    figures: Figures = {}

    def watch(name: str, pid: int) -> None:
        time.sleep(5.5)
        figures[name] = cores_used(pid, 3)

    seldom = "gst:videotestsrc is-live=true ! video/x-raw,framerate=1/4"
    rig.run([seldom] * 16, 16, "--duration 8", partial(watch, "16 idle"))
    for count in (1, 33):
        name, sources = f"{count} at 30 frames/s", [rig.clip("1080p")] * count
        rig.run(sources, 16, "--realtime --duration 8", partial(watch, name))
    return figures


MEASUREMENTS: list[Callable[[Rig], Figures]] = [
    python,
    package,
    software,
    overlap,
    streams,
    store,
    short,
    save,
    crowds,
    engine,
    split,
    realtime,
    memory,
    cores,
    earlier,
]

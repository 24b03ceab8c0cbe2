"""Runs framepipe and its baselines."""

import json
import re
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .inputs import Input, Inputs, packets_of
from .process import Timing, failure, timed

# Each model as an engine, and as the ONNX file that a trial runs on the CPU.
MODELS = {
    "yolox": ("yolox_nano_dynamic.b16.engine", "yolox_nano.onnx"),
    "yolox, batch 1": ("yolox_nano.b1.engine", "yolox_nano.onnx"),
    "yolo11n": ("yolo11n.b16.engine", "yolo11n_w8_dynamic.onnx"),
    "osnet": ("osnet.b64.engine", "osnet_x0_25_msmt17.onnx"),
}
PROGRAMS = Path(__file__).resolve().parent.parent / "benchmark_programs.py"


def toml(value: object) -> str:
    if isinstance(value, dict):
        return f"{{ {', '.join(f'{key} = {toml(it)}' for key, it in value.items())} }}"
    if isinstance(value, list):
        return f"[{', '.join(map(toml, value))}]"
    return json.dumps(value, default=str)


@dataclass
class Rig:
    binary: Path
    library: Path
    earlier: Path | None
    mediamtx: Path | None
    corpus: Path
    work: Path
    inputs: Inputs
    done: dict[str, Timing] = field(default_factory=dict)

    def model(self, name: str) -> Path:
        engine, onnx = MODELS[name]
        return self.corpus / (
            f"models/{onnx}" if self.inputs.is_trial else f"engines/{engine}"
        )

    def command(
        self, uris: Sequence[object], through: str, keys: dict[str, Any]
    ) -> tuple[list[object], Path]:
        """A command line that prints the summary last, and the new folder to run it in."""
        folder = Path(tempfile.mkdtemp(dir=self.work))
        sources = [{"name": f"s{n}", "uri": uri} for n, uri in enumerate(uris)]
        usual = {"model": self.model("yolox"), "jsonl": "results.jsonl"}
        config = usual | keys | {"source": sources}
        lines = [f"{key} = {toml(value)}\n" for key, value in config.items()]
        (folder / "run.toml").write_text("".join(lines))
        flags = ["run", "--quiet", "--summary", "-", "--config"]
        programs: dict[str, list[object]] = {
            "command": [self.binary, *flags],
            "earlier": [self.earlier, *flags],
            "library": [self.library],
        }
        program = programs.get(through, [sys.executable, PROGRAMS, through])
        return [*program, "run.toml"], folder

    def run(
        self, inputs: Sequence[Input], through: str = "command", **keys: Any
    ) -> Timing:
        """Runs with these keys of the config, once however often it is asked for. `through` is
        command, earlier, library or one of the Python programs."""
        name = repr((inputs, through, keys))
        if name not in self.done:
            self.done[name] = self.run_anew(inputs, through, keys)
        return self.done[name]

    def run_anew(
        self, inputs: Sequence[Input], through: str, keys: dict[str, Any]
    ) -> Timing:
        run = timed(*self.command([it.path for it in inputs], through, keys))
        if not run.output:
            return run
        run.summary = json.loads(run.output)
        sources = run.summary["sources"]
        frames = sum(it["processed"] + it.get("skipped", 0) for it in sources)
        expected = sum(
            min(it.frames, keys.get("max_frames", it.frames)) for it in inputs
        )
        if frames != expected:
            what = f"{inputs[0].path.name} through {through} with {keys}"
            return failure(what, f"{frames} frames of {expected}")
        # The summary's rate leaves skipped frames out.
        run.fps = run.summary["fps"] * frames / run.summary["frames"]
        return run

    def peer(self, program: str, *arguments: object) -> Timing:
        """One of the Python programs that are baselines."""
        run = timed([sys.executable, PROGRAMS, program, *arguments])
        if run.output:
            run.summary = json.loads(run.output.splitlines()[-1])
            run.fps = run.summary["fps"]
        return run

    def decoder(self, codec: str) -> str:
        if self.inputs.is_trial:
            return f"avdec_{codec}"
        return f"nv{codec}dec ! video/x-raw(memory:CUDAMemory)"

    def decode(self, videos: Sequence[Input]) -> Timing:
        """gst-launch, whose own clock starts once all decoders are open."""
        streams = [
            f"{packets_of(it)} ! {self.decoder(it.codec)} ! fakesink sync=false"
            for it in videos
        ]
        run = timed(["gst-launch-1.0", *" ".join(streams).split()])
        for minutes, seconds in re.findall(r"after \d+:(\d+):([\d.]+)", run.output):
            run.fps = sum(it.frames for it in videos) / (
                int(minutes) * 60 + float(seconds)
            )
        return run


def results_of(run: Timing) -> list[dict[str, Any]]:
    """Without the fields that differ from run to run, or between a file and its parts."""
    if not run.summary:
        return []
    ignored = {"latency_ms": 0, "pts_ms": 0, "file": None, "offset_ms": 0}
    lines = (run.folder / "results.jsonl").read_text().splitlines()
    results = [json.loads(line) | ignored for line in lines]
    for event in (event for it in results for event in it.get("events", [])):
        event.update(id=None, snapshot=None)
    return results

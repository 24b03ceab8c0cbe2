"""What the measurements share: the clips, and running framepipe and gst-launch on them."""

import json
import os
import re
import subprocess
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from compare_reference import Result

FOOTAGE = "video/one-by-one-person-detection.mp4"
CLIP_FRAMES = 900
# For each clip, its size and what else x264 is told. All have B-frames.
CLIPS = {
    "1080p": ("1920:1080", "-b:v 4M"),
    "open-gop": ("1920:1080", "-b:v 4M -x264-params open-gop=1:b-adapt=0:scenecut=0"),
    "720p": ("1280:720", "-b:v 2M"),
    "144p": ("256:144", "-b:v 100k"),
}
ENGINES = {1: "yolox_nano.b1.engine", 16: "yolox_nano_dynamic.b16.engine"}
HARDWARE = ["nvh264dec", "!", "video/x-raw(memory:CUDAMemory)"]


@dataclass
class Run:
    summary: Result
    jsonl: Path
    peak_mib: float

    @property
    def fps(self) -> float:
        return float(self.summary["fps"])

    def worst(self, rank: str) -> float:
        """The highest of the sources' latencies, in milliseconds."""
        return float(max(each["latency_ms"][rank] for each in self.summary["sources"]))

    def results(self) -> list[Result]:
        """Without the one field that differs from run to run."""
        lines = self.jsonl.read_text().splitlines()
        return [json.loads(line) | {"latency_ms": 0} for line in lines]


@dataclass
class Rig:
    binary: Path
    corpus: Path
    work: Path
    earlier: Path | None = None
    runs: int = 0

    def engine(self, batch: int) -> Path:
        return self.corpus / "engines" / ENGINES[batch]

    def clip(self, name: str, times: int = 1) -> Path:
        """The clip, joined to itself `times` over. It is made on first use."""
        path = self.work / f"{name}-x{times}.mp4"
        if path.exists():
            return path
        if times > 1:
            read, write = ["-stream_loop", times - 1, "-i", self.clip(name)], "-c copy"
        else:
            size, options = CLIPS[name]
            read = ["-ss", 2, "-i", self.corpus / FOOTAGE]
            write = (
                f"-an -r 30 -frames:v {CLIP_FRAMES} -pix_fmt yuv420p -colorspace bt709 "
                f"-vf setpts=N/30/TB,scale={size},noise=alls=4:allf=t "
                f"-c:v libx264 -preset veryfast -g 60 {options}"
            )
        command = ["ffmpeg", "-v", "error", *map(str, read), *write.split(), str(path)]
        subprocess.run(command, check=True)
        return path

    def command(
        self, verb: str, sources: Sequence[Path | str], batch: int, flags: str
    ) -> list[str]:
        model = ["-m", self.engine(batch), "--family", "yolox", "--quiet"]
        return [*map(str, [self.binary, verb, *sources, *model]), *flags.split()]

    def run(
        self,
        sources: Sequence[Path | str],
        batch: int,
        flags: str = "",
        meanwhile: Callable[[int], None] = lambda pid: None,
    ) -> Run:
        """Runs to the end, writing JSON Lines. `meanwhile` gets the process id."""
        self.runs += 1
        jsonl = self.work / f"{self.runs}.jsonl"
        flags += f" --jsonl {jsonl} --summary -"
        command = self.command("run", sources, batch, flags)
        with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
            meanwhile(process.pid)
            summary = process.stdout.read() if process.stdout else b""
            _, status, usage = os.wait4(process.pid, 0)
        if status:
            raise RuntimeError(f"framepipe run {flags}: wait status {status}")
        run = Run(json.loads(summary), jsonl, usage.ru_maxrss / 1024)
        if not all(source["processed"] for source in run.summary["sources"]):
            raise RuntimeError(f"framepipe run {flags}: a source gave no result")
        return run

    def bench(self, sources: Sequence[Path], batch: int, flags: str) -> Any:
        command = self.command("bench", sources, batch, f"{flags} --json -")
        return json.loads(subprocess.check_output(command))

    def decode(self, name: str, times: int, streams: int, decoder: list[str]) -> float:
        """gst-launch's frames per second, by its own clock, which starts once all are open.

        `decoder` is everything between the parser and the sink."""
        read = f"filesrc location={self.clip(name, times)} ! qtdemux ! h264parse !"
        stream = [*read.split(), *decoder, "!", "fakesink", "sync=false"]
        log = subprocess.check_output(["gst-launch-1.0", *stream * streams], text=True)
        minutes, seconds = re.findall(r"ended after \d+:(\d+):([\d.]+)", log)[0]
        return streams * times * CLIP_FRAMES / (int(minutes) * 60 + float(seconds))


def is_running(pid: int) -> bool:
    return os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is None


def cores_used(pid: int, seconds: float) -> float:
    def cpu_seconds() -> float:
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    before = cpu_seconds()
    time.sleep(seconds)
    return (cpu_seconds() - before) / seconds


def watch_gpu(used_mib: list[float], pid: int) -> None:
    """Notes the whole GPU's memory until the process ends."""
    query = "nvidia-smi --query-gpu=memory.used --format=csv,noheader,nounits --id=0"
    while is_running(pid):
        used_mib.append(float(subprocess.check_output(query.split())))
        time.sleep(0.2)

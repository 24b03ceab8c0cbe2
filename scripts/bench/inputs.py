"""What is played. Videos are prepared with ffmpeg. They repeat themselves, and so are small once
compressed. Other inputs are made from them with GStreamer, so a GPU host needs no ffmpeg."""

import json
import os
import shutil
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path

OFFICE = "video/one-by-one-person-detection.mp4"
STREET = "mot/MOT17-09-FRCNN/video.mp4"
X264 = "-pix_fmt yuv420p -c:v libx264 -preset veryfast"
LIKE_A_CAMERA = "setpts=N/30/TB,scale=1920:1080,noise=alls=4:allf=t"
# For each clip, its footage in the corpus, its frames, and what ffmpeg is told.
CLIPS = {
    "office": (
        OFFICE,
        900,
        f"-r 30 -colorspace bt709 -vf {LIKE_A_CAMERA} {X264} -b:v 4M -g 60",
    ),
    "street": (STREET, 510, "-c copy"),
    "street-h265": (
        STREET,
        150,
        "-c:v libx265 -preset ultrafast -b:v 3M -g 50 -x265-params log-level=none:open-gop=0",
    ),
    "square": (
        "video/vtest.avi",
        300,
        f"{X264} -g 50 -x264-params open-gop=1:b-adapt=0:scenecut=0",
    ),
    "tiny": (STREET, 300, f"-vf scale=256:144 {X264} -b:v 100k -g 60"),
}
# Clips that are joined to themselves, and how many times.
JOINED = {
    "office-long": ("office", 10),
    "street-long": ("street", 18),
    "street-short": ("street", 2),
    "street-h265-long": ("street-h265", 60),
    "street-h265-short": ("street-h265", 6),
    "tiny-long": ("tiny", 100),
}
PHOTOS = 10
TRIAL_FRAMES = 8


def prepare(corpus: Path, clips: Path, is_trial: bool) -> None:
    """Makes the videos that are missing."""

    def ffmpeg(before: str, video: Path, options: str, to: Path) -> None:
        read = ["ffmpeg", "-v", "error", *before.split(), "-i", str(video), "-an"]
        if not to.exists():
            subprocess.run([*read, *options.split(), str(to)], check=True)

    clips.mkdir(parents=True, exist_ok=True)
    lengths = {}
    for name, (footage, frames, options) in CLIPS.items():
        lengths[name] = TRIAL_FRAMES if is_trial else frames
        before, options = (
            "-ss 2" * (footage == OFFICE),
            f"{options} -frames:v {lengths[name]}",
        )
        ffmpeg(before, corpus / footage, options, clips / f"{name}.mp4")
    for name, (clip, times) in JOINED.items():
        times = 2 if is_trial and clip != "tiny" else times
        lengths[name], loop = lengths[clip] * times, f"-stream_loop {times - 1}"
        ffmpeg(loop, clips / f"{clip}.mp4", "-c copy", clips / f"{name}.mp4")
    ffmpeg(
        "", corpus / STREET, f"-vf fps=1 -q:v 5 -frames:v {PHOTOS}", clips / "%d.jpg"
    )
    (clips / "frames.json").write_text(json.dumps(lengths))


@dataclass(frozen=True)
class Input:
    path: Path
    frames: int
    codec: str = "h264"


@dataclass
class Inputs:
    """Each is made on first use."""

    clips: Path
    folder: Path
    is_trial: bool

    def count(self, wanted: int) -> int:
        return min(wanted, 2) if self.is_trial else wanted

    def video(self, name: str) -> Input:
        frames = json.loads((self.clips / "frames.json").read_text())[name]
        codec = "h265" if "h265" in name else "h264"
        return Input(self.clips / f"{name}.mp4", frames, codec)

    def transport_stream(self, video: Input) -> Input:
        remux = f"{packets_of(video)} ! mpegtsmux"
        return Input(self.muxed(f"{video.path.stem}.ts", remux), video.frames)

    def folder_of(self, video: Input, seconds: float) -> Input:
        """Cut at keyframes into files of at most this length, or of one GOP."""

        def cut(to: Path) -> None:
            to.mkdir()
            limit = f"max-size-time={seconds * 1e9:.0f}"
            launch(f"{packets_of(video)} ! splitmuxsink location={to}/%04d.mp4 {limit}")

        return Input(self.made(f"{video.path.stem}-by-{seconds}s", cut), video.frames)

    def photos(self, count: int) -> Input:
        count = self.count(count)

        def link(to: Path) -> None:
            to.mkdir()
            for number, photo in zip(range(count), cycle(self.clips.glob("*.jpg"))):
                os.link(photo, to / f"{number:04}.jpg")

        return Input(self.made(f"photos-{count}", link), count, "jpeg")

    def motion_jpeg(self, frames: int) -> Input:
        photos = self.photos(frames)
        mux = (
            f"multifilesrc location={photos.path}/%04d.jpg caps=image/jpeg,framerate=30/1 "
            "! jpegparse ! image/jpeg,framerate=30/1 ! avimux"
        )
        return Input(self.muxed(f"mjpeg-{frames}.avi", mux), photos.frames, "jpeg")

    def muxed(self, name: str, pipeline: str) -> Path:
        return self.made(
            name, lambda to: launch(f"{pipeline} ! filesink location={to}")
        )

    def made(self, name: str, make: Callable[[Path], None]) -> Path:
        path, unfinished = self.folder / name, self.folder / "unfinished"
        if not path.exists():
            shutil.rmtree(unfinished, ignore_errors=True)
            unfinished.mkdir(parents=True)
            make(unfinished / name)
            (unfinished / name).rename(path)
        return path


def packets_of(video: Input) -> str:
    return f"filesrc location={video.path} ! qtdemux ! {video.codec}parse"


def launch(pipeline: str) -> None:
    subprocess.run(["gst-launch-1.0", "-q", *pipeline.split()], check=True, timeout=30)

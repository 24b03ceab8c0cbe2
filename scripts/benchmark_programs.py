#!/usr/bin/env python3
"""The Python programs that benchmark.py times. Each imports only what it needs, and prints JSON."""

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any


def loop(config: str, read: Callable[[Any], object], images: bool) -> Any:
    import framepipe

    run = framepipe.run(config=config, images=images)
    for result in run:
        read(result)
    return run.summary


def python(config: str) -> Any:
    return loop(config, lambda result: result.boxes, False)


def images(config: str) -> Any:
    return loop(config, lambda result: result.image, True)


def tensors(config: str) -> Any:
    """First checks that tensors hold the pictures."""
    import framepipe
    import torch

    has_gpu, pairs = torch.cuda.is_available(), []
    with torch.cuda.stream(torch.cuda.Stream() if has_gpu else None):
        for result in framepipe.run(config=config, images=True, max_frames=3):
            tensor = torch.from_dlpack(result)
            if has_gpu:
                # The copy is made late, so it would show if the memory were used again too early.
                torch.cuda._sleep(10_000_000)
            pairs.append((tensor.clone(), result.image))
        if not all((copy.cpu().numpy() == image).all() for copy, image in pairs):
            sys.exit("a tensor differs from its picture")
    return loop(config, torch.from_dlpack, True)


def pynvvideocodec(*videos: str) -> Any:
    """Decodes each video on a thread of its own. The clock leaves out loading the library."""
    from concurrent.futures import ThreadPoolExecutor

    import PyNvVideoCodec as nvc

    def decode(video: str) -> int:
        packets = nvc.CreateDemuxer(filename=video)
        codec = packets.GetNvCodecId()
        decoder = nvc.CreateDecoder(gpuid=0, codec=codec, usedevicememory=True)
        return sum(len(decoder.Decode(packet)) for packet in packets)

    start = time.perf_counter()
    with ThreadPoolExecutor(len(videos)) as pool:
        frames = sum(pool.map(decode, videos))
    return {"fps": frames / (time.perf_counter() - start)}


def nvjpeg(folder: str) -> Any:
    from bench import nvjpeg

    photos = [path.read_bytes() for path in sorted(Path(folder).iterdir())]
    return {"fps": nvjpeg.rate(photos)}


def torchvision(folder: str) -> Any:
    """nvJPEG in batches of 100 that are in memory already, after one to warm up."""
    import torch
    from torchvision.io import decode_jpeg, read_file

    photos = [read_file(str(path)) for path in sorted(Path(folder).iterdir())]
    decode_jpeg(photos[:100], device="cuda")
    torch.cuda.synchronize()
    start = time.perf_counter()
    for first in range(0, len(photos), 100):
        decode_jpeg(photos[first : first + 100], device="cuda")
    torch.cuda.synchronize()
    return {"fps": len(photos) / (time.perf_counter() - start)}


def opencv(shim: str, plan: str, video: str, results: str) -> Any:
    from bench import python_loop

    engine = python_loop.Engine(Path(shim), Path(plan))
    fps = python_loop.serial_loop(engine, Path(video), Path(results))
    return {"fps": fps, "calls": python_loop.call_times(engine)}


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))

"""The Python package beside the command. It must be importable, and PyTorch too."""

import json
from collections.abc import Callable
from typing import Any

from .rig import Rig

STREAMS = 16
# Of each stream, where every picture is fetched, and where they are compared.
FETCHED, COMPARED = 150, 6


def package(rig: Rig) -> dict[str, float]:
    """Compares with the OpenCV loop too, if the part `python` has run."""
    import framepipe

    sources, figures = [rig.clip("1080p", 2)] * STREAMS, dict[str, float]()

    def start(**keys: Any) -> Any:
        return framepipe.run(sources, rig.engine(16), family="yolox", **keys)

    def note(name: str, value: float) -> None:
        figures[name] = value
        print(f"  ({name}: {value:.3f})", flush=True)

    def rate(read: Callable[[Any], object], **keys: Any) -> float:
        """By the run's own clock, as the command's is."""
        run = start(**keys)
        frames = sum(read(result) is not None for result in run)
        if frames != run.summary["frames"]:
            raise RuntimeError(f"the loop read {frames} of {run.summary['frames']}")
        return float(run.summary["fps"])

    note("the command", rig.run(sources, 16).fps)
    note("a loop that reads boxes", loop := rate(lambda result: result.boxes))
    note("share of the command", loop / figures["the command"])
    store = rig.work / "figures.json"
    if store.exists() and (baseline := json.loads(store.read_text()).get("python")):
        note("times the OpenCV loop", loop / baseline["Python loop"])
    note("reading image", rate(lambda it: it.image, images=True, max_frames=FETCHED))

    import torch

    has_gpu, pairs = torch.cuda.is_available(), []
    with torch.cuda.stream(torch.cuda.Stream() if has_gpu else None):
        for result in start(images=True, max_frames=COMPARED):
            tensor = torch.from_dlpack(result)
            if has_gpu:
                # The copy is made late, so it would show if the memory were used again too early.
                torch.cuda._sleep(10_000_000)
            pairs.append((tensor.clone(), result.image))
        same = [(copy.cpu().numpy() == image).all() for copy, image in pairs]
    note("share of tensors on the GPU", sum(it.is_cuda for it, _ in pairs) / len(pairs))
    note("share of tensors equal to image", float(sum(same)) / len(pairs))
    note("taking tensors", rate(torch.from_dlpack, images=True, max_frames=3 * FETCHED))
    return figures

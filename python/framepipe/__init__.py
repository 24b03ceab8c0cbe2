"""Video files and cameras in, a neural network's results out, as fast as the GPU allows.

    for result in framepipe.run("street.mp4", model="yolo11n.onnx", track=True):
        print(result.frame, result.boxes, result.tracks)

`run` is for streams, and `Inferencer` for single pictures. Logs go to the logger `framepipe`.
"""

from ._errors import Error, UsageError
from ._inferencer import Inferencer, Job
from ._native import VERSION as __version__
from ._report import clip, report, search
from ._result import Result
from ._run import Run, run

__all__ = [
    "Error",
    "Inferencer",
    "Job",
    "Result",
    "Run",
    "UsageError",
    "__version__",
    "clip",
    "report",
    "run",
    "search",
]

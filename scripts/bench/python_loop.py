"""The baseline: the usual serial loop, in OpenCV and NumPy, with TensorRT through the shim."""

import ctypes
import json
import statistics
import time
from collections.abc import Callable
from ctypes import byref, c_char_p, c_int32, c_int64, c_size_t, c_void_p
from pathlib import Path

import cv2
import numpy as np
from compare_reference import Array, Network, yolox


class Shape(ctypes.Structure):
    _fields_ = [("rank", c_int64), ("dims", c_int64 * 8)]


class Tensor(ctypes.Structure):
    _fields_ = [
        ("name", c_char_p),
        ("is_input", c_int32),
        ("data_type", c_int32),
        ("shape", Shape),
        ("least", Shape),
        ("most", Shape),
    ]


class Engine(Network):
    """An engine of one float32 input and one output, of fixed shapes."""

    def __init__(self, shim: Path, plan: Path) -> None:
        self.driver = ctypes.CDLL("libcuda.so.1")
        self.shim = ctypes.CDLL(str(shim.resolve()))
        self.shim.fp_engine_load.restype = self.shim.fp_context_new.restype = c_void_p
        self.shim.fp_engine_tensors.restype = ctypes.POINTER(Tensor)
        self.shim.fp_context_enqueue.restype = ctypes.c_bool
        context, self.stream = c_void_p(), c_void_p()
        self.cuda("cuInit", 0)
        self.cuda("cuDevicePrimaryCtxRetain", byref(context), 0)
        self.cuda("cuCtxSetCurrent", context)
        self.cuda("cuStreamCreate", byref(self.stream), 1)

        data = plan.read_bytes()
        engine = c_void_p(
            self.shim.fp_open(None)
            and self.shim.fp_engine_load(data, c_size_t(len(data)), -1, False)
        )
        if not engine:
            raise RuntimeError(f"{plan}: TensorRT cannot load it")
        self.context = c_void_p(self.shim.fp_context_new(engine))
        tensors = self.shim.fp_engine_tensors(engine, byref(c_size_t()))[:2]
        shapes = [tensor.shape.dims[: tensor.shape.rank] for tensor in tensors]
        self.side = shapes[0][-1]
        self.output = np.empty(shapes[1], np.float32)
        self.addresses = (c_void_p * 2)(
            *(self.allocate(4 * int(np.prod(shape))) for shape in shapes)
        )

    def cuda(self, call: str, *arguments: object) -> None:
        if status := getattr(self.driver, call)(*arguments):
            raise RuntimeError(f"{call}: CUDA error {status}")

    def allocate(self, size: int) -> c_void_p:
        address = c_void_p()
        self.cuda("cuMemAlloc_v2", byref(address), c_size_t(size))
        return address

    def upload(self, to: c_void_p, source: c_void_p, size: int) -> None:
        self.cuda("cuMemcpyHtoDAsync_v2", to, source, c_size_t(size), self.stream)

    def enqueue(self) -> None:
        if not self.shim.fp_context_enqueue(self.context, self.addresses, self.stream):
            raise RuntimeError("TensorRT cannot run the engine")

    def synchronise(self) -> None:
        self.cuda("cuStreamSynchronize", self.stream)

    def run(self, picture: Array) -> list[Array]:
        tensor = np.ascontiguousarray(picture.transpose(2, 0, 1), dtype=np.float32)
        source, result = c_void_p(tensor.ctypes.data), c_void_p(self.output.ctypes.data)
        self.upload(c_void_p(self.addresses[0]), source, tensor.nbytes)
        self.enqueue()
        size, output = c_size_t(self.output.nbytes), c_void_p(self.addresses[1])
        self.cuda("cuMemcpyDtoHAsync_v2", result, output, size, self.stream)
        self.synchronise()
        return [self.output[0]]


def serial_loop(engine: Engine, clip: Path, results: Path) -> float:
    """Reads, infers and writes one frame at a time. Returns frames per second."""
    detect, capture, frames = yolox(engine), cv2.VideoCapture(str(clip)), 0
    detect(np.zeros((1080, 1920, 3), np.uint8))
    start = time.perf_counter()
    with results.open("w") as lines:
        while (read := capture.read())[0]:
            found = [[one.label, one.score, *one.box] for one in detect(read[1])]
            print(json.dumps(found), file=lines)
            frames += 1
    return frames / (time.perf_counter() - start)


def call_times(engine: Engine) -> dict[str, float]:
    """For three asynchronous calls: the median ms until it returns, and until it is done."""
    size, pinned = 1920 * 1080 * 3, c_void_p()
    pageable, device = np.ones(size, np.uint8), engine.allocate(size)
    engine.cuda("cuMemHostAlloc", byref(pinned), c_size_t(size), 0)
    calls: dict[str, Callable[[], None]] = {
        "enqueue": engine.enqueue,
        "pageable copy": lambda: engine.upload(
            device, c_void_p(pageable.ctypes.data), size
        ),
        "pinned copy": lambda: engine.upload(device, pinned, size),
    }
    times = {}
    for name, call in calls.items():
        returned, done = [], []
        for _ in range(200):
            start = time.perf_counter()
            call()
            returned.append(time.perf_counter() - start)
            engine.synchronise()
            done.append(time.perf_counter() - start)
        times[f"{name} returns, ms"] = statistics.median(returned) * 1e3
        times[f"{name} is done, ms"] = statistics.median(done) * 1e3
    return times

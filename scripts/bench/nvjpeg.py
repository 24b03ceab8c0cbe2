"""The baseline for photos: nvJPEG alone, on the GPU's JPEG engines."""

import ctypes
import time
from ctypes import byref, c_char_p, c_size_t, c_uint64, c_void_p

BATCH = 100
HARDWARE, PLANAR_YUV = 3, 1
# Room for one plane of a 1080p photo.
PITCH, ROWS = 2048, 1088


class Image(ctypes.Structure):
    _fields_ = [("channels", c_uint64 * 4), ("pitches", c_size_t * 4)]


def check(status: int) -> None:
    if status:
        raise RuntimeError(f"CUDA or nvJPEG gave status {status}")


def rate(photos: list[bytes]) -> float:
    """Photos a second, in batches from memory, after one batch to warm up."""
    cuda, nvjpeg = ctypes.CDLL("libcuda.so.1"), ctypes.CDLL("libnvjpeg.so.13")
    context, stream, handle, state = (c_void_p() for _ in range(4))
    memory, plane = c_uint64(), PITCH * ROWS
    check(cuda.cuInit(0))
    check(cuda.cuDevicePrimaryCtxRetain(byref(context), 0))
    check(cuda.cuCtxSetCurrent(context))
    check(cuda.cuStreamCreate(byref(stream), 1))
    check(cuda.cuMemAlloc_v2(byref(memory), c_size_t(3 * BATCH * plane)))
    check(nvjpeg.nvjpegCreateEx(HARDWARE, None, None, 0, byref(handle)))
    check(nvjpeg.nvjpegJpegStateCreate(handle, byref(state)))
    images = (Image * BATCH)()
    for number in range(3 * BATCH):
        image, channel = images[number // 3], number % 3
        image.channels[channel] = memory.value + number * plane
        image.pitches[channel] = PITCH

    def decode(batch: list[bytes]) -> None:
        count = len(batch)
        files, lengths = (
            (c_char_p * count)(*batch),
            (c_size_t * count)(*map(len, batch)),
        )
        check(nvjpeg.nvjpegDecodeBatchedInitialize(handle, state, count, 1, PLANAR_YUV))
        check(nvjpeg.nvjpegDecodeBatched(handle, state, files, lengths, images, stream))
        check(cuda.cuStreamSynchronize(stream))

    decode(photos[:BATCH])
    start = time.perf_counter()
    for first in range(0, len(photos), BATCH):
        decode(photos[first : first + BATCH])
    return len(photos) / (time.perf_counter() - start)

#!/usr/bin/env python3
"""Compile the CUDA kernels to machine code for the Jetson Nano and Orin. Needs no GPU."""

import argparse
import ctypes
import sys
from pathlib import Path

KERNELS = Path(__file__).resolve().parent.parent / "src/backend/cuda/kernels.cu"
ARCHITECTURES = ["sm_53", "sm_87"]


def compile_for(nvrtc: ctypes.CDLL, architecture: str) -> int:
    """Return the size of the machine code, or exit with the compiler's errors or warnings."""
    program = ctypes.c_void_p()
    source, name = KERNELS.read_bytes(), KERNELS.name.encode()
    if nvrtc.nvrtcCreateProgram(ctypes.byref(program), source, name, 0, None, None):
        sys.exit("check-kernels: NVRTC did not take the source")
    # C++14 is the newest dialect in the Nano's CUDA 10.2.
    flags = [f"-arch={architecture}".encode(), b"-std=c++14", b"--fmad=false"]
    options = (ctypes.c_char_p * len(flags))(*flags)
    status = nvrtc.nvrtcCompileProgram(program, len(options), options)
    size = ctypes.c_size_t()
    nvrtc.nvrtcGetProgramLogSize(program, ctypes.byref(size))
    log = ctypes.create_string_buffer(size.value)
    nvrtc.nvrtcGetProgramLog(program, log)
    if (
        status
        or log.value.strip()
        or nvrtc.nvrtcGetCUBINSize(program, ctypes.byref(size))
    ):
        sys.exit(
            f"check-kernels: {architecture}: status {status}\n{log.value.decode()}"
        )
    return size.value


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", help="libnvrtc of CUDA 11.4 or a later 11 or 12")
    nvrtc = ctypes.CDLL(parser.parse_args().library)
    for architecture in ARCHITECTURES:
        print(
            f"{architecture}: {compile_for(nvrtc, architecture)} bytes of machine code"
        )


if __name__ == "__main__":
    main()

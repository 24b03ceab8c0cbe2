#!/usr/bin/env python3
"""Check that every CUDA driver function that the source names is in CUDA 10.2. Needs no GPU."""

import argparse
import re
import sys
from pathlib import Path

SOURCE = Path(__file__).resolve().parent.parent / "src"
CUDA_10_2 = 10020


def first_release(symbol: str, typedefs: str) -> int | None:
    """The header has a typedef for each form of a function; `name_v2` is the second form."""
    name, _, form = symbol.partition("_v")
    releases = sorted(map(int, re.findall(rf"\*PFN_{name}_v(\d+)\)", typedefs)))
    return dict(enumerate(releases, 1)).get(int(form or 1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "header", type=Path, help="cudaTypedefs.h of CUDA 11.3 or later"
    )
    header = parser.parse_args().header
    typedefs = header.read_text() + header.with_name("cudaEGLTypedefs.h").read_text()
    code = "".join(path.read_text() for path in SOURCE.rglob("*.rs"))
    symbols = sorted(set(re.findall(r"\bcu[A-Z][a-z]\w+", code)))
    releases = {symbol: first_release(symbol, typedefs) for symbol in symbols}
    late = [
        symbol for symbol, since in releases.items() if not since or since > CUDA_10_2
    ]
    if late or not symbols:
        sys.exit(f"of {len(symbols)} functions, CUDA 10.2 lacks {late}")
    print(f"CUDA 10.2 has all {len(symbols)} functions")


if __name__ == "__main__":
    main()

#!/usr/bin/env python3
"""Measures the tables of docs/performance.md, each figure beside its baseline.

  prepare CORPUS   makes the videos; needs ffmpeg and g++, but no GPU
  run CORPUS       measures, into figures.json; exits 1 if a run fails or misses its goal
  write            puts figures.json into the docs; needs matplotlib

The docs say what CORPUS holds, and what else `run` needs.
"""

import argparse
import json
import os
import sqlite3
import subprocess
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

from bench import cameras, groups, inputs, tables
from bench.rig import Rig

ROOT = Path(__file__).resolve().parent.parent
USUAL: list[Callable[[Rig], Iterator[tables.Row]]] = [
    groups.start,
    groups.recording,
    groups.files,
    groups.photos,
    groups.saving,
    cameras.cameras,
    groups.store,
    groups.features,
    groups.interfaces,
    groups.engine,
    groups.loop,
]
ON_REQUEST = [groups.search, groups.tensors, cameras.earlier_cameras]
GROUPS = {group.__name__: group for group in [*USUAL, *ON_REQUEST]}


def build_shim(shim: Path) -> None:
    """The TensorRT interface as a library, for the Python loop."""
    cuda, headers = (
        ROOT / "src/backend/cuda",
        os.environ.get("TENSORRT_INCLUDE_DIR", "."),
    )
    flags = ["-O2", "-shared", "-fPIC", f"-I{cuda / 'include'}", f"-I{headers}"]
    if not shim.exists():
        subprocess.run(["g++", *flags, cuda / "shim.cpp", "-o", shim], check=True)


def measure(rig: Rig, names: list[str], figures: dict[str, Any], store: Path) -> bool:
    """Saves each row as it comes, and says whether all went well."""
    faults = []
    for name in names:
        start, figures[name] = time.monotonic(), []
        try:
            for row in GROUPS[name](rig):
                figures[name].append(asdict(row))
                store.write_text(json.dumps(figures, indent=1))
                missed = [goal for goal, is_met in row.goals.items() if not is_met]
                missed += ["failed"] * (
                    "failed" in map(tables.shown, row.cells.values())
                )
                work = next(iter(row.cells.values()))
                faults += [f"{name}: {work}: {goal}" for goal in missed]
        except (
            OSError,
            ValueError,
            LookupError,
            sqlite3.Error,
            subprocess.SubprocessError,
        ):
            faults.append(f"{name}: {traceback.format_exc(-2)}")
        print(f"{name} ({time.monotonic() - start:.0f} s)")
        print(tables.table(figures[name]), flush=True)
    for fault in faults:
        print(f"MISSED {fault}")
    return not faults


def main() -> None:
    def path(text: str) -> Path:
        return Path(text).absolute()

    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("step", choices=["prepare", "run", "write"])
    add("corpus", type=path, nargs="?", default=".")
    add("--only", nargs="+", choices=GROUPS, default=[it.__name__ for it in USUAL])
    add("--binary", type=path, default="target/release/framepipe")
    add("--library", type=path, default="target/release/examples/from_config")
    add("--earlier", type=path, help="a binary to compare with")
    add("--mediamtx", type=path, default="target/mediamtx/bin/mediamtx")
    add("--work", type=path, default="target/benchmark")
    add("--figures", type=path, help="in place of figures.json in the work folder")
    add(
        "--trial",
        action="store_true",
        help="a few frames on the CPU, to try the script",
    )
    args = parser.parse_args()
    work = args.work / "trial" if args.trial else args.work
    store, clips = args.figures or work / "figures.json", work / "clips"
    figures = json.loads(store.read_text()) if store.exists() else {}
    if args.step == "prepare":
        inputs.prepare(args.corpus, clips, args.trial)
        build_shim(clips / "shim.so")
    elif args.step == "write":
        tables.write_tables(figures, ROOT / "docs/performance.md")
        tables.write_chart(figures, ROOT / "assets/speed.svg")
    else:
        played = inputs.Inputs(clips, work / "inputs", args.trial)
        programs = args.binary, args.library, args.earlier, args.mediamtx
        with tempfile.TemporaryDirectory(dir=work) as runs:
            rig = Rig(*programs, args.corpus, Path(runs), played)
            sys.exit(not measure(rig, args.only, figures, store))


if __name__ == "__main__":
    main()

"""Counts a folder of one camera's recordings on a Ray cluster, with an actor for each GPU.

    python examples/ray_archive.py recordings/ configs/survey.toml stores/
    framepipe report stores/*.db --every 15m

Every machine needs the recordings, the config and its model at the same paths. The recordings'
names must sort in order of time. A worker that dies, or the whole job, goes on where it stopped.
"""

from __future__ import annotations

import argparse
import os
import shutil
from pathlib import Path
from typing import Any

import framepipe
import ray

VIDEOS = {".mp4", ".mov", ".mkv", ".avi", ".ts", ".mts", ".dav", ".h264", ".h265"}


class Worker:
    def count(
        self, cwd: Path, folder: Path, files: list[Path], config: Path, store: Path
    ) -> bytes:
        """Counts into a store on this machine's disk, and returns that."""
        os.chdir(cwd)
        share = store.with_suffix(".links")
        shutil.rmtree(share, ignore_errors=True)
        for file in files:
            link = share / file.relative_to(folder)
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(file)
        source = {"uri": share, "name": folder.name}
        for _ in framepipe.run(source, config=config, store=store, resume=True):
            pass
        return store.read_bytes()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("recordings", "config", "stores"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--workers", type=int, help="by default, one for each GPU")
    args = parser.parse_args()
    folder = args.recordings.resolve()
    files = sorted(it for it in folder.rglob("[!.]*") if it.suffix.lower() in VIDEOS)
    if not files:
        parser.error(f"{folder} holds no recordings")

    ray.init(include_dashboard=False)
    gpus = int(ray.cluster_resources().get("GPU", 0))
    workers = min(args.workers or gpus or 1, len(files))
    gpu_share = 1 / -(-workers // gpus) if gpus else 0
    remote = ray.remote(num_gpus=gpu_share, max_restarts=3, max_task_retries=3)
    actor: Any = remote(Worker)
    actors, jobs = [actor.remote() for _ in range(workers)], {}
    for number, worker in enumerate(actors):
        start, end = (len(files) * it // workers for it in (number, number + 1))
        # With the file before its own, a share misses no crossing at the cut.
        share = files[max(start - 1, 0) : end]
        store = args.stores / f"part{number + 1}.db"
        jobs[store] = worker.count.remote(Path.cwd(), folder, share, args.config, store)
    args.stores.mkdir(parents=True, exist_ok=True)
    for store, job in jobs.items():
        store.write_bytes(ray.get(job))


if __name__ == "__main__":
    main()

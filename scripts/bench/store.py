"""What the store costs a run."""

import sqlite3
from contextlib import closing
from statistics import median

from .rig import Rig

FILES = 16
ROUNDS = 2
# Ten lines, so that there is much to store.
LINES = " ".join(f"--line 0.{x}5,0,0.{x}5,1" for x in range(10))


def store(rig: Rig) -> dict[str, float]:
    """Files with tracking and lines, without and with a store, in turn."""
    sources, path = [rig.clip("1080p")] * FILES, rig.work / "counts.db"
    flags = f"{LINES} --start-time 2026-03-02T08:00:00Z"
    plain, stored = [], []
    for _ in range(ROUNDS):
        path.unlink(missing_ok=True)
        plain.append(rig.run(sources, 16, flags))
        stored.append(rig.run(sources, 16, f"{flags} --store {path}"))
    with closing(sqlite3.connect(path)) as connection:
        (events,) = connection.execute("SELECT count(*) FROM events").fetchone()
    counted = sum(
        count["in"] + count["out"]
        for source in stored[-1].summary["sources"]
        for count in source["counts"].values()
    )
    if not 0 < events == counted:
        raise RuntimeError(f"the store has {events} of {counted} events")
    without, with_store = (median(run.fps for run in runs) for runs in (plain, stored))
    return {
        "without a store": without,
        "with a store": with_store,
        "share": with_store / without,
        "events stored": events,
    }

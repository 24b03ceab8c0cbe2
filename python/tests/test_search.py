"""Finding objects in a store. The Rust tests cover the model."""

from __future__ import annotations

import sqlite3
import struct
from contextlib import closing
from pathlib import Path

import framepipe
import pytest
from support import SPOTTER


def test_an_object_finds_its_like_on_other_cameras(
    caplog: pytest.LogCaptureFixture,
) -> None:
    sources = [{"name": name, "uri": "walk.mp4"} for name in "abc"]
    keys = {"store": "a.db", "thumbnails": True, "start_time": "2026-03-02T08:00:00Z"}
    list(framepipe.run(sources, **keys, **SPOTTER))
    with pytest.raises(framepipe.UsageError, match="has no vectors"):
        framepipe.search("a.db", "a square")

    with closing(sqlite3.connect("a.db")) as store, store:
        store.execute("INSERT INTO embedders VALUES ('search', 'made up', '0')")
        views = "SELECT id, number FROM views JOIN objects ON number = object ORDER BY source"
        rows = store.execute(views).fetchall()
        for (view, _), vector in zip(rows, [(100, 0), (0, 100), (96, 28)]):
            blob = struct.pack("<fbb", 0.01, *vector)
            store.execute("INSERT INTO vectors VALUES (?, ?)", (view, blob))
    example = rows[0][1]
    hits = framepipe.search(Path("a.db"), like=example, sheet="hits.jpg")
    assert [(it["source"], it["score"]) for it in hits] == [("c", 0.96), ("b", 0)]
    assert Path("hits.jpg").read_bytes().startswith(b"\xff\xd8")
    (hit,) = framepipe.search(["a.db"], like=example, source="b", classes="person")
    assert hit["rank"] == 1 and "nothing matches well" in caplog.text

    with pytest.raises(framepipe.UsageError, match="empty"):
        framepipe.search("a.db", " ")
    with pytest.raises(framepipe.UsageError, match="not both"):
        framepipe.search("a.db", "a square", like=example)
    with pytest.raises(framepipe.Error, match="cannot read the photo"):
        framepipe.search("a.db", like="walk.mp4")

"""Questions to a store."""

from __future__ import annotations

import datetime
from pathlib import Path
from typing import Any

import framepipe
import pytest
from support import LINE, SPOTTER


def test_a_store_answers_questions_that_were_not_asked_before() -> None:
    start = "2026-03-02T08:00:00Z"
    list(framepipe.run("walk.mp4", store="a.db", start_time=start, **SPOTTER))
    asked: dict[str, Any] = {"line": [LINE], "every": "all", "timezone": "UTC"}
    rows = framepipe.report("a.db", by="class", html="a.html", **asked)
    assert [(it["direction"], it["class"], it["count"]) for it in rows] == [
        ("in", "person", 1),
        ("out", "person", 0),
    ]
    assert "<h3>Counts</h3>" in Path("a.html").read_text()
    (one,) = framepipe.report([Path("a.db")], table="objects", **asked)
    assert (one["class"], one["rules"]) == ("person", "middle in")
    assert framepipe.report("a.db", from_=datetime.date(2026, 3, 3), **asked) == []


def test_a_span_or_an_object_is_cut_out() -> None:
    start = datetime.datetime(2026, 3, 2, 8, tzinfo=datetime.timezone.utc)
    keys = {"store": "a.db", "start_time": start.isoformat()}
    whole = list(framepipe.run("walk.mp4", **keys, **SPOTTER))
    end = start + datetime.timedelta(milliseconds=500)
    framepipe.clip("a.db", "span.mp4", from_=start, to=end)
    cut = list(framepipe.run("span.mp4", **SPOTTER))
    assert len(cut) == sum(it.pts_ms - whole[0].pts_ms < 499.5 for it in whole)
    (one,) = framepipe.report("a.db", "objects")
    framepipe.clip(Path("a.db"), Path("one.mp4"), object=one["object"])
    assert len(list(framepipe.run("one.mp4", **SPOTTER))) == len(whole)
    with pytest.raises(framepipe.UsageError, match="no object 99"):
        framepipe.clip("a.db", "none.mp4", object=99)


def test_a_wrong_question_is_refused() -> None:
    with pytest.raises(framepipe.UsageError, match="table: `turns` is not"):
        framepipe.report("a.db", "turns")
    with pytest.raises(framepipe.Error, match="missing.db"):
        framepipe.report("missing.db")
    with pytest.raises(TypeError, match="'lines'"):
        framepipe.report("a.db", lines=[LINE])

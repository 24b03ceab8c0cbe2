"""Questions to a store."""

from __future__ import annotations

import datetime
import json
import os
from typing import Any, Iterable

from . import _native
from ._config import Path, config_of
from ._errors import UsageError
from ._waiting import load

RULES = ("line", "zone", "ground", "ignore", "merge")


def report(
    store: Path | Iterable[Path],
    table: str = "counts",
    *,
    every: str = "1h",
    by: str | Iterable[str] = (),
    from_: str | datetime.date | None = None,
    to: str | datetime.date | None = None,
    timezone: str | None = None,
    source: str | Iterable[str] = (),
    against: Path | None = None,
    config: Path | None = None,
    csv: Path | None = None,
    heatmap: Path | None = None,
    paths: Path | None = None,
    html: Path | None = None,
    **rules: Any,
) -> list[dict[str, Any]]:
    """A table of one store or several, as rows that `pandas.DataFrame` takes.

    The arguments are the flags of `framepipe report`. `line`, `zone`, `ground`, `ignore` and
    `merge` are written as for `run`, and like `config` are applied to the stored paths.
    """
    start = rules.pop("from", from_)
    for key in rules.keys() - RULES:
        raise TypeError(f"report() got an unexpected keyword argument '{key}'")
    question = {
        "stores": [store] if isinstance(store, (str, os.PathLike)) else list(store),
        "table": table,
        "every": every,
        "by": by.split(",") if isinstance(by, str) else list(by),
        "from": _time(start),
        "to": _time(to),
        "timezone": timezone,
        "source": [source] if isinstance(source, str) else list(source),
        "against": against,
        "csv": csv,
        "heatmap": heatmap,
        "paths": paths,
        "html": html,
    }
    has_rules = any(it is not None for it in [config, *rules.values()])
    columns, rows = load(
        lambda: _native.report(
            question, config_of(rules, config) if has_rules else None
        )
    )
    return [dict(zip(columns, json.loads(row))) for row in rows]


def search(
    store: Path | Iterable[Path],
    words: str = "",
    *,
    like: int | Path | None = None,
    top: int = 10,
    from_: str | datetime.date | None = None,
    to: str | datetime.date | None = None,
    timezone: str | None = None,
    source: str | Iterable[str] = (),
    classes: str | Iterable[str] = (),
    search_model: Path | None = None,
    sheet: Path | None = None,
) -> list[dict[str, Any]]:
    """The objects that fit `words`, or look `like` an object's number or a photo, best first.

    The arguments are the flags of `framepipe search`, and the rows its lines of JSON, which
    `pandas.DataFrame` takes. That nothing matches well is a warning in the log.
    """
    if words and like is not None:
        raise UsageError("search by words or by example, and not both")
    question = {
        "stores": [store] if isinstance(store, (str, os.PathLike)) else list(store),
        "words": words,
        "like": like,
        "top": top,
        "from": _time(from_),
        "to": _time(to),
        "timezone": timezone,
        "source": [source] if isinstance(source, str) else list(source),
        "classes": classes.split(",") if isinstance(classes, str) else list(classes),
        "search_model": search_model,
        "sheet": sheet,
    }
    hits: list[dict[str, Any]] = json.loads(load(lambda: _native.search(question)))
    return hits


def clip(
    store: Path,
    output: Path,
    *,
    object: int | None = None,
    source: str | None = None,
    from_: str | datetime.date | None = None,
    to: str | datetime.date | None = None,
    timezone: str | None = None,
    unblurred: bool = False,
) -> None:
    """Writes an MP4 of an `object`, by its number, or of a span of time.

    The arguments are the flags of `framepipe clip`.
    """
    question = {
        "store": store,
        "output": output,
        "object": object,
        "source": source,
        "from": _time(from_),
        "to": _time(to),
        "timezone": timezone,
        "unblurred": unblurred,
    }
    load(lambda: _native.clip(question))


def _time(time: str | datetime.date | None) -> str | None:
    return time.isoformat() if isinstance(time, datetime.date) else time

"""From keyword arguments to a config."""

from __future__ import annotations

import datetime
import json
import math
import os
from typing import Any, Iterator, Mapping, Union

import numpy as np

from . import _native
from ._errors import UsageError

Path = Union[str, "os.PathLike[str]"]


def config_of(
    keys: dict[str, Any], file: Path | None, live: bool | None = None
) -> _native.Config:
    """The library reads the keys. Only `then` and a `line` of four numbers are the flags' own."""
    then = _plain("then", keys.pop("then", None) or [])
    plain = {key: _plain(key, it) for key, it in keys.items() if it is not None}
    lines = plain.get("line")
    if isinstance(lines, list):
        plain["line"] = list(_named([lines] if _is_corners(lines) else lines))
    chain = then if isinstance(then, list) else [then]
    return _native.Config(json.dumps(plain), file, chain, live)


def _is_corners(line: Any) -> bool:
    is_four = isinstance(line, list) and len(line) == 4
    return is_four and all(isinstance(it, (int, float)) for it in line)


def _named(lines: list[Any]) -> Iterator[Any]:
    for number, it in enumerate(lines, 1):
        is_bare = _is_corners(it)
        yield {"name": f"line{number}", "from": it[:2], "to": it[2:]} if is_bare else it


def _plain(key: str, value: Any) -> Any:
    """`value` in the types that a TOML file has."""
    if isinstance(value, (np.ndarray, np.generic)):
        value = value.tolist()
    if isinstance(value, float) and not math.isfinite(value):
        raise UsageError(f"{key}: expected a finite number, not {value}")
    if isinstance(value, os.PathLike):
        value = os.fsdecode(value)
    if isinstance(value, str) and value.encode(errors="replace").decode() != value:
        raise UsageError(f"{key}: it is not valid UTF-8")
    if isinstance(value, (str, int, float)):
        return value
    if isinstance(value, datetime.datetime):
        return value.isoformat()
    if isinstance(value, Mapping):
        return {name: _plain(key, it) for name, it in value.items() if it is not None}
    if isinstance(value, (list, tuple, set, frozenset, range)):
        return [_plain(key, item) for item in value]
    raise TypeError(
        f"{key}: expected text, a path, a number, a list or a dict, "
        f"not {type(value).__name__}"
    )

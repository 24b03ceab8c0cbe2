"""Sources, settings and errors."""

from __future__ import annotations

import logging
import queue
from datetime import datetime, timedelta, timezone
from pathlib import Path
from typing import Any, Iterator

import framepipe
import numpy as np
import pytest
from support import FRAMES, LINE, command, lines_in, moving_square, spot, steady


def test_results_are_the_commands() -> None:
    flags = "-m spotter.onnx --backend cpu --line 0.5,1,0.5,0 --jsonl -"
    expected = lines_in(command(f"run walk.mp4 {flags}").stdout)
    run = spot(Path("walk.mp4"), line=(0.5, 1, 0.5, 0))
    results = list(run)
    assert steady(result.to_dict() for result in results) == expected
    assert len(results) == FRAMES
    assert [event["direction"] for it in results for event in it.events] == ["in"]
    assert results[-1].counts["line1"]["in"] == 1
    assert run.summary and run.summary["complete"]


def test_keywords_win_over_a_config_and_its_tables() -> None:
    Path("a.toml").write_text(
        'backend = "cpu"\r\nmax_frames = 3\r\n[[source]]\r\nuri = "walk.mp4"\r\n'
        'name = "door"\r\n[[model]]\r\npath = "spotter.onnx"\r\nconf = 0.95\r\n'
    )

    def found(**keys: Any) -> list[tuple[str, int]]:
        return [(it.source, len(it)) for it in framepipe.run(config="a.toml", **keys)]

    assert found() == [("door", 0)] * 3
    assert found(conf=np.float32(0.5), max_frames=2, roi=None) == [("door", 1)] * 2
    assert found(source=moving_square()) == [("frames", 0)] * 3


def test_a_chain_is_tables_or_then() -> None:
    tables = ["spotter.onnx", {"path": Path("colour.onnx"), "on": "spotter"}]
    for keys in ({"model": tables}, {"then": "colour.onnx"}):
        result = next(spot(max_frames=1, **keys))
        assert [it["colour"]["label"] for it in result.attributes] == ["red"]


@pytest.mark.parametrize(
    ("keys", "kind", "words"),
    [
        ({"cnf": 0.5}, framepipe.UsageError, "^unknown field `cnf`.*conf"),
        ({"conf": 2}, ValueError, "^conf must be from 0 to 1"),
        ({"conf": "high"}, framepipe.UsageError, "^conf: .*a number"),
        ({"conf": float("nan")}, framepipe.UsageError, "^conf: .*finite"),
        ({"conf": print}, TypeError, "^conf: .*builtin_function"),
        ({"line": {**LINE, "too": 1}}, framepipe.UsageError, "`too`"),
        ({"source": 1.5}, TypeError, "^source: .*float"),
        ({"source": ["walk.mp4", None]}, TypeError, "^source: .*NoneType"),
        ({"source": Path("\udcff")}, framepipe.UsageError, "^source: .*UTF-8"),
        ({"source": []}, framepipe.UsageError, "^no source"),
        ({"source": {"uri": iter([]), "tile": 9}}, framepipe.UsageError, "not tile"),
        ({"config": "absent.toml"}, framepipe.UsageError, "absent.toml"),
    ],
)
def test_a_bad_setting_is_refused_by_name(keys: Any, kind: Any, words: str) -> None:
    with pytest.raises(kind, match=words):
        spot(**keys)


def test_text_stays_text() -> None:
    name = "a\"\nconf = 7 # ''' \\ é"
    results = spot(max_frames=1, line={**LINE, "name": name.replace("\n", " ")})
    assert list(next(results).counts) == [name.replace("\n", " ")]
    with pytest.raises(framepipe.Error, match="no such file"):
        spot(model=name)


def test_errors_have_the_commands_words() -> None:
    said = command("run absent.mp4 -m spotter.onnx -q")
    with pytest.raises(framepipe.Error) as raised:
        spot("absent.mp4")
    assert (said.returncode, said.stderr) == (1, f"error: {raised.value}\n")


def test_a_failed_source_is_raised_after_the_others_results() -> None:
    Path("broken.mp4").write_bytes(b"no video" * 99)
    sources = []
    with pytest.raises(framepipe.Error, match="broken.mp4"):
        for result in spot(["walk.mp4", "broken.mp4"]):
            sources.append(result.source)
    assert sources == ["walk"] * FRAMES


def test_logs_go_to_logging(caplog: Any, capfd: Any) -> None:
    list(spot(max_frames=1, save_size=100))
    warning = ("framepipe", logging.WARNING, "save_size has no effect without save")
    assert warning in caplog.record_tuples
    assert capfd.readouterr() == ("", "")


def test_arrays_are_tracked_and_counted_even_from_one_buffer() -> None:
    def frames() -> Iterator[Any]:
        buffer = moving_square()[0]
        for frame in moving_square():
            buffer[:] = frame
            yield buffer

    results = list(spot(frames(), fps=10, line=LINE, images=True))
    assert [it.pts_ms for it in results] == pytest.approx(np.arange(FRAMES) * 100)
    assert np.array_equal([it.image for it in results], moving_square())
    assert results[5].boxes.tolist() == [[10, 24, 26, 40]]
    assert results[-1].counts["middle"]["in"] == 1


def test_arrays_have_clock_times_and_may_be_skipped() -> None:
    start = datetime(2026, 3, 2, 8, tzinfo=timezone(timedelta(hours=1)))
    run = spot(moving_square()[:4], fps=10, detect_fps=5, start_time=start, images=True)
    assert [(it.frame, it.time) for it in run] == [
        (0, "2026-03-02T07:00:00.000Z"),
        (2, "2026-03-02T07:00:00.200Z"),
    ]


def test_arrays_stand_beside_other_sources() -> None:
    frames = moving_square()
    sources = [
        "walk.mp4",
        np.stack(frames[:3]),
        {"uri": frames[0], "name": "still"},
        frames[0],
    ]
    names = [result.source for result in spot(sources)]
    assert [names.count(it) for it in ("walk", "frames", "still", "frames3")] == [
        FRAMES,
        3,
        1,
        1,
    ]


def test_the_next_array_may_depend_on_the_last_result() -> None:
    frames, waiting = moving_square(), queue.Queue()
    waiting.put(frames[0])

    def given() -> Iterator[Any]:
        while (frame := waiting.get()) is not None:
            yield frame

    for result in spot(given()):
        waiting.put(frames[result.frame + 1] if result.frame < 3 else None)
    assert result.frame == 3


def test_an_iterables_exception_comes_after_its_frames() -> None:
    def frames() -> Iterator[Any]:
        yield from moving_square()[:3]
        raise KeyError("the camera's own")

    run = spot(frames())
    assert [next(run).frame for _ in range(3)] == [0, 1, 2]
    with pytest.raises(KeyError, match="the camera's own"):
        next(run)
    assert run.summary and not run.summary["complete"]
    with pytest.raises(TypeError, match="not float64"):
        list(spot([np.zeros((8, 8, 3))]))


def test_the_package_has_the_commands_version() -> None:
    assert command("--version").stdout == f"framepipe {framepipe.__version__}\n"

"""Start, ask, wait; and the arrays that are taken."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from typing import Any, Iterator

import framepipe
import numpy as np
import pytest
from support import SPOTTER, moving_square, wait_until


@pytest.fixture
def model() -> Iterator[framepipe.Inferencer]:
    with framepipe.Inferencer(**SPOTTER, images=True) as model:
        yield model


def test_each_job_has_its_own_result_in_any_order(model: framepipe.Inferencer) -> None:
    frames = moving_square() * 3
    jobs = [model.start(frame) for frame in frames]
    for frame in frames:
        frame[:] = 0
    wait_until(jobs[-1].done)
    for number, job in reversed(list(enumerate(jobs))):
        result = job.wait(timeout=0)
        assert result and (result.frame, result.boxes[0, 0]) == (
            number,
            number % 40 * 2,
        )
    assert jobs[0].wait().to_dict() == jobs[0].wait().to_dict()


def test_threads_may_share_it(model: framepipe.Inferencer) -> None:
    with ThreadPoolExecutor(4) as pool:
        lefts = [result.boxes[0, 0] for result in pool.map(model, moving_square())]
    assert lefts == list(range(0, 80, 2))


def test_closing_finishes_jobs_and_an_exception_cancels_them() -> None:
    large = np.zeros((1000, 1000, 3), np.uint8)
    with framepipe.Inferencer(**SPOTTER) as model:
        jobs = [model.start(large) for _ in range(9)]
    assert [job.wait().frame for job in jobs] == list(range(9))
    with pytest.raises(framepipe.UsageError, match="closed"):
        model.start(large)

    with pytest.raises(KeyError), framepipe.Inferencer(**SPOTTER) as model:
        # Starting is quicker than inferring, so sooner or later one is not done.
        while model.start(large).wait(timeout=0) is not None:
            pass
        jobs = [model.start(large) for _ in range(9)]
        raise KeyError
    assert all(job.done() for job in jobs)


def test_any_layout_gives_the_same_picture(model: framepipe.Inferencer) -> None:
    rng = np.random.default_rng(1)
    for _ in range(40):
        block = rng.integers(0, 256, (*rng.integers(1, 20, 2), 4), np.uint8)
        block = np.asfortranarray(block) if rng.integers(2) else block
        down, across, deep = (
            rng.choice([-2, -1, 1, 2]),
            rng.choice([-1, 1, 3]),
            rng.choice([-1, 1]),
        )
        array = block[::down, ::across, : rng.choice([1, 3, 4])][..., ::deep]
        expected = np.broadcast_to(array[..., :3], (*array.shape[:2], 3))
        assert np.array_equal(model(array).image, expected)
    assert np.array_equal(model(array[..., 0]).image[..., 2], array[..., 0])


def test_bgr_arrays_are_turned_round() -> None:
    frame = moving_square()[20]
    with framepipe.Inferencer("colour.onnx", backend="cpu", bgr=True) as model:
        assert model(frame).top[0]["label"] == "blue"
        assert model(frame[..., ::-1]).top[0]["label"] == "red"


@pytest.mark.parametrize(
    ("array", "kind", "words"),
    [
        (None, TypeError, "not NoneType"),
        (np.zeros((4, 4, 3), np.float32), TypeError, "not float32"),
        (np.zeros((3, 9, 9), np.uint8), ValueError, r"not \(3, 9, 9\)"),
        (np.zeros((0, 9, 3), np.uint8), ValueError, r"not \(0, 9, 3\)"),
        (np.zeros((1, 9000, 3), np.uint8), framepipe.Error, "the limit is 8192"),
    ],
)
def test_a_wrong_array_is_refused_by_name(
    model: framepipe.Inferencer, array: Any, kind: Any, words: str
) -> None:
    with pytest.raises(kind, match=words):
        model.start(array)
    assert len(model(moving_square()[0])) == 1

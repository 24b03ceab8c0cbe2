"""Generated models and clips, in a scratch folder that is each test's working folder."""

from __future__ import annotations

from pathlib import Path

import pytest
from models import write_models
from support import ffmpeg, moving_square


@pytest.fixture(scope="session")
def made(tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder = tmp_path_factory.mktemp("made")
    write_models(folder)
    ffmpeg(moving_square(), folder / "walk.mp4")
    return folder


@pytest.fixture(autouse=True)
def scratch(made: Path, tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    for file in made.iterdir():
        (tmp_path / file.name).symlink_to(file)
    monkeypatch.chdir(tmp_path)

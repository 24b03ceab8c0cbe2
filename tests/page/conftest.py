"""A scratch folder with a model and a video, programs that end with their test, and tabs."""

import os
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import pytest
from harness import PATIENCE, Program, Start, Tab, sh
from models import write_models
from playwright.sync_api import Browser, Route, expect, sync_playwright

SCREENS = {"desktop": (1280, 800), "phone": (390, 800)}
# No name resolves, so the browser talks to our servers alone.
FLAGS = ["--disable-gpu", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]


@pytest.fixture(scope="session")
def made(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """In two seconds, a white square goes from the left to the right and back."""
    folder = tmp_path_factory.mktemp("made")
    write_models(folder)
    sh(
        f"cd {folder}; ffmpeg -v error -f lavfi -i color=0x303030:s=160x96:r=15:d=2 "
        "-f lavfi -i color=white:s=40x40:r=15 -filter_complex "
        "'overlay=60-50*cos(PI*t):40:shortest=1' -pix_fmt yuv420p walk.mp4; "
        "mkdir frames; ffmpeg -v error -i walk.mp4 frames/%02d.jpg"
    )
    return folder


@pytest.fixture(autouse=True)
def scratch(made: Path, tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    shutil.copytree(made, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def start() -> Iterator[Start]:
    programs: list[Program] = []

    def start(arguments: str, config: str | None = None, **keys: Any) -> Program:
        if config is not None:
            Path("c.toml").write_text(config)
            arguments += " -c c.toml"
        programs.append(Program(arguments, **keys))
        return programs[-1]

    yield start
    for program in programs:
        program.process.kill()
        program.process.wait()


@pytest.fixture(scope="session")
def browser() -> Iterator[Browser]:
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    assert path, "chromium is not on PATH; run scripts/setup --tests"
    expect.set_options(timeout=PATIENCE * 1000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=FLAGS)


def from_disk(route: Route) -> None:
    route.fulfill(path=os.environ["FRAMEPIPE_PAGE"] + urlsplit(route.request.url).path)


@pytest.fixture
def new_tab(browser: Browser) -> Iterator[Callable[[str], Tab]]:
    """A script's error, or anything that the page's own policy blocks, fails the test."""
    tabs: list[Tab] = []
    complaints: list[str] = []

    def new_tab(screen: str) -> Tab:
        width, height = SCREENS[screen]
        page = browser.new_page(
            viewport={"width": width, "height": height},
            has_touch=screen == "phone",
            locale="en-GB",
            timezone_id="America/New_York",
        )
        page.set_default_timeout(PATIENCE * 1000)
        page.on("pageerror", lambda error: complaints.append(str(error.stack)))
        page.on(
            "console",
            lambda it: complaints.extend([it.text] * ("Security Policy" in it.text)),
        )
        if "FRAMEPIPE_PAGE" in os.environ:
            page.route("**/*.{js,css}", from_disk)
        tabs.append(Tab(page))
        return tabs[-1]

    yield new_tab
    for tab in tabs:
        tab.page.close()
    assert complaints == []


@pytest.fixture(params=SCREENS)
def tab(request: pytest.FixtureRequest, new_tab: Callable[[str], Tab]) -> Tab:
    """For a job, which is done at each width."""
    return new_tab(request.param)


@pytest.fixture
def desktop(new_tab: Callable[[str], Tab]) -> Tab:
    return new_tab("desktop")

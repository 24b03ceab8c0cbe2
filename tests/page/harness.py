"""The program, a camera, and a browser's tab."""

import json
import os
import re
import signal
import subprocess
import threading
import time
import tomllib
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from playwright.sync_api import Locator, Page, expect

# Long enough for a busy machine; only a fault reaches it.
PATIENCE = float(os.environ.get("FRAMEPIPE_PATIENCE", "90"))
TOKEN = "t0ken"
RUN = "run --backend cpu -m spotter.onnx"
LOOP = "realtime = true\nloop = true\n"
DOOR = "[[source]]\nname = 'door'\nuri = 'walk.mp4'\n"
GATE = "[[line]]\nname = 'gate'\nsource = 'door'\nfrom = [0.5, 0.1]\nto = [0.5, 1]\n"
LOBBY = (
    "[[zone]]\nname = 'lobby'\npoints = [[0, 0.3], [0.35, 0.3], [0.35, 1], [0, 1]]\n"
)
# Would be markup in a page, and would break out of a TOML string.
HOSTILE = r'<img src=x onerror=window.hacked=1>"\}&amp'


def wait_for(find: Callable[[], Any]) -> Any:
    end = time.monotonic() + PATIENCE
    while not (found := find()):
        assert time.monotonic() < end, "waited in vain"
        time.sleep(0.05)
    return found


def sh(command: str) -> None:
    subprocess.run(command, shell=True, check=True)


def framepipe(arguments: str) -> str:
    command = [os.environ["FRAMEPIPE"], *arguments.split()]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


def config() -> dict[str, Any]:
    return tomllib.loads(Path("c.toml").read_text())


class Program:
    """One that serves the page on loopback."""

    def __init__(self, arguments: str, token: str = TOKEN, port: int = 0) -> None:
        self.token, log = token, Path(f"{time.monotonic_ns()}.log")
        command = [os.environ["FRAMEPIPE"], *arguments.split(), "--serve", str(port)]
        variables = {**os.environ, "FRAMEPIPE_TOKEN": token, "TZ": "UTC"}
        variables["TMPDIR"] = os.getcwd()
        with log.open("w") as stderr:
            self.process = subprocess.Popen(command, stderr=stderr, env=variables)

        def address() -> re.Match[str] | None:
            assert self.process.poll() is None, log.read_text()
            return re.search(r"page: (http://127.0.0.1:(\d+)/)", log.read_text())

        found = wait_for(address)
        self.url, self.port = found[1], int(found[2])

    def send(self, method: str, path: str, body: Any = None) -> tuple[int, str]:
        data = None if body is None else json.dumps(body).encode()
        headers = {"Authorization": f"Bearer {self.token}"}
        try:
            with urlopen(Request(self.url + path, data, headers, method=method)) as it:
                return it.status, it.read().decode(errors="replace")
        except HTTPError as refusal:
            return refusal.code, refusal.read().decode()

    def json(self, path: str) -> Any:
        return json.loads(self.send("GET", path)[1])

    def stop(self) -> None:
        self.process.send_signal(signal.SIGINT)
        assert self.process.wait(PATIENCE) == 0


Start = Callable[..., Program]


class Camera(ThreadingHTTPServer):
    """Sends the walk as Motion JPEG. While it is frozen, it keeps its connections and sends nothing."""

    def __init__(self, gap: float = 1 / 15) -> None:
        frames = [path.read_bytes() for path in sorted(Path("frames").iterdir())]
        self.is_frozen, camera = False, self

        class Stream(BaseHTTPRequestHandler):
            def do_GET(self) -> None:
                if self.path != "/video":
                    return self.send_error(404)
                self.send_response(200)
                self.send_header("Content-Type", "multipart/x-mixed-replace;boundary=b")
                self.end_headers()
                head = b"--b\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n"
                while camera.fileno() >= 0:
                    for jpeg in frames:
                        if not camera.is_frozen:
                            self.wfile.write(head % len(jpeg) + jpeg + b"\r\n")
                        time.sleep(gap)

        super().__init__(("127.0.0.1", 0), Stream)
        self.url = f"http://127.0.0.1:{self.server_port}/video"
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()

    def handle_error(self, *_: object, **__: object) -> None:
        """A viewer has left."""


class Tab:
    def __init__(self, page: Page) -> None:
        self.page, self.find = page, page.locator
        self.width: int = page.evaluate("innerWidth")

    def open(self, program: Program, view: str = "") -> None:
        self.page.goto("about:blank")
        self.page.goto(f"{program.url}?token={program.token}#/{view}")

    def control(self, name: str) -> Locator:
        """The button or link of that name that is uppermost."""
        root = self.find("dialog[open], body:not(:has(dialog[open]))")
        button = root.get_by_role("button", name=name, exact=True)
        return button.or_(root.get_by_role("link", name=name, exact=True)).first

    def press(self, *names: str) -> None:
        for name in names:
            self.control(name).click()

    def field(self, label: str) -> Locator:
        return self.page.get_by_label(label, exact=True)

    def choose(self, label: str, text: str) -> None:
        self.field(label).select_option(label=text)

    def save(self) -> None:
        self.press("Save")
        expect(self.find("dialog")).to_have_count(0)

    def on_sheet(self, x: float, y: float) -> tuple[float, float]:
        self.find(".sheet").scroll_into_view_if_needed()
        box = self.find(".sheet").bounding_box()
        assert box
        return box["x"] + x * box["width"], box["y"] + y * box["height"]

    def draw(self, *points: tuple[float, float]) -> None:
        for point in points:
            self.page.mouse.click(*self.on_sheet(*point))

    def drag(self, start: tuple[float, float], end: tuple[float, float]) -> None:
        self.page.mouse.move(*self.on_sheet(*start))
        self.page.mouse.down()
        self.page.mouse.move(*self.on_sheet(*end), steps=3)
        self.page.mouse.up()

    def shows_picture(self, selector: str) -> None:
        expect(self.find(f"{selector} img").first).not_to_have_js_property(
            "naturalWidth", 0
        )

    def plays(self) -> None:
        expect(self.find("video")).not_to_have_js_property("currentTime", 0)
        expect(self.find("video")).to_have_js_property("videoWidth", 160)

    def download(self, button: str) -> Path:
        with self.page.expect_download() as download:
            self.press(button)
        download.value.save_as(download.value.suggested_filename)
        return Path(download.value.suggested_filename)

    def look(self, name: str) -> None:
        """Checks that the view fits the screen's width, and that a finger can use it."""
        wide = "[...document.querySelectorAll('html, dialog')].some((e) => e.scrollWidth > e.clientWidth)"
        small = """[...document.querySelectorAll('button:not(.between), .button, select, .tabs a')]
            .filter((e) => e.offsetWidth && Math.min(e.offsetWidth, e.offsetHeight) < 44).map((e) => e.outerHTML)"""
        if folder := os.environ.get("FRAMEPIPE_SCREENSHOTS"):
            self.page.screenshot(path=Path(folder, f"{name}-{self.width}.png"))
        assert not self.page.evaluate(wide)
        assert self.width > 700 or self.page.evaluate(small) == []

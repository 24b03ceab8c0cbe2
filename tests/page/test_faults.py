"""What the page says when something is wrong, and that it says nothing when nothing is."""

import contextlib
import os
import re
import signal

from harness import DOOR, LOOP, RUN, Camera, Start, Tab, sh, wait_for
from playwright.sync_api import expect

OLD = ".picture[data-old]"


def is_live(tab: Tab) -> None:
    expect(tab.find("body")).to_have_attribute("data-health", "ok")
    tab.shows_picture(".tile")
    expect(tab.find(f"{OLD}, #warning")).to_have_count(0)


def is_offline(tab: Tab) -> None:
    expect(tab.find("#warning")).to_contain_text("Offline")
    expect(tab.find(".state")).to_have_text("offline")
    expect(tab.find(OLD)).to_have_count(1)


def test_a_frozen_stopped_or_restarted_program_never_looks_live(
    desktop: Tab, start: Start
) -> None:
    tab, program = desktop, start(RUN, LOOP + DOOR)
    tab.open(program)
    is_live(tab)
    tab.page.route("**/picture?*", lambda route: route.abort())
    expect(tab.find(OLD)).to_have_count(1)
    tab.page.unroute("**/picture?*")
    is_live(tab)

    program.process.send_signal(signal.SIGSTOP)
    is_offline(tab)
    tab.look("offline")
    program.process.send_signal(signal.SIGCONT)
    is_live(tab)
    program.stop()
    is_offline(tab)

    tab.page.route("**/picture?*", lambda route: route.abort())
    start(RUN, LOOP + DOOR + DOOR.replace("door", "yard"), port=program.port)
    expect(tab.find("#overview")).to_contain_text("2 of 2 running")
    expect(tab.find(".tile img")).to_have_count(0)
    tab.page.unroute("**/picture?*")
    is_live(tab)


def test_frozen_cameras_are_named_at_the_top_and_hold_up_no_other(
    desktop: Tab, start: Start
) -> None:
    tab = desktop
    with Camera(gap=0.5) as steady, Camera(gap=0.5) as frozen:
        table = "[[source]]\nname = 'cam{}'\nuri = '{}'\ntimeout_seconds = 600\n"
        program = start(
            RUN,
            "".join(table.format(n, (frozen if n else steady).url) for n in range(9)),
        )
        tab.open(program)
        expect(tab.find(".tile img")).to_have_count(9)
        frozen.is_frozen = True
        expect(tab.find("#warning")).to_have_text(
            re.compile(r"^Down: cam1 \(stalled\).*and 2 more$")
        )
        expect(tab.find(OLD)).to_have_count(8)
        tab.look("down")
        first = tab.find(".tile img").first
        expect(first).not_to_have_attribute("src", first.get_attribute("src") or "")
        degraded = {"status": "degraded", "healthy": 1, "sources": 9}
        wait_for(lambda: program.json("healthz") == degraded)
        assert 'source_up{source="cam8"} 0' in program.send("GET", "metrics")[1]


def test_a_camera_of_keyframes_is_live_between_them(desktop: Tab, start: Start) -> None:
    sh(
        "ffmpeg -v error -y -f lavfi -i testsrc2=s=160x96:r=5:d=20 -g 10 -pix_fmt yuv420p walk.mp4"
    )
    program, jpeg = start(f"{RUN} --keyframes", LOOP + DOOR), "frames/01.jpg"
    wait_for(lambda: program.json("state")["sources"][0]["result_gap_ms"] > 1000)
    state = program.json("state")
    state["sources"][0] |= {"state": "running", "result_age_ms": 0}
    desktop.page.route("**/state?*", lambda route: route.fulfill(json=state))
    # The first age would be late for a camera that gives every frame.
    headers = {"X-Picture-Age-Ms": "3500"}
    desktop.page.route(
        "**/picture?*", lambda route: route.fulfill(path=jpeg, headers=headers)
    )
    desktop.open(program)
    is_live(desktop)
    headers["X-Picture-Age-Ms"] = "600000"
    expect(desktop.find(OLD)).to_have_count(1)


def test_a_blocked_output_is_told_everywhere_until_it_is_read(
    desktop: Tab, start: Start
) -> None:
    os.mkfifo("pipe")
    pipe = os.open("pipe", os.O_RDWR | os.O_NONBLOCK)
    with contextlib.suppress(BlockingIOError):
        while os.write(pipe, b"\n" * 4096):
            pass
    program = start(f"{RUN} --jsonl pipe", LOOP + DOOR)
    desktop.open(program)
    expect(desktop.find("#warning")).to_contain_text("jsonl has been blocked")
    status, health = program.send("GET", "healthz")
    assert status == 503 and "blocked" in health
    assert "framepipe_output_blocked 1" in program.send("GET", "metrics")[1]
    os.read(pipe, 1 << 20)
    wait_for(lambda: program.json("healthz")["status"] == "ok")
    is_live(desktop)
    os.close(pipe)


def test_a_camera_that_drops_most_frames_says_so(desktop: Tab, start: Start) -> None:
    # Thousands of frames a second, which is more than any machine infers one at a time.
    sh(
        "ffmpeg -v error -y -f lavfi -i color=s=16x16:r=10000:d=0.2 -pix_fmt yuv420p walk.mp4"
    )
    desktop.open(start(RUN, LOOP + DOOR))
    expect(desktop.find(".tile .problem")).to_have_text(
        re.compile(r"^Dropping \d+% of its frames$")
    )


def test_a_wrong_address_is_named_once(desktop: Tab, start: Start) -> None:
    with Camera() as camera:
        door = DOOR.replace("walk.mp4", f"{camera.url}/none") + "live = true\n"
        desktop.open(start(f"{RUN} --control", door))
        expect(desktop.find(".tile .problem")).to_contain_text("404")
        assert (
            desktop.find(".tile .problem").inner_text().lower().count("not found") == 1
        )

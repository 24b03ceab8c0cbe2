"""Looking back at alerts and objects."""

import os
import re
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from harness import (
    DOOR,
    GATE,
    LOBBY,
    LOOP,
    RUN,
    Camera,
    Start,
    Tab,
    framepipe,
    sh,
    wait_for,
)
from playwright.sync_api import expect

KEEPS = "timezone = 'Asia/Tokyo'\nevidence = 'evidence'\n"
ALERT = """[[alert]]
name = 'in'
on = 'gate'
direction = 'out'
snapshot = true
clip = { before_seconds = 1, after_seconds = 1 }
"""
CARDS = "#items .tile"


def record(flags: str = "") -> None:
    """Plays the walk into s.db, as of 08:00 on 2 March 2026 in Tokyo."""
    Path("c.toml").write_text(KEEPS + DOOR + GATE + LOBBY + ALERT)
    framepipe(f"{RUN} -c c.toml --store s.db --start-time 2026-03-02T08:00 {flags}")


def test_one_alert_is_found_among_five_hundred_and_played(
    tab: Tab, start: Start
) -> None:
    sh(
        "ffmpeg -v error -i walk.mp4 -c:v libx265 -x265-params log-level=none h.mp4; mv h.mp4 walk.mp4"
    )
    record()
    later = """WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 499)
        INSERT INTO events (time_ms, source, name, type, class, track, id)
        SELECT time_ms + i * 240000, source, 'noise', type, 'car', i, 'n' || i FROM events, n WHERE type = 'alert'"""
    with closing(sqlite3.connect("s.db")) as store, store:
        store.execute(later)
    tab.open(start("serve s.db -c c.toml"))
    expect(tab.find(CARDS)).to_have_count(48)
    expect(tab.find("#zone select")).to_have_value("Asia/Tokyo")
    tab.press("Show earlier ones")
    expect(tab.find(CARDS)).to_have_count(96)
    assert len(set(tab.find(CARDS).all_inner_texts())) == 96
    tab.press("The day before")
    expect(tab.field("Day")).to_have_value("2026-03-02")
    tab.field("Day").fill("2026-03-03")
    expect(tab.find(".chip")).to_contain_text("3 Mar")
    tab.press("The day before")
    expect(tab.find(CARDS).first).to_contain_text("23:56:00")
    tab.choose("Class", "person")
    expect(tab.find(CARDS)).to_have_count(1)
    tab.page.go_back()
    expect(tab.find(CARDS)).to_have_count(48)
    tab.choose("Camera", "door")
    tab.choose("Rule", "in")
    expect(tab.find(CARDS)).to_have_count(1)
    tab.shows_picture(CARDS)
    tab.look("review")

    tab.find(CARDS).click()
    tab.page.reload()
    expect(tab.find("dialog")).to_contain_text(
        re.compile(r"2 Mar 2026, 08:00:00 \(Asia/Tokyo\)")
    )
    tab.plays()
    tab.shows_picture("dialog")
    tab.look("viewer")
    assert (
        tab.download("Download picture").read_bytes()
        == next(Path().glob("evidence/*/*.jpg")).read_bytes()
    )
    clip = tab.download("Download clip")
    assert clip.name == "door_in_2026-03-02T08-00-00.mp4"
    sh(f"ffmpeg -v error -xerror -i {clip} -f null -")
    tab.page.go_back()
    expect(tab.find("dialog")).to_have_count(0)


def test_a_picture_is_gone_only_if_it_is(desktop: Tab, start: Start) -> None:
    tab = desktop
    record()
    tab.page.route("**/evidence?*", lambda route: route.abort(), times=2)
    tab.open(start("serve s.db"))
    tab.shows_picture(CARDS)
    sh("rm evidence/*/*")
    tab.find(CARDS).click()
    expect(tab.find("dialog")).to_contain_text("The clip is gone")
    expect(tab.find("dialog")).to_contain_text("The picture is gone")


def test_without_a_store_a_new_alert_opens_and_its_clip_follows(
    desktop: Tab, start: Start
) -> None:
    alert = (
        ALERT.replace("after_seconds = 1", "after_seconds = 5")
        + "cooldown_seconds = 600\n"
    )
    desktop.open(start(RUN, KEEPS + LOOP + DOOR + GATE + alert))
    desktop.find("#alerts li a").click()
    desktop.plays()
    desktop.press("Close")
    expect(desktop.find(CARDS)).to_have_count(1)


def test_what_was_kept_before_blur_is_covered(desktop: Tab, start: Start) -> None:
    tab = desktop
    record()
    program = start("serve s.db", "blur = ['person']\n" + Path("c.toml").read_text())
    tab.open(program, "review?day=2026-03-02")
    expect(tab.find(CARDS)).to_contain_text("From before blur")
    tab.find(CARDS).click()
    expect(tab.find("dialog")).to_contain_text("before blur was turned on")
    expect(tab.find("img, video")).to_have_count(0)
    tab.press("Show it anyway")
    tab.plays()
    clip = "clip?source=door&from=2026-03-02T08:00:00&to=2026-03-02T08:00:01"
    assert (
        "x-before-blur"
        in tab.page.request.get(f"{program.url}{clip}&token={program.token}").headers
    )
    tab.open(start(f"{RUN} -c c.toml --store s.db --realtime --loop"), "live")
    tab.shows_picture("#alerts")


def test_the_editor_shows_no_scene_from_before_blur(desktop: Tab, start: Start) -> None:
    record()
    with Camera() as camera:
        camera.is_frozen = True
        down = DOOR.replace("walk.mp4", camera.url)
        for flags, pictures in [("", 1), ("--blur person", 0)]:
            program = start(f"{RUN} --store s.db {flags}", down)
            with desktop.page.expect_response(lambda it: "scene?" in it.url):
                desktop.open(program, "camera?source=door&edit=line")
            desktop.press("Start from the middle", "Undo")
            expect(desktop.find(".sheet img")).to_have_count(pictures)
            program.process.kill()
            program.process.wait()


def test_objects_have_pictures_and_clips(tab: Tab, start: Start) -> None:
    record()
    program = start("serve s.db -c c.toml")
    tab.open(program)
    tab.press("Objects")
    tab.choose("Class", "person")
    tab.choose("Camera", "door")
    expect(tab.find(f"{CARDS} b")).to_have_text("person 1")
    tab.choose("Rule", "gate")
    expect(tab.find(CARDS)).to_have_count(1)
    expect(tab.find(f"{CARDS} polyline")).to_be_attached()
    tab.shows_picture(CARDS)
    shape = "(it) => Math.round((96 * it.clientWidth) / it.clientHeight / 4) * 4"
    wait_for(lambda: tab.find(f"{CARDS} img").evaluate(shape) == 160)
    tab.look("objects")
    tab.find(CARDS).click()
    tab.plays()
    expect(tab.find("dialog")).to_contain_text("walk.mp4")
    tab.press("Close", "Events")
    tab.choose("Rule", "gate")
    expect(tab.find(f"{CARDS} b")).to_have_text(
        ["person crossed gate, in", "person crossed gate, out"]
    )
    tab.find(CARDS).first.click()
    tab.plays()
    assert list(Path().glob("framepipe-*")) == []


def test_the_time_zone_is_the_viewers_only_where_the_machine_knows_it(
    desktop: Tab, start: Start, monkeypatch: pytest.MonkeyPatch
) -> None:
    record()
    desktop.open(start("serve s.db"), "review?day=2026-03-01")
    expect(desktop.find(CARDS)).to_contain_text("18:00:00")
    desktop.choose("Times in", "UTC")
    expect(desktop.find(CARDS)).to_contain_text("23:00:00")
    sh("mkdir zones; cp /usr/share/zoneinfo/UTC zones")
    monkeypatch.setenv("TZDIR", os.path.abspath("zones"))
    desktop.open(start("serve s.db"), "review?day=2026-03-01")
    expect(desktop.find("#zone")).to_have_text("Times in UTC")
    expect(desktop.find(CARDS)).to_contain_text("23:00:00")

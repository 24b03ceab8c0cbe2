"""Setting up and watching."""

import re
from pathlib import Path
from urllib.parse import quote

from harness import DOOR, GATE, HOSTILE, LOBBY, LOOP, RUN, Camera, Start, Tab, config
from playwright.sync_api import expect


def test_an_owner_sets_up_renames_and_removes_everything(
    tab: Tab, start: Start
) -> None:
    head = "# The shop.\nstore = 's.db'\nevidence = 'evidence'\n"
    tab.open(start(f"{RUN} --control", head))
    expect(tab.control("Add your first camera")).to_be_visible()
    tab.look("empty")
    with Camera() as camera:
        tab.press("Add your first camera")
        tab.field("Address").fill("walk.mp4")
        tab.press("Save")
        expect(tab.find("dialog .problem")).to_contain_text("network address")
        tab.field("Address").fill(camera.url)
        tab.look("camera-form")
        tab.save()
        tab.shows_picture("#camera")

        tab.press("Draw line")
        tab.shows_picture(".sheet")
        tab.drag((0.5, 0.1), (0.5, 0.99))
        tab.field("Name for in").fill("<b>west")
        tab.look("line")
        tab.save()
        expect(tab.find("#counts .figures")).to_have_text(
            re.compile(r"^[1-9]\d* <b>west")
        )
        expect(tab.find("#counts h2")).to_have_text("Today")
        tab.press("Draw zone")
        tab.shows_picture(".sheet")
        tab.draw((0.02, 0.3), (0.35, 0.3), (0.35, 0.98), (0.02, 0.98))
        tab.save()

        tab.press("Add alert")
        tab.choose("Line or zone", "new-line")
        tab.choose("Direction", "<b>west")
        tab.field("Pause after one (seconds)").fill("3")
        tab.field("Hours, in UTC").fill("22:00-06:00")
        expect(tab.find("dialog")).to_contain_text("are not in America/New_York")
        tab.look("alert-form")
        tab.field("Hours, in UTC").fill("")
        tab.save()
        tab.find("#alerts").scroll_into_view_if_needed()
        tab.shows_picture("#alerts")
        tab.find("header").scroll_into_view_if_needed()
        tab.look("camera")

        names = {
            "new-line": "gate",
            "new-zone": "..",
            "new-alert": "in",
            "camera": "door",
        }
        for old, new in names.items():
            tab.press(f"Edit {old}")
            tab.field("Name").fill(new)
            tab.save()
        expect(tab.find("#camera h2")).to_have_text("door")
        tables = config()
        assert tables["source"] == [{"name": "door", "uri": camera.url}]
        assert [
            (it["name"], it["source"]) for it in tables["line"] + tables["zone"]
        ] == [("gate", "door"), ("..", "door")]
        alert = {"name": "in", "on": "gate", "source": "door", "direction": "<b>west"}
        assert alert.items() <= tables["alert"][0].items()

        tab.press("Edit gate", "Delete", "Yes, delete")
        expect(tab.find("dialog .problem")).to_contain_text(
            "The alert `in` watches `gate`"
        )
        tab.press("Close")
        for name in ["in", "gate", "..", "camera"]:
            tab.press(f"Edit {name}", "Delete", "Yes, delete")
            expect(tab.control(f"Edit {name}")).to_have_count(0)
        expect(tab.control("Add your first camera")).to_be_visible()
    assert Path("c.toml").read_text().rstrip() == head.rstrip()


def test_sixteen_cameras_fit_and_a_tap_opens_one_until_back(
    tab: Tab, start: Start
) -> None:
    with Camera(gap=0.5) as camera:
        cameras = [
            f"[[source]]\nname = 'cam{n}'\nuri = '{camera.url}'\n" for n in range(16)
        ]
        tab.open(start(RUN, "".join(cameras) + LOBBY))
        expect(tab.find("#overview")).to_contain_text("16 of 16 running")
        tab.shows_picture(".tile")
        tab.look("sixteen")
        grid = tab.find("#grid").bounding_box()
        assert grid and grid["height"] < (690 if tab.width > 700 else 1460)

        tab.find(".tile").nth(3).click()
        expect(tab.find("#camera h2")).to_have_text("cam3")
        tab.page.reload()
        tab.shows_picture("#camera")
        picture = tab.find("#camera .picture").bounding_box()
        assert picture and picture["width"] > 0.65 * tab.width
        expect(tab.page.get_by_text("Latency", exact=True)).to_be_hidden()
        tab.find("summary").click()
        expect(tab.find("details")).to_contain_text(re.compile(r"Latency[\d.,]+ ms"))
        tab.press("Draw line")
        tab.page.go_back()
        expect(tab.find("dialog")).to_have_count(0)
        tab.page.go_back()
        expect(tab.find(".tile")).to_have_count(16)


def test_names_stay_text_and_a_restart_keeps_the_recent_events(
    desktop: Tab, start: Start
) -> None:
    tab = desktop
    Path("labels.txt").write_text(f"{HOSTILE}\ncar\n")
    rules = (DOOR + GATE).replace("door", HOSTILE).replace("gate", HOSTILE)
    program = start(RUN, f"labels = 'labels.txt'\nstore = 's.db'\n{LOOP}{rules}")
    tab.open(program)
    for selector in [".tile h3", ".tile .name", "#events b"]:
        expect(tab.find(selector).first).to_contain_text(HOSTILE)
    program.stop()

    with Camera() as camera:
        camera.is_frozen = True
        silent = Path("c.toml").read_text().replace("walk.mp4", camera.url)
        tab.open(start(RUN, silent.replace(LOOP, "")))
        expect(tab.find("#events b").first).to_contain_text(
            f"{HOSTILE} crossed {HOSTILE}"
        )
        tab.press("All events")
        expect(tab.find("#items b").first).to_contain_text(HOSTILE)
        tab.press("Reports")
        expect(tab.find("#totals")).to_contain_text(HOSTILE)
    assert tab.page.evaluate(
        "[window.hacked, document.querySelector('img[src=x]')]"
    ) == [None, None]


def test_any_token_opens_the_page_typed_pasted_or_encoded(
    desktop: Tab, start: Start
) -> None:
    tab = desktop
    for token in ["a+b&c=d#e%f", "%41\"<'>\\`{|}#"]:
        program = start(RUN, LOOP + DOOR, token=token)
        for written in [token, quote(token, safe="")]:
            tab.page.goto(f"{program.url}?token=wrong")
            expect(tab.find(".problem")).to_have_text("That token is wrong.")
            tab.page.goto(f"{program.url}?token={written}")
            tab.shows_picture(".tile")
            assert tab.page.url == f"{program.url}#/live"
    tab.page.goto(f"{program.url}?token=wrong#/camera?source=door")
    tab.field("This page needs its token").fill(token)
    tab.press("Open")
    tab.shows_picture("#camera")


def test_the_build_of_an_engine_is_shown(desktop: Tab, start: Start) -> None:
    program = start(RUN, LOOP + DOOR)
    state = program.json("state")
    assert state["building"] is None
    state["building"] = {
        "model": "yolox-nano",
        "precision": "FP16",
        "seconds": 80,
        "tried": 412,
    }
    desktop.page.route("**/state?*", lambda route: route.fulfill(json=state))
    desktop.open(program)
    expect(desktop.find("#building")).to_contain_text(
        "FP16 engine for yolox-nano: 80 s, 412"
    )
    desktop.look("building")

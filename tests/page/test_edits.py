"""An edit loses nothing, and the editor gives only what the program accepts."""

import json
import random
from collections.abc import Callable
from pathlib import Path

import pytest
from harness import (
    DOOR,
    GATE,
    LOOP,
    RUN,
    Camera,
    Start,
    Tab,
    config,
    framepipe,
    wait_for,
)
from playwright.sync_api import Route, expect

CONTROL = f"{RUN} --control"
TILL = """[[zone]]
name = 'till' # by the door
points = [
  [0.20, 0.2], # the shelf
  [0.8, 0.2], # the window
  [0.8, 0.8],
  [0.2, 0.8], # the mat
]
# Feet count.
anchor = 'bottom'
classes = 0
"""


def test_corners_move_come_and_go_among_the_comments(tab: Tab, start: Start) -> None:
    before = LOOP + DOOR + TILL
    tab.open(start(CONTROL, before), "camera?source=door")
    tab.press("Edit till")
    tab.shows_picture(".sheet")
    expect(tab.find("dialog")).to_contain_text("All cameras share this zone")
    tab.drag((0.2, 0.2), (0.1, 0.1))
    tab.press("Undo")
    tab.field("Point 2").press("ArrowRight")
    tab.look("zone")
    tab.save()
    assert Path("c.toml").read_text() == before.replace("[0.8, 0.2]", "[0.81, 0.2]")

    tab.press("Edit till")
    tab.shows_picture(".sheet")
    tab.drag((0.5, 0.2), (0.5, 0.05))
    tab.field("Point 5").press("Delete")
    tab.save()
    wanted = [0.2, 0.2, 0.5, 0.05, 0.81, 0.2, 0.8, 0.8]
    corners = config()["zone"][0]["points"]
    assert [part for corner in corners for part in corner] == pytest.approx(
        wanted, abs=0.01
    )
    tab.press("Edit till", "Delete")
    expect(tab.find("dialog")).to_contain_text(
        "Delete the zone till from every camera?"
    )
    tab.press("Yes, delete")
    wait_for(lambda: "zone" not in config())
    assert Path("c.toml").read_text().count("#") == before.count("#")


def test_an_edit_by_hand_is_kept(tab: Tab, start: Start) -> None:
    file, before = Path("c.toml"), LOOP + DOOR + GATE
    tab.open(start(CONTROL, before), "camera?source=door")
    tab.press("Edit gate")
    tab.field("Point 1").press("ArrowLeft")
    file.write_text("[[half typed")
    tab.press("Save")
    expect(tab.find("dialog .problem")).to_contain_text("c.toml")
    by_hand = before.replace("[0.5, 1]", "[0.7, 1]") + "classes = ['person']\n"
    file.write_text(by_hand)
    tab.save()
    assert file.read_text() == by_hand.replace("[0.5, 0.1]", "[0.49, 0.1]")

    tab.press("Edit gate")
    tab.field("Point 2").press("ArrowLeft")
    tab.press("Save")
    expect(tab.find("dialog .problem")).to_contain_text("changed by hand")
    assert config()["line"][0]["to"] == [0.7, 1]


def test_two_people_undo_nothing_of_each_other(
    tab: Tab, new_tab: Callable[[str], Tab], start: Start
) -> None:
    program, other = start(CONTROL, LOOP + DOOR), new_tab("desktop")
    for each, x in [(tab, 0.3), (other, 0.6)]:
        each.open(program, "camera?source=door&edit=line")
        each.shows_picture(".sheet")
        each.draw((x, 0.1), (x, 0.9))
    state = program.json("state")
    tab.page.route("**/state?*", lambda route: route.fulfill(json=state))
    other.save()
    tab.press("Save")
    expect(tab.find("dialog .problem")).to_contain_text("Another line has the name")
    tab.page.unroute("**/state?*")
    expect(tab.field("Name")).to_have_value("new-line-2")
    tab.save()
    assert [round(line["from"][0], 1) for line in config()["line"]] == [0.6, 0.3]

    tab.press("Edit new-line")
    tab.field("Point 1").press("ArrowLeft")
    other.press("Edit new-line", "Swap in and out")
    other.save()
    tab.press("Save")
    expect(tab.find("dialog .problem")).to_contain_text("Somebody has changed")
    other.press("Edit new-line", "Delete", "Yes, delete")
    expect(other.find("dialog")).to_have_count(0)
    tab.press("Save")
    expect(tab.find("dialog .problem")).to_contain_text("Somebody has deleted")
    assert [line["name"] for line in config()["line"]] == ["new-line-2"]


def test_a_late_answer_leaves_the_next_drawing_alone(
    desktop: Tab, start: Start
) -> None:
    tab = desktop
    held: list[Route] = []
    tab.open(start(CONTROL, LOOP + DOOR), "camera?source=door&edit=line")
    tab.page.route("**/lines?*", lambda route: held.append(route))
    tab.press("Start from the middle", "Save")
    wait_for(lambda: tab.page.evaluate("0") or held)
    tab.press("Close", "Draw zone", "Start from the middle")
    held[0].continue_()
    expect(tab.find("#counts .name")).to_have_text("new-line")
    expect(tab.find(".sheet .point")).to_have_count(4)
    tab.save()


def test_the_lines_of_a_camera_that_is_down_can_be_edited(
    tab: Tab, start: Start
) -> None:
    with Camera() as camera:
        camera.is_frozen = True
        tab.open(
            start(CONTROL, DOOR.replace("walk.mp4", camera.url) + GATE),
            "camera?source=door",
        )
        tab.press("Edit gate", "Swap in and out")
        tab.save()
    assert config()["line"][0]["from"] == [0.5, 1]


def test_a_login_is_kept_until_its_username_is_emptied(
    desktop: Tab, start: Start
) -> None:
    with Camera() as camera:
        door = DOOR.replace("walk.mp4", camera.url)
        login = "username = 'me'\npassword = 's3cret'\n"
        desktop.open(start(CONTROL, door + login), "camera?source=door")
        desktop.press("Edit camera")
        desktop.field("Name").fill("yard")
        desktop.field("Name").press("Enter")
        expect(desktop.find("#camera h2")).to_have_text("yard")
        assert config()["source"][0]["password"] == "s3cret"
        desktop.press("Edit camera")
        desktop.field("Username").fill("")
        desktop.save()
    assert config()["source"] == [{"name": "yard", "uri": camera.url}]


def test_without_control_it_gives_toml_that_the_program_accepts(
    tab: Tab, start: Start
) -> None:
    text = DOOR.replace("'door'", r'''"it's \"é\" \\ #1"''') + TILL.replace(
        "till", "new-line"
    )
    tab.open(start(RUN, LOOP + text))
    tab.find(".tile").click()
    toml = tab.find("textarea")
    for _ in range(2):
        tab.press("Draw line")
        tab.shows_picture(".sheet")
        tab.draw((0.5, 0.1), (0.5, 0.99), (0.9, 0.5))
        tab.field("Name for in").fill("out")
        expect(toml).to_have_value("")
        expect(tab.find("dialog .problem")).to_contain_text("different names")
        tab.field("Name for in").fill("")
        expect(toml).not_to_have_value("")
        text += toml.input_value()
        tab.press("Close")
        expect(toml).to_have_count(0)
        tab.page.reload()

    tab.press("Draw zone")
    tab.shows_picture(".sheet")
    tab.draw((0.2, 0.2), (0.8, 0.8), (0.8, 0.2), (0.2, 0.7))
    expect(tab.find("dialog .problem")).to_contain_text("sides cross")
    tab.press("Undo")
    tab.field("Name").fill(" new-line-2 ")
    expect(toml).to_have_value("")
    tab.field("Name").fill('a\\"\x7f🚪')
    expect(toml).not_to_have_value("")
    text += toml.input_value()
    tab.look("toml")

    # Seeded shapes on a coarse grid, where corners often touch sides or lie in a row.
    grid = random.Random(5)
    shapes = [
        [[grid.randint(1, 5) * 170 for _ in "xy"] for _ in range(3 + n % 4)]
        for n in range(600)
    ]
    check = "(all) => import('./edit/shapes.js').then((it) => all.filter((one) => !it.shapeProblem('zone', one)))"
    accepted = tab.page.evaluate(check, shapes)
    assert 100 < len(accepted) < 500
    for number, corners in enumerate(accepted):
        text += f"[[zone]]\nname = 'z{number}'\npoints = {[[x / 1000, y / 1000] for x, y in corners]}\n"
    Path("drawn.toml").write_text(text)
    framepipe(f"{RUN} -c drawn.toml --max-frames 17 --summary s.json")
    counts = json.loads(Path("s.json").read_text())["sources"][0]["counts"]
    assert len(counts) == 4 + len(accepted)
    # In its first second the square goes from left to right, which is `out`.
    assert [counts["new-line-3"][way] for way in ["in", "out"]] == [0, 1]

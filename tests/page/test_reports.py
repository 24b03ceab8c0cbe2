"""Counts beside those of the week before, tables, maps, and a line that is only tried."""

import re
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta, timezone
from pathlib import Path

from harness import DOOR, GATE, LOBBY, RUN, Camera, Start, Tab, config, framepipe, sh
from playwright.sync_api import expect

MINUTE = 60_000
DAY = 24 * 60 * MINUTE


def test_todays_footfall_stands_beside_last_weeks(tab: Tab, start: Start) -> None:
    # A zone in which it is about noon, and which is not the browser's.
    hours = 12 - datetime.now(UTC).hour
    zone = f"Etc/GMT{-hours:+d}"
    now = datetime.now(timezone(timedelta(hours=hours)))
    midnight = int(now.replace(hour=0, minute=0, second=0).timestamp()) * 1000
    framepipe(f"{RUN} walk.mp4 --store s.db --start-time 2020-01-01")
    with closing(sqlite3.connect("s.db")) as store, store:
        cross = "INSERT INTO events (time_ms, source, name, type, direction, class, track) VALUES (?, 'door', 'gate', 'cross', 'in', 'person', 1)"
        for day, minute, count in [
            (0, 10, 15),
            (0, 540, 100),
            (-1, 1430, 427),
            (-7, 540, 92),
            (-7, 1200, 30),
        ]:
            store.executemany(cross, [[midnight + day * DAY + minute * MINUTE]] * count)
        watch = """INSERT INTO watched (source, start_ms, end_ms, names) VALUES ('door', ?, ?, '["gate"]')"""
        outage = midnight - DAY + 600 * MINUTE
        store.executemany(
            watch,
            [
                (midnight - 14 * DAY, outage),
                (outage + 25 * MINUTE, int(now.timestamp()) * 1000),
            ],
        )
    with Camera() as camera:
        camera.is_frozen = True
        door = DOOR.replace("walk.mp4", camera.url)
        tab.open(start(RUN, f"timezone = '{zone}'\nstore = 's.db'\n{door}{GATE}"))
        expect(tab.find("main h2").first).to_contain_text("counts today")
        expect(tab.find(".tile .figures")).to_have_text("115 in0 out")
        tab.find(".tile").click()
        expect(tab.find("#counts")).to_contain_text(
            f"Last {now:%A} by this time: 92 in"
        )

        tab.find("#counts").get_by_text("Reports").click()
        expect(tab.find("#tables h2")).to_contain_text(zone)
        row = tab.find("#totals tbody tr").first.locator("td")
        expect(row).to_have_text(["115", "122", "92", "+25%", re.compile(".")])
        tab.look("reports")
        assert tab.download("Download CSV").name == f"counts_door_{now:%F}.csv"
        bar = tab.page.get_by_role("link", name=re.compile("^00:00: 15 in"))
        bar.press("Enter")
        expect(tab.find("#items .tile")).to_have_count(15)
        expect(tab.find("#items .tile").first).to_contain_text("00:10:00")
        tab.page.go_back()

        tab.press("7 days")
        yesterday = tab.find(".chart .unwatched a").first
        expect(yesterday).to_have_attribute(
            "title", re.compile("427 in.*not watched for 25 min")
        )
        tab.look("week")


def test_a_store_alone_gives_every_table_and_map_and_tries_a_line(
    tab: Tab, start: Start
) -> None:
    sh("ffmpeg -v error -stream_loop 2 -i walk.mp4 -c copy door.mp4")
    framepipe(f"{RUN} door.mp4 --store s.db --start-time 2026-03-02T08:00Z")
    ground = "[[ground]]\npoints = [[0, 0], [1, 0], [1, 1], [0, 1]]\nmetres = [[0, 0], [9, 0], [9, 6], [0, 6]]\n"
    program = start("serve s.db", f"timezone = 'Europe/Berlin'\n{GATE}{LOBBY}{ground}")
    tab.open(program, "reports")
    expect(tab.find("header nav a")).to_have_text(["Review", "Reports"])
    expect(tab.find("#tables h2")).to_contain_text("2 Mar 2026 · Europe/Berlin")
    # The busiest comes first, which is the lobby.
    expect(tab.find(".legend b")).to_have_text(["4", "3"])
    tab.choose("Chart", "gate")
    expect(tab.find(".legend b")).to_have_text(["3", "3"])
    for table, heading in [
        ("Movements", "from"),
        ("Stays", "visits"),
        ("Speeds", "mean_kmh"),
        ("Objects", "class"),
    ]:
        tab.press(table)
        expect(tab.find("#table thead")).to_contain_text(heading)
        expect(tab.find("#table tbody")).to_contain_text(
            "2026-03-02 09:00" if table == "Objects" else "2026-03-02 00:00"
        )
        flags = f"--table {table.lower()} --every all --from 2026-03-02 --to 2026-03-03 --csv -"
        assert tab.download("Download CSV").read_text() == framepipe(
            f"report s.db -c c.toml {flags}"
        )
    assert "lobby" in tab.download("Download report").read_text()
    tab.find("#table a").first.click()
    expect(tab.find("dialog h2")).to_have_text("person 1")
    tab.page.go_back()

    tab.shows_picture("#map")
    paths = tab.download("Download picture").read_bytes()
    tab.press("Heat map")
    expect(tab.find(".map")).to_have_attribute("alt", re.compile("spent their time"))
    assert tab.download("Download picture").read_bytes() != paths
    tab.press("Paths", "Try a line")
    tab.draw((0.6, 0.3), (0.6, 0.99))
    expect(tab.find("#trial .legend b")).to_have_text(["3", "3"])
    tab.look("trial")
    tab.drag((0.6, 0.99), (0.6, 0.5))
    expect(tab.find("#trial .legend b")).to_have_text(["0", "0"])
    program.stop()


def test_a_line_that_was_tried_can_be_kept(desktop: Tab, start: Start) -> None:
    Path("c.toml").write_text(f"store = 's.db'\n{DOOR}")
    framepipe(f"{RUN} -c c.toml --start-time 2026-03-02T08:00Z")
    program = start(f"{RUN} -c c.toml --control --realtime --loop")
    desktop.open(
        program, "reports?first=2026-03-02&last=2026-03-02&try=line&line=0.6,0.3,0.6,1"
    )
    expect(desktop.find("#trial .legend b")).to_have_text(["1", "1"])
    desktop.press("Keep this line")
    desktop.save()
    assert config()["line"] == [
        {"name": "new-line", "source": "door", "from": [0.6, 0.3], "to": [0.6, 1]}
    ]


def test_a_released_store_is_served_as_it_is(desktop: Tab, start: Start) -> None:
    with closing(sqlite3.connect("s.db")) as store:
        store.executescript(
            (Path(__file__).parents[1] / "released/store-1.sql").read_text()
        )
    before = Path("s.db").read_bytes()
    desktop.open(start("serve s.db"), "review?kind=events")
    expect(desktop.find("#items .tile").first).to_contain_text("No picture")
    desktop.press("Reports")
    expect(desktop.find(".legend b").first).to_have_text(re.compile("[1-9]"))
    expect(desktop.find("#map")).to_contain_text("no paths")
    assert Path("s.db").read_bytes() == before

"""Times each view of a run's page, and counts the frames that its cameras drop meanwhile.

Usage: FRAMEPIPE=BINARY python time_views.py ARGUMENTS OF A RUN WITH A STORE
"""

import shutil
import statistics
import sys
import time
from datetime import UTC, datetime, timedelta
from urllib.parse import quote

from harness import Program, Tab, wait_for
from playwright.sync_api import sync_playwright

TRIES = 3
TABLES = ("movements", "stays", "speeds", "objects")


def views(source: str) -> dict[str, str]:
    """Each address, and what is on the screen once it has opened."""

    def days(first: int, last: int) -> str:
        ends = [datetime.now(UTC).date() - timedelta(ago) for ago in (first, last)]
        return f"first={ends[0]}&last={ends[1]}"

    day = datetime.now(UTC).date() - timedelta(200)
    year = f"reports?{days(363, 0)}"
    return {
        "live": ".figures b:text-matches('[0-9]')",
        f"camera?source={quote(source)}": "#counts small",
        "review": "#items img",
        f"review?kind=events&day={day}": "#items img",
        f"review?kind=objects&day={day}": "#items img",
        "reports": "main:has(#totals) .map",
        f"reports?{days(6, 0)}": "main:has(#totals) .map",
        f"reports?{days(6, 0)}&table=stays": "#table",
        f"reports?{days(6, 0)}&try=line&line=0.4,0.1,0.4,1": "#trial",
        f"reports?{days(29, 0)}": "#totals",
        year: "main:has(#totals) .map",
        f"{year}&layer=heatmap": "main:has(#totals) .map",
        **{f"{year}&table={table}": "main:has(#table) .map" for table in TABLES},
        f"{year}&try=line&line=0.4,0.1,0.4,1": "#trial",
    }


def main() -> None:
    program = Program(" ".join(["run", *sys.argv[1:]]))

    def dropped() -> int:
        return sum(it["dropped"] for it in program.json("state")["sources"])

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        tab = Tab(browser.new_page())
        try:
            wait_for(lambda: program.json("healthz")["status"] == "ok")
            source = program.json("state")["sources"][0]["name"]
            for view, shown in views(source).items():
                before, seconds = dropped(), []
                for _ in range(TRIES):
                    tab.open(program, view)
                    tab.find(shown).first.wait_for()
                    seconds.append(tab.page.evaluate("performance.now()") / 1000)
                    tab.page.goto("about:blank")
                    time.sleep(1)
                lost = dropped() - before
                print(f"{statistics.median(seconds):5.2f} s, {lost} dropped: {view}")
        finally:
            program.stop()


if __name__ == "__main__":
    main()

"""Search by words, and for similar objects."""

import os
from pathlib import Path

import pytest
from harness import RUN, Start, Tab, framepipe, sh
from playwright.sync_api import Route, expect

CARDS = "#items .tile"
CACHES = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"))
CACHE = Path(os.environ.get("FRAMEPIPE_CACHE", CACHES / "framepipe"))


def test_the_search_comes_with_the_first_vector_and_keeps_the_filters(
    tab: Tab, start: Start
) -> None:
    """The search's own answers are tested with a small model, in tests/it/live_page."""
    framepipe(f"{RUN} walk.mp4 --store s.db --thumbnails")
    program = start(f"{RUN} --store s.db --control", "")
    found = {**program.json("review?kind=objects"), "notes": ["nothing matches well"]}
    catalog = program.json("catalog")
    asked: list[str] = []

    def search(route: Route) -> None:
        asked.append(route.request.url.split("?")[1])
        route.fulfill(json=found)

    tab.page.route("**/catalog", lambda route: route.fulfill(json=catalog))
    tab.page.route(lambda url: "/search?" in url, search)
    tab.open(program, "review?source=walk")
    tab.shows_picture(CARDS)
    expect(tab.field("Search by words")).to_have_count(0)
    catalog["can_search"] = True
    with tab.page.expect_request("**/search/prepare"):
        tab.field("Search by words").fill("red & white")
    tab.press("Search")
    expect(tab.find("#items")).to_contain_text("nothing matches well")
    tab.shows_picture(CARDS)
    tab.look("search")
    tab.find(CARDS).click()
    tab.press("Find similar")
    expect(tab.find(".chip")).to_contain_text("Like object 1")
    tab.shows_picture(CARDS)
    zone = "timezone=America%2FNew_York"
    assert asked == [f"source=walk&{zone}&words=red+%26+white", f"{zone}&like=1"]


@pytest.mark.skipif(
    not (CACHE / "models/siglip2/tokenizer.model").exists(),
    reason="needs SigLIP 2 in the cache, which `.ci/run search` downloads",
)
def test_siglip2_finds_a_colour_by_its_name_and_by_example(
    desktop: Tab, start: Start
) -> None:
    tab, colours = desktop, {"a": "red", "b": "blue", "c": "lime", "d": "0x2020e0"}
    Path("photos").mkdir()
    for name, colour in colours.items():
        picture = f"color=black:s=96x96,drawbox=20:20:40:50:c={colour}:t=fill"
        sh(f"ffmpeg -v error -f lavfi -i {picture} -frames:v 1 photos/{name}.png")
    framepipe(f"{RUN} photos --store s.db --search")
    tab.open(start("serve s.db"))
    best = tab.find(f"{CARDS} b").first
    for words, number in [("green", 3), ("red", 1)]:
        tab.field("Search by words").fill(f"the colour {words}")
        tab.press("Search")
        expect(tab.find(".chip")).to_contain_text(words)
        expect(best).to_have_text(f"person {number}")
    tab.find(CARDS, has_text="person 2").click()
    tab.press("Find similar")
    expect(tab.find(".chip")).to_contain_text("Like object 2")
    expect(best).to_have_text("person 4")
    expect(tab.find("#items h2").first).to_have_text("Good matches")

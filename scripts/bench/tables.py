"""Rows of figures, and the tables and the chart that are made of them."""

import re
from dataclasses import dataclass, field
from math import isnan
from pathlib import Path
from typing import Any

from .process import Timing

# The group and the row of each bar, and whether it is that row's baseline.
BARS = [
    ("Python loop, 1 file", "loop", 0, True),
    ("Hardware decoding alone, 1 file", "recording", 0, True),
    ("framepipe, 1 file", "recording", 0, False),
    ("Hardware decoding alone, 16 files", "files", 0, True),
    ("framepipe, 16 files", "files", 0, False),
]


@dataclass
class Row:
    cells: dict[str, str | float]
    # What should hold of it, and whether it does.
    goals: dict[str, bool] = field(default_factory=dict)


def figures(run: Timing) -> dict[str, str | float]:
    return {
        "Frames/s": run.fps,
        "Seconds": run.seconds,
        "Cores": run.cores,
        "MiB": run.mib,
    }


def beside(work: str, run: Timing, name: str, baseline: Timing) -> Row:
    theirs = {"Its frames/s": baseline.fps, "Its seconds": baseline.seconds}
    return Row({"Work": work, **figures(run), "Baseline": name, **theirs})


def shown(value: str | float) -> str:
    if isinstance(value, str):
        return value
    if isnan(value):
        return "failed"
    if isinstance(value, int) or value >= 100:
        return f"{value:,.0f}"
    return f"{value:.3f}" if value < 0.1 else f"{value:.{1 if value >= 10 else 2}f}"


def table(rows: list[dict[str, Any]]) -> str:
    columns = list(dict.fromkeys(name for row in rows for name in row["cells"]))
    body = [[shown(row["cells"].get(name, "")) for name in columns] for row in rows]
    heading, *lines = (f"| {' | '.join(cells)} |" for cells in [columns, *body])
    return "\n".join([heading, "|---" * len(columns) + "|", *lines])


def write_tables(groups: dict[str, Any], page: Path) -> None:
    """Replaces the table under each `<!-- benchmark: GROUP -->`."""

    def replace(old: re.Match[str]) -> str:
        return f"{old[1]}{table(groups[old[2]])}\n" if old[2] in groups else old[0]

    marked = r"(<!-- benchmark: (\w+) -->\n)(?:\|.*\n)*"
    page.write_text(re.sub(marked, replace, page.read_text()))


def write_chart(groups: dict[str, Any], path: Path) -> None:
    from matplotlib import pyplot, rcParams

    rcParams["svg.fonttype"] = "none"
    labels = [label for label, *_ in BARS]
    rates = [
        groups[group][row]["cells"]["Its frames/s" if is_baseline else "Frames/s"]
        for _, group, row, is_baseline in BARS
    ]
    colours = ["#9e9e9e" if is_baseline else "#1565c0" for *_, is_baseline in BARS]
    figure, axes = pyplot.subplots(figsize=(8, 2.5), layout="constrained")
    axes.bar_label(axes.barh(labels, rates, color=colours), fmt="{:,.0f}", padding=3)
    axes.set(xlabel="Frames per second: 1080p H.264, YOLOX-Nano FP16", xmargin=0.1)
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, metadata={"Date": None, "Creator": None})

#!/usr/bin/env python3
"""Redraws docs/speed.svg from the timing tables in docs/benchmarks.md."""

from pathlib import Path
from typing import NamedTuple

DOCS_DIRECTORY = Path(__file__).resolve().parent.parent / "docs"
PANEL_HEADINGS = ["Map joins over Parquet", "Bucket joins over Parquet"]
PANEL_WIDTH, LABEL_WIDTH, PIXELS_PER_UNIT, ROW_HEIGHT = 430, 160, 34, 19


class Bar(NamedTuple):
    query: str
    speedup: float


def parse_bars(markdown: str, heading: str) -> list[Bar]:
    """Parses the table under `heading`. Its columns are the query, three other engines' times and mapjoin's."""
    section = markdown.split(f"### {heading}\n")[1].split("\n#")[0]
    rows = [line.strip("|").split("|") for line in section.splitlines() if line.startswith("| `")]
    return [Bar(row[0].strip(" `"), min(map(float, row[1:4])) / float(row[4])) for row in rows]


def render_panel(left: int, heading: str, queries: list[Bar]) -> list[str]:
    axis_x = left + LABEL_WIDTH
    elements = [f'<text x="{axis_x}" y="22" font-weight="bold">{heading}</text>']
    for index, (query, speedup) in enumerate(queries):
        top, length = 36 + index * ROW_HEIGHT, speedup * PIXELS_PER_UNIT
        elements += [
            f'<text x="{axis_x - 8}" y="{top + 11}" text-anchor="end">{query}</text>',
            f'<rect x="{axis_x}" y="{top}" width="{length:.0f}" height="14" fill="#3b7dbf"/>',
            f'<text x="{axis_x + length + 5:.0f}" y="{top + 11}">{speedup:.1f}x</text>',
        ]
    bottom = 36 + len(queries) * ROW_HEIGHT
    return [
        *elements,
        f'<path d="M{axis_x + PIXELS_PER_UNIT} 32V{bottom}" stroke="#222" stroke-dasharray="3"/>',
        f'<text x="{axis_x}" y="{bottom + 15}">1x: best of DataFusion, DuckDB, Polars</text>',
    ]


def main() -> None:
    markdown = (DOCS_DIRECTORY / "benchmarks.md").read_text()
    panels = [parse_bars(markdown, heading) for heading in PANEL_HEADINGS]
    size_attributes = f'width="{PANEL_WIDTH * len(panels)}" height="{62 + ROW_HEIGHT * max(map(len, panels))}"'
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" {size_attributes} font-family="sans-serif" font-size="12">',
        f'<rect {size_attributes} fill="white"/>',
    ]
    for index, (heading, queries) in enumerate(zip(PANEL_HEADINGS, panels, strict=True)):
        lines += render_panel(index * PANEL_WIDTH, heading, queries)
    (DOCS_DIRECTORY / "speed.svg").write_text("\n".join([*lines, "</svg>", ""]))


if __name__ == "__main__":
    main()

"""Draw the chart of saved results, and print their tables for the manual."""

import argparse
from collections.abc import Iterator
from html import escape
from pathlib import Path

from benchmarks import results
from benchmarks.harness import FOLDER

_WIDTH, _LEFT, _BARS, _LINE = 780, 210, 430, 22
_STYLE = """
text { font: 13px system-ui, sans-serif; fill: #1f2328 } .ours, .title { font-weight: 600 } .note { fill: #59636e }
rect { fill: #b6bec8 } rect.ours { fill: #0969da } rect.page { fill: #fff }
@media (prefers-color-scheme: dark) {
  text { fill: #f0f6fc } .note { fill: #9198a1 }
  rect { fill: #59636e } rect.ours { fill: #4493f8 } rect.page { fill: #0d1117 }
}
"""


def _lines(entries: dict[str, results.Entry]) -> Iterator[str]:
    for name, found in entries.items():
        ours, *peers = found["measured"]
        if not any(peer["target"] for peer in peers):
            continue
        yield f'<text x="16" class="title">{escape(results.title(name, found))}</text>'
        slowest = max(measured["seconds"] for measured in found["measured"])
        for measured in found["measured"]:
            width, kind = _BARS * measured["seconds"] / slowest, "ours" if measured is ours else "peer"
            ratio = "" if measured is ours else f"{measured['seconds'] / ours['seconds']:.1f}x"
            yield (
                f'<text x="{_LEFT - 8}" text-anchor="end" class="{kind}">{escape(measured["name"])}</text>'
                f'<rect x="{_LEFT}" y="-12" width="{width:.1f}" height="15" rx="2" class="{kind}"/>'
                f'<text x="{_LEFT + width + 8:.1f}" class="{kind}">{results.seconds(measured)}'
                f'<tspan dx="8" class="note">{ratio}</tspan></text>'
            )
    yield '<text x="16" class="note">Shorter is faster. Each workload has a scale of its own.</text>'


def chart(entries: dict[str, results.Entry]) -> str:
    """Draw an SVG bar chart of the time of each workload that has a target against a peer."""
    lines = [f'<g transform="translate(0 {_LINE * n + 6})">{line}</g>' for n, line in enumerate(_lines(entries), 1)]
    height = _LINE * (len(lines) + 1)
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{height}"',
            f' viewBox="0 0 {_WIDTH} {height}" role="img">',
            f"<title>The time of megadiff and its peers, by workload</title><style>{_STYLE}</style>",
            '<rect class="page" width="100%" height="100%"/>',
            *lines,
            "</svg>\n",
        ]
    )


def main() -> None:
    """Write the chart and print the tables."""
    parser = argparse.ArgumentParser("python -m benchmarks.draw", description=__doc__)
    parser.add_argument("--results", type=Path, default=FOLDER / "results.json")
    parser.add_argument("--chart", type=Path, default=FOLDER / "results.svg", help="where to write the SVG file")
    options = parser.parse_args()
    if not (saved := results.load(options.results)):
        parser.error(f"{options.results} holds no results. Run python -m benchmarks first.")
    options.chart.write_text(chart(saved.get("speed", {})))
    print(results.tables(saved, with_targets=False))


if __name__ == "__main__":
    main()

"""Draws weft beside its peers from the figures of `make bench`: plot.py bench.json >peers.svg"""

import json
import sys
from html import escape
from pathlib import Path

WIDTH, LABELS, BARS, LINE = 720, 150, 480, 22
OWN, PEER = "#1f6feb", "#8c959f"


def panels(rows: dict[str, float]) -> list[tuple[str, list[tuple[str, float]]]]:
    clock_ns = rows["one clock read"]
    flood = rows["8 processes flat out"]
    traced_ns = rows["traced C call"] * clock_ns
    python_ns = rows["python -m weft, added to a call"]
    return [
        ("A span, ns (less is better)", [
            ("two clock reads", 2 * clock_ns),
            ("weft", rows["span"] * clock_ns),
            ("uftrace", rows["uftrace span"] * clock_ns),
            ("LTTng-UST", rows["LTTng-UST span"] * clock_ns),
        ]),
        ("Eight processes without loss, M events/s (more is better)", [
            ("weft", flood), ("LTTng-UST", flood / rows["8 processes, against LTTng-UST"]),
        ]),
        ("A traced C call, ns (less is better)", [
            ("weft", traced_ns), ("uftrace", traced_ns / rows["traced C call, of uftrace's"]),
        ]),
        ("A traced Python call, ns (less is better)", [
            ("weft", python_ns), ("viztracer", python_ns / rows["python -m weft / viztracer"]),
        ]),
    ]


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{escape(words)}</text>'


def main(path: str) -> None:
    rows = {row["name"]: row["measured"] for row in json.loads(Path(path).read_text())}
    parts, y = [], 0
    for title, bars in panels(rows):
        y += LINE + 8
        parts.append(text(12, y, title, 'font-weight="bold"'))
        for name, value in bars:
            y += LINE
            width = BARS * value / max(other for _, other in bars)
            fill = OWN if name == "weft" else PEER
            parts += [
                text(LABELS - 8, y, name, 'text-anchor="end"'),
                f'<rect x="{LABELS}" y="{y - 13}" width="{width:.0f}" height="17" fill="{fill}"/>',
                text(LABELS + width + 6, y, f"{value:.3g}"),
            ]
    print(f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{y + LINE}"')
    print(' font-family="sans-serif" font-size="14"><rect width="100%" height="100%" fill="#fff"/>')
    print("\n".join(parts) + "\n</svg>")


if __name__ == "__main__":
    main(sys.argv[1])

"""Every command, on tiny, usual and ten-times inputs and on every shape, by its CPU time."""

import json
import os
import time

from live import check_count, status, weftd
from run import Bench
from shapes import PLAIN, SCATTERED, SHAPES, Shape

USUAL = 1 / 8  # of a full buffer: 1.6 M plain events
# Each command, and the file that it reads.
READERS = {
    "convert to pftrace": ("in.pftrace", ["convert", "-o", "/dev/null", "--format=pftrace"]),
    "convert from json": ("in.json", ["convert", "-o", "/dev/null", "--format=pftrace"]),
    "convert from txt": ("in.txt", ["convert", "-o", "/dev/null", "--format=pftrace"]),
    "convert to txt": ("in.pftrace", ["convert", "-o", "/dev/null", "--format=txt"]),
    "convert to folded": ("in.pftrace", ["convert", "-o", "/dev/null", "--format=folded"]),
    "convert to otlp": ("in.pftrace", ["convert", "-o", "/dev/null", "--format=otlp"]),
    "query": ("in.pftrace", ["query"]),
    "report": ("in.pftrace", ["report"]),
    "report --json": ("in.pftrace", ["report", "--json"]),
    "report --html": ("in.pftrace", ["report", "--html", "-o", "/dev/null"]),
    "diff": ("in.pftrace", ["diff", "in.pftrace"]),
    "explain": ("in.pftrace", ["explain", "--span"]),
}
Costs = dict[str, tuple[float, float]]
LIVE = ["status", "ps", "categories", "counters", "dumps", "doctor", "trigger list", "mark x"]


def dump(bench: Bench, name: str) -> int:
    """Returns the file's size before compression, which shrinks some shapes more than others."""
    bench.run("weft", "dump", "-o", name)
    if not name.endswith(".pftrace"):
        return (bench.tmp / name).stat().st_size
    bench.run("weft", "dump", "-o", f"{name}.gz")
    return int.from_bytes((bench.tmp / f"{name}.gz").read_bytes()[-4:], "little")


def costs(bench: Bench, shape: Shape, scale: float) -> Costs:
    """Returns each reader's seconds, and its seconds for a byte of its input."""
    shape.emit(bench, scale)
    sizes = {name: dump(bench, name) for name in {name for name, _ in READERS.values()}}
    report = bench.run("weft", "report", "in.pftrace", "--json", "--top=1")
    spans = json.loads(report.stdout)["spans"]
    found = {}
    for command, (name, words) in READERS.items():
        if command in ("explain", "diff") and not spans:
            continue
        before = [spans[0]["name"]] if command == "explain" else []
        after = ["select count(*) from slice"] if command == "query" else []
        seconds = bench.best_of(3, "weft", *words, *before, name, *after).cpu_s
        found[command] = (seconds, seconds / sizes[name])
    return found


def measure_live(bench: Bench, label: str) -> None:
    for command in LIVE:
        seconds = bench.best_of(3, "weft", *command.split()).wall_s
        target = 50 if command in ("status", "ps") else None
        bench.record(f"weft {command}, {label}", seconds * 1e3, "ms", target)


def measure_living(bench: Bench, count: int, spans: int) -> None:
    """The processes of a shape have ended, and the live views leave those out."""
    bench.run("weft", "clear")
    reader, writer = os.pipe()
    children = [
        bench.spawn("events", "linger", spans, stdin=reader, stdout=None) for _ in range(count)
    ]
    time.sleep(2)
    listed = json.loads(bench.run("weft", "ps", "--json").stdout)["processes"]
    check_count("ps", sum(len(t["spans"]) for p in listed for t in p["threads"]), count)
    for command in ("ps", "top"):
        seconds = bench.best_of(5, "weft", command).wall_s
        bench.record(f"weft {command}, {count:,} living processes", seconds * 1e3, "ms", 50)
    os.close(reader)
    os.close(writer)
    for child in children:
        child.wait()


def measure(bench: Bench) -> None:
    with weftd(bench, "--buffer", "128M"):
        tiny, usual = costs(bench, PLAIN, 1e-4), costs(bench, PLAIN, USUAL)
        events = status(bench)["events"]["kept"]
        large = costs(bench, PLAIN, 10 * USUAL)
        scattered = [costs(bench, shape, USUAL) for shape in SCATTERED]
        others = {}
        for shape in SHAPES:
            others[shape.name] = costs(bench, shape, USUAL)
            if shape.processes > 1000:
                measure_live(bench, shape.name)
                measure_living(bench, shape.processes, int(shape.count * USUAL))
    for command, (seconds, per_byte) in usual.items():
        note = f"{tiny[command][0] * 1e3:.1f} ms on a tiny file"
        bench.record(command, seconds * 1e9 / events, "ns an event", note=note)
        bench.record(f"{command}, 10x the size", large[command][1] / per_byte, "x per byte", 1.5)
        ranked = sorted(((c[command][1], name) for name, c in others.items() if command in c))[::-1]
        note = ", ".join(f"{name} {cost / per_byte:.1f}" for cost, name in ranked[:3])
        bench.record(f"{command}, worst shape", ranked[0][0] / per_byte, "x per byte", 3, note=note)
        worst = max(found[command][1] for found in scattered)
        bench.record(f"{command}, scattered", worst / per_byte, "x per byte")

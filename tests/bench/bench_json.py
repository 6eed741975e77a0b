"""Reading Chrome JSON, beside Python's json module and Perfetto; and memory on a 2 GB file."""

import os
import random
import sys
from pathlib import Path

from run import Bench, Cost

BLOCK_SPANS = 10_000
PYTHON_LOAD = "import json, sys; print(len(json.load(open(sys.argv[1]))['traceEvents']))"


def write_trace(path: Path, megabytes: int) -> int:
    """Spans of 16 threads, a quarter with arguments, in blocks out of order. Returns how many."""
    chance = random.Random(1)
    block = ",\n".join(
        f'{{"ph":"X","cat":"db","name":"span{chance.randrange(100)}","pid":{4000 + i % 4},'
        f'"tid":{4000 + i % 16},"ts":@{i:04}.{chance.randrange(1000):03},'
        f'"dur":{chance.randrange(15000) / 1000:.3f}'
        + ("}" if i % 4 else f',"args":{{"rows":{i},"sql":"select {i}"}}}}')
        for i in range(BLOCK_SPANS)
    ).encode()
    blocks = list(range(1, megabytes * 10**6 // len(block) + 1))
    chance.shuffle(blocks)
    with path.open("wb") as out:
        for position, number in enumerate(blocks):
            out.write(b",\n" if position else b'{"traceEvents":[\n')
            out.write(block.replace(b"@", b"%d" % (2 * number)))
        out.write(b"]}\n")
    return len(blocks) * BLOCK_SPANS


def expect(wanted: str, output: str) -> None:
    if wanted not in output:
        raise RuntimeError(f"expected {wanted} in: {output}")


def convert(bench: Bench, path: Path, spans: int, runs: int, to: str) -> Cost:
    cost = bench.best_of(runs, "weft", "convert", path, "-o", os.devnull, "--format", to)
    expect(f"{2 * spans:,} events", cost.stderr)
    return cost


def measure_speed(bench: Bench) -> None:
    path = bench.tmp / "spans.json"
    spans = write_trace(path, 100)
    megabytes = path.stat().st_size / 1e6

    peers = {"Python's json": bench.best_of(2, sys.executable, "-c", PYTHON_LOAD, path)}
    if bench.has_peer("node") and bench.has_peer("micromamba"):
        oracle = bench.source / "tests/tools/perfetto-sql"
        peers["Perfetto"] = bench.run("node", oracle, path, "select count(*) from slice")
    for name, cost in peers.items():
        expect(str(spans), cost.stdout)
        bench.record(f"JSON read by {name}", megabytes / cost.wall_s, "MB/s")

    ours = convert(bench, path, spans, 3, "pftrace")
    note = f"{spans:,} spans, also sorted and written as protobuf"
    bench.record("JSON read by weft", megabytes / ours.wall_s, "MB/s", at_least=150, note=note)
    fastest_s = min(cost.wall_s for cost in peers.values())
    bench.record("JSON read, against the faster peer", fastest_s / ours.wall_s, "x", at_least=2)


def measure_memory(bench: Bench) -> None:
    path = bench.tmp / "spans.json"
    spans = write_trace(path, 2000)
    cost = convert(bench, path, spans, 1, "json")
    note = f"{spans:,} spans in {cost.wall_s:.1f} s"
    bench.record("2 GB of JSON converted, memory", cost.peak_mib, "MiB", at_most=256, note=note)


def measure(bench: Bench) -> None:
    measure_speed(bench)
    measure_memory(bench)

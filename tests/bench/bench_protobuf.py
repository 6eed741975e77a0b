"""Perfetto protobuf: the writer alone under hard loads, and reading beside the real Perfetto."""

import re

from run import Bench

# Name; threads, names, spans a turn and arguments; the targets in ns and bytes an event.
# With 100,000 names in random order each span misses the cache, and its name's id takes 3 bytes.
LOADS = [
    ("4,000 threads", (4000, 20, 500, 0), 12, 13),
    ("100,000 names", (16, 100_000, 1000, 0), None, None),
    ("three arguments", (8, 20, 1000, 1), 12, None),
    ("plain spans", (8, 20, 1000, 0), 12, 13),
]


def cost_of(bench: Bench, load: tuple[int, ...]) -> list[tuple[float, float]]:
    """The CPU ns and the bytes of an event, without compression and with it."""
    costs = []
    for pack in (0, 1):
        runs = [bench.run("protobuf_cost", "/dev/null", *load, pack).stdout for _ in range(3)]
        costs.append(min((float(run.split()[1]), float(run.split()[2])) for run in runs))
    return costs


def write(bench: Bench) -> int:
    """Leaves the plain spans in big.pftrace, and returns how many events they are."""
    for name, load, most_ns, most_bytes in LOADS:
        (cpu_ns, plain_bytes), (packed_ns, packed_bytes) = cost_of(bench, load)
        note = f"{packed_ns:.3g} with compression, which has its own thread"
        bench.record(f"protobuf writer, {name}", cpu_ns, "ns/event", at_most=most_ns, note=note)
        note = f"{plain_bytes:.3g} before compression"
        bench.record(f"protobuf size, {name}", packed_bytes, "B/event", most_bytes, note=note)
    return int(bench.run("protobuf_cost", "big.pftrace", *LOADS[-1][1], 1).stdout.split()[0])


def measure(bench: Bench) -> None:
    events = write(bench)
    cost = bench.best_of(3, "weft", "convert", "big.pftrace", "-o", "out.pftrace")
    assert f"{events:,} events" in cost.stderr
    rate = events / cost.wall_s
    bench.record("read protobuf", rate / 1e6, "M events/s", at_least=15, note="and write it again")
    bench.record("read protobuf, peak memory", cost.peak_mib, "MiB", at_most=256)
    packed = bench.best_of(3, "weft", "convert", "big.pftrace", "-o", "out.pftrace.gz")
    bench.record("the same with gzip output", packed.wall_s / cost.wall_s, "x the time")

    if bench.has_peer("node") and bench.has_peer("micromamba"):
        bench.run("weft", "convert", "big.pftrace", "--to", "40ms", "-o", "part.pftrace")
        sql = "select 2 * count(*), (select value from stats where name = '{}') from slice"
        tool = bench.source / "tests/tools/perfetto-sql"
        peer = bench.run("node", tool, "part.pftrace", sql.format("parse_trace_duration_ns"))
        loaded, load_ns = map(int, re.findall(r"\d+", peer.stdout.splitlines()[-1]))
        bench.record("read protobuf, against perfetto-sql", rate * load_ns / loaded / 1e9, "x")

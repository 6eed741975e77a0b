"""`weft dump` of a full buffer, on plain spans and on shapes that it was not tuned to."""

from live import at_once, status, weftd
from run import Bench

# The name, then how many processes run `events` with which arguments.
SHAPES: list[tuple[str, int, tuple[object, ...]]] = [
    ("1,000 threads", 1, ("span", 6000, 1000)),
    ("2,000 processes", 2000, ("span", 3000)),
    ("100,000 names", 1, ("names", 3_000_000)),
    ("arguments", 1, ("args", 3_000_000)),
    ("long strings", 1, ("long_text", 100_000)),
    ("deep nesting", 1, ("deep", 6_000_000)),
    ("async spans", 1, ("async", 5_000_000)),
    ("flows", 1, ("flow", 5_000_000)),
    ("counters", 1, ("counter", 5_000_000)),
    ("own times", 1, ("timed", 3_000_000)),
]


def dump(bench: Bench, name: str, runs: int = 3) -> tuple[float, float, int]:
    """Returns the seconds, the peak MiB and the size of the file."""
    path = bench.tmp / name
    best = (1e9, 0.0, 0)
    for _ in range(runs):
        cost = bench.run("weft", "dump", "-o", path)
        best = min(best, (cost.wall_s, cost.peak_mib, path.stat().st_size))
        path.unlink()
    return best


def measure_plain(bench: Bench, label: str, runs: int) -> dict[str, float]:
    """Returns each format's seconds for a byte of buffer."""
    state = status(bench)
    events, per_byte = state["events"]["kept"], {}
    for kind, target in (("pftrace", 3.6), ("json", 6)):
        seconds, peak_mib, size = dump(bench, f"out.{kind}", runs)
        note = f"{events / seconds / 1e6:.3g} M events/s"
        reads = seconds * 1e9 / events / bench.clock_ns
        bench.record(f"dump {label} to {kind}", reads, "clock reads an event", target, note=note)
        bench.record(f"dump {label} to {kind}, memory", peak_mib, "MiB", 64)
        if kind == "pftrace":
            bench.record(f"dump {label} to {kind}, size", size / events, "bytes an event", 13)
        per_byte[kind] = seconds / state["buffer"]["used"]
    return per_byte


def measure_shape(bench: Bench, name: str, plain: dict[str, float], suffix: str = "") -> None:
    used = status(bench)["buffer"]["used"]
    for kind, plain_cost in plain.items():
        seconds, peak_mib, _ = dump(bench, f"out.{kind}{suffix}", 2)
        note = f"{seconds:.2f} s, {peak_mib:.0f} MiB"
        ratio = seconds / used / plain_cost
        bench.record(f"dump to {kind}: {name}", ratio, "x plain, per byte", 3, note=note)


def measure(bench: Bench) -> None:
    with weftd(bench):
        bench.record("dump of an empty buffer", dump(bench, "out.pftrace")[0] * 1e3, "ms")
        at_once(bench, 4, "events", "span", 1_000_000, 4)
        plain = measure_plain(bench, "64 MiB", 3)
        measure_shape(bench, "gzip", plain, ".gz")
        for name, processes, arguments in SHAPES:
            bench.run("weft", "clear")
            for started in range(0, processes, 100):
                at_once(bench, min(100, processes - started), "events", *arguments)
            measure_shape(bench, name, plain)
    with weftd(bench, "--buffer", "640M"):
        at_once(bench, 4, "events", "span", 4_000_000, 4)
        measure_plain(bench, "640 MiB", 1)

"""`weft dump` of a full buffer, on plain spans and on shapes that it was not tuned to."""

from typing import Optional

from live import status, weftd
from run import Bench
from shapes import PLAIN, SCATTERED, SHAPES


def dump(bench: Bench, name: str, runs: int = 3, saved: bool = True) -> tuple[float, float, int]:
    """Returns the seconds, the peak MiB and the file's size. Unsaved, the disk plays no part."""
    path = bench.tmp / name
    best = (1e9, 0.0, 0)
    for _ in range(runs):
        if not saved:
            path.symlink_to("/dev/null")
        cost = bench.run("weft", "dump", "-o", path)
        best = min(best, (cost.wall_s, cost.peak_mib, path.stat().st_size))
        path.unlink()
    return best


def measure_plain(bench: Bench, label: str, runs: int, saved: bool = True) -> dict[str, float]:
    """Returns each format's seconds for a byte of buffer."""
    state = status(bench)
    events, per_byte = state["events"]["kept"], {}
    for kind, target in (("pftrace", 3.6), ("json", 6)):
        seconds, peak_mib, size = dump(bench, f"out.{kind}", runs, saved)
        note = f"{events / seconds / 1e6:.3g} M events/s"
        reads = seconds * 1e9 / events / bench.clock_ns
        bench.record(f"dump {label} to {kind}", reads, "clock reads an event", target, note=note)
        bench.record(f"dump {label} to {kind}, memory", peak_mib, "MiB", 64)
        if kind == "pftrace" and saved:
            bench.record(f"dump {label} to {kind}, size", size / events, "bytes an event", 13)
        per_byte[kind] = seconds / state["buffer"]["used"]
    return per_byte


def measure_shape(
    bench: Bench, name: str, plain: dict[str, float], limit: Optional[float] = 3, suffix: str = ""
) -> None:
    used = status(bench)["buffer"]["used"]
    for kind, plain_cost in plain.items():
        seconds, peak_mib, _ = dump(bench, f"out.{kind}{suffix}", 3)
        note = f"{seconds:.2f} s, {peak_mib:.0f} MiB"
        ratio = seconds / used / plain_cost
        bench.record(f"dump to {kind}: {name}", ratio, "x plain, per byte", limit, note=note)


def measure(bench: Bench) -> None:
    with weftd(bench):
        bench.record("dump of an empty buffer", dump(bench, "out.pftrace")[0] * 1e3, "ms")
        PLAIN.emit(bench)
        plain = measure_plain(bench, "64 MiB", 5)
        measure_shape(bench, "gzip", plain, suffix=".gz")
        for shape in SHAPES + SCATTERED:
            shape.emit(bench)
            measure_shape(bench, shape.name, plain, 3 if shape in SHAPES else None)
    with weftd(bench, "--buffer", "640M"):
        PLAIN.emit(bench, 10)
        measure_plain(bench, "640 MiB, unsaved,", 1, saved=False)

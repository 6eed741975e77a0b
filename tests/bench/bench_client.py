"""What trace points cost a program and the daemon, beside the bare clock, LTTng and uftrace."""

import re
import time
from pathlib import Path
from typing import Optional

from live import Lttng, at_once, check_count, status, weftd
from run import Bench

COUNT = 10_000_000
# The form in events.c, its name, the events in one repetition, and its target in clock reads.
FORMS: list[tuple[str, str, int, Optional[float]]] = [
    ("span", "span", 2, 2 * 1.25),
    ("args", "span with two integers and a string", 2, 2 * 1.75),
    ("dynamic", "span with a run-time name", 2, None),
    ("instant", "instant", 1, None),
    ("counter", "counter", 1, 1.4),
    ("async", "async begin or end, with one tracing thread", 1, 1.5),
    ("departure", "flow out", 1, 1.5),
    ("timed", "event with its own time, on a track", 1, 1.5),
    ("request", "new chain, span, child and traceparent", 3, None),
    ("serve", "span in a chain from a traceparent", 3, None),
    ("end_args", "span with an integer at its end", 2, None),
    ("deep", "span among 200 nested ones", 2, None),
    ("complete", "WEFT_COMPLETE", 2, 1.5),
    ("step", "WEFT_STEP", 1, None),
    ("enabled", "WEFT_ENABLED", 0, None),
    ("thread_name", "weft_thread_name", 0, None),
    ("hit", "WEFT_HIT", 0, 0.5),
    ("named_hit", "hit by a run-time name", 0, None),
]


def cost_ns(bench: Bench, form: str, events: int, count: int = COUNT, threads: int = 1) -> float:
    bench.run("weft", "clear")
    ns = float(bench.run("events", form, count, threads).stdout)
    counts = status(bench)["events"]
    check_count(form, counts["kept"] + counts["overwritten"], events * count * threads)
    if form.endswith("hit"):
        hits = re.findall(r":(\d+)$", bench.run("weft", "counters").stdout, re.M)
        check_count(form, int(hits[0]), count * threads)
    return ns


def in_reads(bench: Bench, name: str, ns: float, at_most: Optional[float] = None) -> None:
    bench.record(name, ns / bench.clock_ns, "clock reads", at_most, note=f"{ns:.3g} ns")


def record_answer(bench: Bench, ns: float) -> None:
    """An event that may answer another thread must wait for earlier loads to read the clock."""
    name = "flow in, or async end among threads"
    bare_ns = float(bench.run("clock_cost", "ordered").stdout)
    reads, best = ns / bench.clock_ns, bare_ns / bench.clock_ns
    bench.record(name, reads, "clock reads", 1.5, note=f"{ns:.3g} ns", best=best)
    bench.record("the same, against a bare ordered read", ns / bare_ns, "x", 1.6)


def measure_forms(bench: Bench, pid: int) -> float:
    """Returns the cost of a span."""
    # In turns, so that a busy moment of the machine favours none of them.
    timed = [(form, events) for form, _, events, _ in FORMS] + [("chained", 2), ("arrival", 1)]
    rounds = [{form: cost_ns(bench, form, events) for form, events in timed} for _ in range(3)]
    costs = {form: min(times[form] for times in rounds) for form, _ in timed}
    for form, name, _, target in FORMS:
        in_reads(bench, name, costs[form], target)
    record_answer(bench, costs["arrival"])
    shared_ns = cost_ns(bench, "hit", 0, threads=2)
    in_reads(bench, "WEFT_HIT, two threads on one counter", shared_ns, 0.5)
    bench.record("span in a chain", costs["chained"] / costs["span"], "x plain", 1.15)

    before = bench.cpu_s(pid)
    cost_ns(bench, "span", 2, 5 * COUNT)
    in_reads(bench, "daemon CPU per span", (bench.cpu_s(pid) - before) * 1e9 / (5 * COUNT), 0.5)
    kept = status(bench)["events"]["kept"]
    bench.record("plain spans in 64 MiB", kept / 1e6, "M events", at_least=7.5)

    _, tail, worst = map(float, bench.run("events", "tail", COUNT).stdout.split())
    bench.record("span, p99.9", tail - bench.clock_ns, "ns")
    bench.record("span, maximum", worst / 1e3, "us", note="includes interrupts and preemption")
    return costs["span"]


def measure_flood(bench: Bench) -> float:
    """Returns the events a second."""
    bench.run("weft", "clear")
    seconds = at_once(bench, 8, "events", "span", 2 * COUNT)
    counts = status(bench)["events"]
    check_count("flood", counts["emitted"], 8 * 4 * COUNT)
    bench.record("8 processes flat out", counts["emitted"] / seconds / 1e6, "M events/s")
    bench.record("8 processes flat out, lost", counts["lost"], "events", 0)
    return float(counts["emitted"] / seconds)


def measure_idle(bench: Bench, pid: int) -> None:
    def wakeups() -> int:
        texts = (path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/status"))
        return sum(int(re.findall(r"\nvoluntary_ctxt_switches:\s+(\d+)", t)[0]) for t in texts)

    time.sleep(0.5)
    before = wakeups()
    time.sleep(5)
    bench.record("idle daemon, wake-ups", (wakeups() - before) / 5, "a second", 1)
    bench.record("idle daemon, RSS", bench.rss_mib(pid), "MiB", 3)


def measure_start(bench: Bench) -> None:
    stripped = bench.tmp / "libweft.so"
    bench.run("strip", "-o", stripped, bench.build / "client/.libs/libweft.so")
    bench.record("libweft.so, stripped", stripped.stat().st_size / 1024, "KiB", 48)

    source = bench.tmp / "one.c"
    source.write_text('#include <weft.h>\nint main(void) { WEFT_INSTANT("bench", "start"); }\n')
    compiler = ["cc", "-O2", f"-I{bench.source}/include", source]
    bench.run(*compiler, "-DWEFT_DISABLE", "-o", "plain")
    bench.run(*compiler, stripped, f"-Wl,-rpath,{bench.build}/client/.libs", "-o", "traced")
    bench.run("weft", "clear")
    plain, traced = (bench.best_of(200, name).wall_s for name in ("./plain", "./traced"))
    check_count("start", status(bench)["events"]["kept"], 200)
    bench.record("added to a process's start and exit", (traced - plain) * 1e3, "ms", 0.3)


def measure_peers(bench: Bench, span_ns: float, rate: float) -> None:
    if bench.has_peer("lttng") and bench.has_peer("babeltrace2"):
        lttng = Lttng(bench)
        try:
            peer_ns, peer_rate = lttng.record(1, COUNT // 4)[0], lttng.record(8, COUNT // 20)[1]
            with_ids_ns = lttng.record(1, COUNT // 4, with_ids=True)[0]
        finally:
            lttng.close()
        in_reads(bench, "LTTng-UST span", peer_ns)
        in_reads(bench, "LTTng-UST span, with pid and tid", with_ids_ns)
        best = peer_ns / bench.clock_ns / 2
        bench.record("span, against LTTng-UST", peer_ns / span_ns, "x faster", None, 8, best=best)
        bench.record("span, against LTTng-UST with pid and tid", with_ids_ns / span_ns, "x faster")
        note = f"LTTng: {peer_rate / 1e6:.3g} M events/s"
        bench.record("8 processes, against LTTng-UST", rate / peer_rate, "x faster", None, 8, note)
    if bench.has_peer("uftrace"):
        source = bench.source / "tests/bench/peer_spans.c"
        bench.run("cc", "-O2", "-pg", f"-I{bench.source}/include", source, "-o", "calls")
        peer_ns = float(bench.run("uftrace", "record", "--no-event", "./calls", COUNT // 2).stdout)
        calls = re.findall(r"(\d+) +span$", bench.run("uftrace", "report").stdout, re.M)
        check_count("uftrace", 2 * int(calls[0]), COUNT)
        in_reads(bench, "uftrace span", peer_ns)
        bench.record("span, against uftrace", peer_ns / span_ns, "x faster", at_least=2)


def measure(bench: Bench) -> None:
    in_reads(bench, "span with no daemon", float(bench.run("events", "span", 10**8).stdout), 0.2)
    with weftd(bench) as pid:
        measure_idle(bench, pid)
        span_ns = measure_forms(bench, pid)
        rate = measure_flood(bench)
        measure_start(bench)
        bench.run("weft", "stop")
        in_reads(bench, "span while off", cost_ns(bench, "span", 0, 10**8), 0.1)
    measure_peers(bench, span_ns, rate)

"""What armed rules cost, how soon they fire, and how soon the live commands answer under load."""

import json
import statistics
import subprocess
import time
from typing import Any

from live import at_once, check_count, status, weftd
from run import Bench

COUNT = 10_000_000
RULES = [
    "--span span --longer-than 10s",
    "--span * --longer-than 20s",
    "--span request --longer-than 1ms",
    "--span db.* --longer-than 100ms --categories db",
    "--span span --open-for 30s",
    "--span stuck --open-for 100ms",
    "--span request --dies",
    "--counter queue --above 1000",
    "--instant retry*",
    "--reason deadline*",
]


def daemon_ns(bench: Bench, pid: int, form: str, count: int) -> tuple[float, float]:
    """Returns what one repetition costs the program and the daemon."""
    bench.run("weft", "clear")
    before = bench.cpu_s(pid)
    ns = float(bench.run("events", form, count).stdout)
    counts = status(bench)["events"]
    events = count if form == "async" else 2 * count
    check_count(form, counts["kept"] + counts["overwritten"], events)
    return ns, (bench.cpu_s(pid) - before) * 1e9 / count


def measure_cost(bench: Bench, pid: int) -> None:
    plain_ns, _ = daemon_ns(bench, pid, "span", 5 * COUNT)
    for i, rule in enumerate(RULES):
        bench.run("weft", "trigger", "add", f"rule{i}", *rule.split(), "--after", "0s")
    for form, name, target in [
        ("dynamic", "span with a run-time name", 1),
        ("args", "span with arguments", 1),
        ("async", "async begin or end", 1),
        ("span", "span", 1),
    ]:
        armed_ns, cpu_ns = daemon_ns(bench, pid, form, 5 * COUNT)
        reads = cpu_ns / bench.clock_ns
        note = f"{cpu_ns:.3g} ns"
        bench.record(f"ten rules, daemon CPU per {name}", reads, "clock reads", target, note=note)
    bench.record("ten rules, a client's span", armed_ns / plain_ns, "x without", 1.05)

    for form, count, name in [("span", 2 * COUNT, ""), ("async", 4 * COUNT, " with async spans")]:
        bench.run("weft", "clear")
        at_once(bench, 8, "events", form, count)
        counts = status(bench)["events"]
        check_count("flood", counts["emitted"], 8 * 4 * COUNT)
        bench.record(f"ten rules, 8 processes flat out{name}, lost", counts["lost"], "events", 0)


def dumps(bench: Bench) -> Any:
    return json.loads(bench.run("weft", "dumps", "--json").stdout)["dumps"]


def measure_firing(bench: Bench) -> None:
    bench.run("weft", "clear")
    bench.run("weft", "trigger", "add", "rule5", *RULES[5].split(), "--cooldown", "0s")
    for _ in range(10):
        bench.run("weft", "span", "stuck", "--", "sleep", "0.37")
    time.sleep(2)
    late_ms = [dump["duration_ns"] / 1e6 - 100 for dump in dumps(bench)]
    check_count("hangs", len(late_ms), 10)
    bench.record("a hang fires, at worst of 10", max(late_ms), "ms late", 250)


def measure_answers(bench: Bench, when: str) -> None:
    for command in ("status", "ps"):
        costs = [bench.run("weft", command) for _ in range(21)]
        times, cpu_ms = [cost.wall_s * 1e3 for cost in costs], min(c.cpu_s for c in costs) * 1e3
        note = f"median of 21; slowest {max(times):.0f} ms; {cpu_ms:.1f} ms of CPU"
        bench.record(f"weft {command}, {when}", statistics.median(times), "ms", 50, note=note)


def measure_load(bench: Bench) -> None:
    floods = [bench.spawn("events", "span", 10**12) for _ in range(8)]
    try:
        time.sleep(1)
        measure_answers(bench, "8 processes flat out")
        stalled = bench.spawn("weft", "dump", "-o", "-", stderr=subprocess.DEVNULL)
        assert stalled.stdout and stalled.stdout.buffer.read(1)  # type: ignore[attr-defined]
        measure_answers(bench, "and a dump that nobody reads")
        bench.record("weft top, one view", bench.run("weft", "top").cpu_s * 1e3, "ms of CPU")
        bench.record("lost meanwhile", status(bench)["events"]["lost"], "events", 0)
        stalled.kill()
    finally:
        for flood in floods:
            flood.kill()
            flood.wait()


def measure(bench: Bench) -> None:
    with weftd(bench) as pid:
        measure_cost(bench, pid)
        measure_firing(bench)
        measure_load(bench)

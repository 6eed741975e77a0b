"""`weft report` and `weft explain` on 10 M events: plain, in chains and of many names."""

import json
from typing import Optional

from live import check_count
from run import Bench

SPANS = 5_000_000
THREADS = 4


def record(bench: Bench, form: str, threads: int) -> None:
    """The spans of one form in events.c, all during one span called "job"."""
    command = ("weft", "span", "job", "--", "events", form, SPANS // threads, threads)
    bench.run("weft", "record", "--kernel", "none", "-o", "t.pftrace", "--", *command)


def report(bench: Bench, name: str, at_most_s: Optional[float] = None) -> None:
    cost = bench.best_of(3, "weft", "report", "t.pftrace", "--json", "--top", 30)
    check_count(name, json.loads(cost.stdout)["totals"]["spans"], SPANS + 1)
    bench.record(name, cost.wall_s, "s", at_most=at_most_s)
    bench.record(f"{name}, peak memory", cost.peak_mib, "MiB", at_most=256)


def explain(bench: Bench, name: str, span: str, count: int) -> None:
    cost = bench.best_of(3, "weft", "explain", "t.pftrace", "--span", span, "--json")
    answer = json.loads(cost.stdout)
    check_count(name, answer["count"], count)
    assert sum(part["ns"] for part in answer["path"]) == answer["span"]["dur_ns"]
    bench.record(name, cost.wall_s, "s", at_most=2.4)
    bench.record(f"{name}, peak memory", cost.peak_mib, "MiB", at_most=256)


def measure(bench: Bench) -> None:
    record(bench, "span", THREADS)
    report(bench, "report, 10 M events", 1.2)
    cost = bench.best_of(3, "weft", "report", "t.pftrace", "-o", "page.html")
    bench.record("report as HTML, 10 M events", cost.wall_s, "s")
    explain(bench, "explain, 10 M events", "span", SPANS)
    explain(bench, "explain a span around 10 M events", "job", 1)

    record(bench, "request", 1)
    report(bench, "report, 10 M events of chained requests", 1.2)
    explain(bench, "explain, 10 M events of chained requests", "request", SPANS)

    record(bench, "names", 1)
    report(bench, "report, 10 M events of 100,000 names")

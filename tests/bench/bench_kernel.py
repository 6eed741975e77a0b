"""What the sched source costs on a pipe ping-pong, beside `perf sched record`."""

import json
import os
from typing import NamedTuple

from live import status, weftd
from run import Bench

ROUNDS = 300_000
SWITCHES = 2 * ROUNDS
RUNS = 5
PINGPONG = ("pingpong", ROUNDS)
# perf needs tracefs, which gets a mount namespace of its own if the host has none.
MOUNT = 'T=/sys/kernel/tracing; test -d $T/events || mount -t tracefs none $T; exec "$@"'
PERF = ("unshare", "-m", "sh", "-c", MOUNT, "sh", "perf", "sched", "record", "-q", "-o")
RECORD = ("weft", "record", "-o", "out.pftrace", "--")


class Run(NamedTuple):
    cpu_s: float  # of all that the command ran
    wall_s: float  # the ping-pong's own
    stored: float = 0  # bytes of buffer for each switch
    lost: int = 0


def timed(bench: Bench, *command: object) -> Run:
    cost = bench.run(*command)
    return Run(cost.cpu_s, float(cost.stdout))


def under_daemon(bench: Bench) -> Run:
    with weftd(bench, "--kernel", "sched"):
        bench.run("weft", "clear")
        pid = status(bench)["pid"]
        before_s = bench.cpu_s(pid)
        run = timed(bench, *PINGPONG)
        bench.run("weft", "stop")
        cpu_s = run.cpu_s + bench.cpu_s(pid) - before_s
        state = status(bench)
    lost = state["events"]["lost"]
    assert state["events"]["kept"] >= SWITCHES - lost
    return Run(cpu_s, run.wall_s, state["buffer"]["used"] / SWITCHES, lost)


def measure(bench: Bench) -> None:
    if os.geteuid():
        bench.missing("sched", "the tracepoints need root")
        return
    has_perf = bench.has_peer("perf")
    commands: dict[str, tuple[object, ...]] = {"bare": PINGPONG, "record": (*RECORD, *PINGPONG)}
    if has_perf:
        commands |= {"perf": (*PERF, "data", "--", *PINGPONG)}
        commands |= {"perf alone": (*PERF, "none", "--", "pingpong", 0)}
    # They take turns, so that a slow spell of the host falls on all of them.
    runs: dict[str, list[Run]] = {name: [] for name in (*commands, "weftd")}
    for _ in range(RUNS):
        runs["weftd"].append(under_daemon(bench))
        for name, command in commands.items():
            runs[name].append(timed(bench, *command))
    best = {name: min(some) for name, some in runs.items()}
    bare, lost = best["bare"], sum(run.lost for run in runs["weftd"])
    size = (bench.tmp / "out.pftrace").stat().st_size / SWITCHES
    report = json.loads(bench.run("weft", "report", "--json", "out.pftrace").stdout)
    bench.record("sched: events lost", lost + report["events"]["lost"], "events", 0)
    bench.record("sched: slowdown of a ping-pong", best["weftd"].wall_s / bare.wall_s, "x")
    if not has_perf:
        return

    perf_size = (bench.tmp / "data").stat().st_size / SWITCHES
    # perf's own start and end are left out, though weft's are not.
    perf_ns = (best["perf"].cpu_s - best["perf alone"].cpu_s - bare.cpu_s) / SWITCHES * 1e9
    bench.record("perf sched record: slowdown", best["perf"].wall_s / bare.wall_s, "x")
    for name, way in (("in weftd", "weftd"), ("weft record, with its file", "record")):
        ns = (best[way].cpu_s - bare.cpu_s) / SWITCHES * 1e9
        note = f"{ns:.0f} ns a switch; perf {perf_ns:.0f}"
        bench.record(f"sched: added CPU, {name}", ns / perf_ns, "x perf", 0.5, note=note)
    for name, count in (("in the buffer", best["weftd"].stored), ("in a .pftrace", size)):
        note = f"{count:.1f} bytes a switch; perf {perf_size:.0f}"
        bench.record(f"sched: bytes {name}", count / perf_size, "x perf", 0.5, note=note)

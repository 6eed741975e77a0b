"""What the sched source costs on a pipe ping-pong, beside `perf sched record`."""

import json
import os

from live import status, weftd
from run import Bench

ROUNDS = 300_000
SWITCHES = 2 * ROUNDS
RUNS = 3
PINGPONG = ("pingpong", ROUNDS)
# perf needs tracefs, which gets a mount namespace of its own if the host has none.
MOUNT = 'T=/sys/kernel/tracing; test -d $T/events || mount -t tracefs none $T; exec "$@"'


def least(bench: Bench, *command: object) -> tuple[float, float]:
    """The CPU seconds of all that the command ran, and the ping-pong's own wall seconds."""
    costs = [bench.run(*command) for _ in range(RUNS)]
    return min(c.cpu_s for c in costs), min(float(c.stdout) for c in costs)


def under_daemon(bench: Bench) -> tuple[float, float, float, int]:
    """The same, then the bytes of buffer for each switch, and the events lost."""
    with weftd(bench, "--kernel", "sched"):
        pid = status(bench)["pid"]
        before_s = bench.cpu_s(pid)
        cpu_s, wall_s = least(bench, *PINGPONG)
        bench.run("weft", "stop")
        cpu_s += (bench.cpu_s(pid) - before_s) / RUNS
        state = status(bench)
    assert state["events"]["kept"] >= RUNS * SWITCHES - state["events"]["lost"]
    return cpu_s, wall_s, state["buffer"]["used"] / RUNS / SWITCHES, state["events"]["lost"]


def measure(bench: Bench) -> None:
    if os.geteuid():
        bench.missing("sched", "the tracepoints need root")
        return
    bare_cpu_s, bare_wall_s = least(bench, *PINGPONG)
    cpu_s, wall_s, stored, lost = under_daemon(bench)
    record = ("weft", "record", "-o", "out.pftrace", "--", *PINGPONG)
    record_cpu_s, _ = least(bench, *record)
    size = (bench.tmp / "out.pftrace").stat().st_size / SWITCHES
    report = json.loads(bench.run("weft", "report", "--json", "out.pftrace").stdout)
    bench.record("sched: events lost", lost + report["events"]["lost"], "events", 0)
    bench.record("sched: slowdown of a ping-pong", wall_s / bare_wall_s, "x")
    if not bench.has_peer("perf"):
        return

    perf = ("unshare", "-m", "sh", "-c", MOUNT, "sh", "perf", "sched", "record", "-q", "-o", "data")
    perf_cpu_s, perf_wall_s = least(bench, *perf, "--", *PINGPONG)
    perf_size = (bench.tmp / "data").stat().st_size / SWITCHES
    # perf's own start and end are left out, though weft's are not.
    perf_cpu_s -= least(bench, *perf, "--", "pingpong", 0)[0]
    perf_ns = (perf_cpu_s - bare_cpu_s) / SWITCHES * 1e9
    bench.record("perf sched record: slowdown", perf_wall_s / bare_wall_s, "x")
    for name, seconds in (("in weftd", cpu_s), ("weft record, with its file", record_cpu_s)):
        ns = (seconds - bare_cpu_s) / SWITCHES * 1e9
        note = f"{ns:.0f} ns a switch; perf {perf_ns:.0f}"
        bench.record(f"sched: added CPU, {name}", ns / perf_ns, "x perf", 0.5, note=note)
    for name, count in (("in the buffer", stored), ("in a .pftrace", size)):
        note = f"{count:.1f} bytes a switch; perf {perf_size:.0f}"
        bench.record(f"sched: bytes {name}", count / perf_size, "x perf", 0.5, note=note)

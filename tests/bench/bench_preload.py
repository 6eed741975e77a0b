"""Every function of a C program beside uftrace, and redis under `weft record --libc`."""

import json
import math
import re
import socket
import statistics
import subprocess
import time
from contextlib import contextmanager
from typing import Iterator

from live import check_count
from run import Bench

CALLS = 5_000_000
SERVERS, PAIRS, REQUESTS = 12, 16, 15_000
SETTLE_S = 0.01  # so that the recorder's work does not slow the other server's turn


def count_spans(bench: Bench, name: str) -> int:
    spans = json.loads(bench.run("weft", "report", "out.pftrace", "--json").stdout)["spans"]
    return sum(span["count"] for span in spans if span["name"] == name)


def own_call_ns(bench: Bench) -> float:
    record = ["weft", "record", "--functions", "-o", "out.pftrace", "--"]
    cost_ns = float(bench.run(*record, "./hooked", CALLS).stdout)
    check_count("functions", count_spans(bench, "span"), CALLS)
    return cost_ns


def peer_call_ns(bench: Bench) -> float:
    cost_ns = float(bench.run("uftrace", "record", "--no-event", "./hooked", CALLS).stdout)
    calls = re.findall(r"(\d+) +span$", bench.run("uftrace", "report").stdout, re.M)
    check_count("uftrace", int(calls[0]), CALLS)
    return cost_ns


def measure_functions(bench: Bench) -> None:
    compiler = ["cc", "-O2", f"-I{bench.source}/include", bench.source / "tests/bench/peer_spans.c"]
    bench.run(*compiler, "-finstrument-functions", "-o", "hooked")
    tracers = [own_call_ns, peer_call_ns] if bench.has_peer("uftrace") else [own_call_ns]
    # In turns, so that a busy moment of the machine favours neither.
    rounds = [{tracer: tracer(bench) for tracer in tracers} for _ in range(3)]
    own_ns, *peers = (min(costs[tracer] for costs in rounds) for tracer in tracers)
    bench.record("traced C call", own_ns / bench.clock_ns, "clock reads", note=f"{own_ns:.3g} ns")
    for peer_ns in peers:
        note = f"uftrace: {peer_ns:.3g} ns"
        bench.record("traced C call, of uftrace's", own_ns / peer_ns, "x", 1 / 3, note=note)


@contextmanager
def redis(bench: Bench, *prefix: object) -> Iterator[int]:
    """A server on the first core. Gives its port."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    server = bench.spawn(
        *prefix, "taskset", "-c", 0,
        "redis-server", "--bind", "127.0.0.1", "--port", port, "--save", "",
        stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL,
    )
    ask = ["redis-cli", "-p", str(port)]
    while subprocess.run([*ask, "ping"], capture_output=True).returncode:
        time.sleep(0.02)
    try:
        yield port
    finally:
        subprocess.run([*ask, "shutdown", "nosave"])
        server.wait()


def redis_rate(bench: Bench, port: int) -> float:
    client = ["taskset", "-c", 1, "redis-benchmark", "-p", port]
    said = bench.run(*client, "-t", "set", "-n", REQUESTS, "--csv").stdout
    time.sleep(SETTLE_S)
    return float(said.splitlines()[1].split(",")[1].strip('"'))


def redis_losses(bench: Bench) -> list[float]:
    """The host's speed drifts by more than the effect, so two servers take short turns."""
    record = ["weft", "record", "--libc", "-o", "out.pftrace", "--"]
    losses = []
    with redis(bench) as plain, redis(bench, *record) as traced:
        for pair in range(PAIRS):
            order = (plain, traced) if pair % 2 else (traced, plain)
            rates = {port: redis_rate(bench, port) for port in order}
            losses.append(100 * (1 - rates[traced] / rates[plain]))
    check_count("redis", min(count_spans(bench, "write"), PAIRS * REQUESTS), PAIRS * REQUESTS)
    return losses


def middle_mean(values: list[float]) -> float:
    """Of the middle half. A median would show the whole ms that redis-benchmark counts in."""
    return statistics.mean(sorted(values)[len(values) // 4 : -(len(values) // 4)])


def measure_redis(bench: Bench) -> None:
    """With several pairs of servers, because where a process lies in memory matters too."""
    losses = [middle_mean(redis_losses(bench)) for _ in range(SERVERS)]
    error = statistics.stdev(losses) / math.sqrt(SERVERS)
    note = f"{SERVERS * PAIRS} pairs of turns; standard error {error:.2f}"
    bench.record("redis under --libc, rate lost", statistics.mean(losses), "%", 3, note=note)


def measure(bench: Bench) -> None:
    measure_functions(bench)
    if bench.has_peer("redis-server"):
        measure_redis(bench)

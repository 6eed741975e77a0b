"""Every function of a C program beside uftrace, and redis under `weft record --libc`."""

import json
import re
import socket
import statistics
import subprocess
import time

from live import check_count
from run import Bench

CALLS = 5_000_000
REQUESTS = 100_000
PAIRS = 21


def count_spans(bench: Bench, name: str) -> int:
    spans = json.loads(bench.run("weft", "report", "out.pftrace", "--json").stdout)["spans"]
    return sum(span["count"] for span in spans if span["name"] == name)


def measure_functions(bench: Bench) -> None:
    compiler = ["cc", "-O2", f"-I{bench.source}/include", bench.source / "tests/bench/peer_spans.c"]
    bench.run(*compiler, "-finstrument-functions", "-o", "hooked")
    record = ["weft", "record", "--functions", "-o", "out.pftrace", "--"]
    own_ns = float(bench.run(*record, "./hooked", CALLS).stdout)
    check_count("functions", count_spans(bench, "span"), CALLS)
    bench.record("traced C call", own_ns / bench.clock_ns, "clock reads", note=f"{own_ns:.3g} ns")
    if bench.has_peer("uftrace"):
        peer_ns = float(bench.run("uftrace", "record", "--no-event", "./hooked", CALLS).stdout)
        calls = re.findall(r"(\d+) +span$", bench.run("uftrace", "report").stdout, re.M)
        check_count("uftrace", int(calls[0]), CALLS)
        note = f"uftrace: {peer_ns:.3g} ns"
        bench.record("traced C call, of uftrace's", own_ns / peer_ns, "x", 1 / 3, note=note)


def redis_rate(bench: Bench, *prefix: object) -> float:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = str(probe.getsockname()[1])
    server = bench.spawn(
        *prefix, "taskset", "-c", 0,
        "redis-server", "--bind", "127.0.0.1", "--port", port, "--save", "",
        stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL,
    )
    while subprocess.run(["redis-cli", "-p", port, "ping"], capture_output=True).returncode:
        time.sleep(0.02)
    try:
        client = ["taskset", "-c", 1, "redis-benchmark", "-p", port]
        said = bench.run(*client, "-t", "set", "-n", REQUESTS, "--csv").stdout
    finally:
        subprocess.run(["redis-cli", "-p", port, "shutdown", "nosave"])
        server.wait()
    return float(said.splitlines()[1].split(",")[1].strip('"'))


def measure_redis(bench: Bench) -> None:
    """In alternating pairs, because one run varies by more than the effect."""
    record = ["weft", "record", "--libc", "-o", "out.pftrace", "--"]
    losses = []
    for _ in range(PAIRS):
        plain, traced = redis_rate(bench), redis_rate(bench, *record)
        check_count("redis", min(count_spans(bench, "write"), REQUESTS), REQUESTS)
        losses.append(100 * (1 - traced / plain))
    note = f"median of {PAIRS} pairs, from {min(losses):.1f} to {max(losses):.1f}"
    bench.record("redis under --libc, rate lost", statistics.median(losses), "%", 3, note=note)


def measure(bench: Bench) -> None:
    measure_functions(bench)
    if bench.has_peer("redis-server"):
        measure_redis(bench)

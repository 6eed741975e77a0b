"""The Python module: a span beside a lock and a bare call, and every call beside viztracer."""

import json
import math
import shutil
import sys
from typing import Any

from live import check_count, weftd
from python_costs import CALLS, ROUNDS, SPANS
from run import Bench

OUTPUT = ("-o", "out.pftrace", "--kernel=none")


def costs(bench: Bench, *command: object, kind: str) -> Any:
    script = bench.source / "tests/bench/python_costs.py"
    return json.loads(bench.run(*command, script, kind).stdout.splitlines()[0])


def recorded(bench: Bench, name: str) -> int:
    report = json.loads(bench.run("weft", "report", "out.pftrace", "--json").stdout)
    return sum(span["count"] for span in report["spans"] if span["name"] == name)


def measure_spans(bench: Bench, python: str) -> None:
    on = costs(bench, "weft", "record", *OUTPUT, "--", python, kind="spans")
    check_count("Python spans", recorded(bench, "work"), ROUNDS * SPANS)
    check_count("Python decorator", recorded(bench, "inner.<locals>.bare"), ROUNDS * SPANS)
    note = f"{on['span']:.0f} ns; the lock {on['lock']:.0f} ns"
    bench.record("Python span / with lock", on["span"] / on["lock"], "x", at_most=1.25, note=note)
    bench.record("Python span, two arguments", on["arguments"], "ns")

    with weftd(bench, "--paused"):
        paused = costs(bench, python, kind="spans")
    for name, off in (("off", paused), ("no daemon", costs(bench, python, kind="spans"))):
        note = f"{off['span']:.0f} ns; the call {off['call']:.0f} ns"
        ratio, best = off["span"] / off["call"], off["floor"] / off["call"]
        bench.record(f"Python span, {name} / bare call", ratio, "x", 1.5, note=note, best=best)
        bench.record(f"Python span, {name} / its floor", off["span"] / off["floor"], "x", 1.35)
    bench.record("Python decorator, off, added", paused["decorated"] - paused["call"], "ns")
    bench.record("Python instant, off / bare call", paused["instant"] / paused["call"], "x")


def added_ns(bench: Bench, python: str, has_peer: bool) -> dict[str, float]:
    """What each tracer adds to a call. In turns, so that a busy moment favours none of them."""
    runs: dict[str, tuple[str, ...]] = {"plain": (), "floor": (), "own": ("-m", "weft", *OUTPUT)}
    if has_peer:
        runs["peer"] = ("-m", "viztracer", "--quiet", "-o", "peer.json", "--")
    best = dict.fromkeys(runs, math.inf)
    for name in list(runs) * 5:
        kind = "profiled" if name == "floor" else "calls"
        best[name] = min(best[name], costs(bench, python, *runs[name], kind=kind)["call"])
    return {name: cost - best["plain"] for name, cost in best.items()}


def measure_calls(bench: Bench, python: str, has_peer: bool) -> None:
    added = added_ns(bench, python, has_peer)
    check_count("Python calls", recorded(bench, "fib"), ROUNDS * CALLS)
    bench.record("python -m weft, added to a call", added["own"], "ns")
    if not has_peer:
        return bench.missing("viztracer", "it is installed with micromamba, which is absent")
    peer = added["peer"]
    kept = json.loads((bench.tmp / "peer.json").read_text())["traceEvents"]
    check_count("viztracer", sum(e["name"].startswith("fib ") for e in kept), ROUNDS * CALLS)
    note = f"viztracer adds {peer:.0f} ns"
    bench.record("python -m weft / viztracer", added["own"] / peer, "x", at_most=0.5, note=note)
    note = "a C profile function that only reads the clock"
    bench.record("Python profiling's floor / viztracer", added["floor"] / peer, "x", note=note)


def build_floor(bench: Bench, python: str) -> None:
    headers = bench.run(python, "-c", "import sysconfig; print(sysconfig.get_path('include'))")
    bench.run(
        "cc", "-O2", "-shared", "-fPIC", f"-I{headers.stdout.strip()}", f"-I{bench.source}/include",
        bench.source / "tests/bench/python_floor.c", "-o", "python_floor.so",
    )


def measure(bench: Bench) -> None:
    has_peer = shutil.which("micromamba") is not None
    if has_peer:
        install = bench.source / "tests/tools/conda-python"
        python = bench.run(install, "viztracer", env=None).stdout.strip()
        bench.env["PYTHONPATH"] = str(bench.tmp)
    else:
        python, bench.env["PYTHONPATH"] = sys.executable, f"{bench.tmp}:{bench.build}/python"
    build_floor(bench, python)
    measure_spans(bench, python)
    measure_calls(bench, python, has_peer)

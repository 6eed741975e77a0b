"""The Python module: a span beside a lock and a bare call, and every call beside viztracer."""

import json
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
    note = f"{on['span']:.0f} ns; the lock {on['lock']:.0f} ns"
    bench.record("Python span / with lock", on["span"] / on["lock"], "x", at_most=1.25, note=note)
    bench.record("Python span, two arguments", on["arguments"], "ns")

    with weftd(bench, "--paused"):
        paused = costs(bench, python, kind="spans")
    for name, off in (("off", paused), ("no daemon", costs(bench, python, kind="spans"))):
        note = f"{off['span']:.0f} ns; the call {off['call']:.0f} ns"
        ratio = off["span"] / off["call"]
        bench.record(f"Python span, {name} / bare call", ratio, "x", at_most=1.5, note=note)
    bench.record("Python, the `with` alone / bare call", paused["with"] / paused["call"], "x")
    bench.record("Python instant, off / bare call", paused["instant"] / paused["call"], "x")


def added_ns(bench: Bench, python: str, *tracer: object) -> float:
    traced, plain = (
        min(costs(bench, python, *prefix, kind="calls")["call"] for _ in range(3))
        for prefix in (("-m", *tracer), ())
    )
    return float(traced - plain)


def measure_calls(bench: Bench, python: str, has_peer: bool) -> None:
    own = added_ns(bench, python, "weft", *OUTPUT)
    check_count("Python calls", recorded(bench, "fib"), ROUNDS * CALLS)
    bench.record("python -m weft, added to a call", own, "ns")
    if not has_peer:
        return bench.missing("viztracer", "it is installed with micromamba, which is absent")
    peer = added_ns(bench, python, "viztracer", "--quiet", "-o", "peer.json", "--")
    kept = json.loads((bench.tmp / "peer.json").read_text())["traceEvents"]
    check_count("viztracer", sum(e["name"].startswith("fib ") for e in kept), ROUNDS * CALLS)
    note = f"viztracer adds {peer:.0f} ns"
    bench.record("python -m weft / viztracer", own / peer, "x", at_most=0.5, note=note)


def measure(bench: Bench) -> None:
    has_peer = shutil.which("micromamba") is not None
    if has_peer:
        python = bench.run(bench.source / "tests/tools/conda-python", "viztracer", env=None).stdout
    else:
        python, bench.env["PYTHONPATH"] = sys.executable, str(bench.build / "python")
    measure_spans(bench, python.strip())
    measure_calls(bench, python.strip(), has_peer)

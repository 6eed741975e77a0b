"""Prints what Python code costs, in ns of CPU time, as JSON. For bench_python.py.

Usage: python_costs.py spans|calls|profiled
"""

import importlib
import json
import sys
import time
import timeit

ROUNDS, SPANS, DEPTH, CALLS = 15, 100_000, 21, 35_421
SETUP = "import python_floor, threading, weft\nlock = threading.Lock()\ndef bare(name): pass"
SETUP += "\ndecorated = weft.span(bare)"
STATEMENTS = {
    "loop": "pass",
    "call": "bare('work')",
    "lock": "with lock: pass",
    "span": "with weft.span('work'): pass",
    "floor": "with python_floor.span('work'): pass",
    "decorated": "decorated('work')",
    "instant": "weft.instant('mark')",
    "arguments": "with weft.span('load', path='a.png', size=3): pass",
}


def fib(n: int) -> int:
    return n if n < 2 else fib(n - 1) + fib(n - 2)


def spans() -> dict[str, float]:
    """In turns, so that a busy moment favours none of them."""
    timers = {name: timeit.Timer(STATEMENTS[name], SETUP, time.thread_time) for name in STATEMENTS}
    rounds = [{name: timer.timeit(SPANS) for name, timer in timers.items()} for _ in range(ROUNDS)]
    best = {name: min(times[name] for times in rounds) / SPANS * 1e9 for name in timers}
    return {name: cost - best["loop"] for name, cost in best.items()}


def calls() -> dict[str, float]:
    times = timeit.repeat(lambda: fib(DEPTH), timer=time.thread_time, repeat=ROUNDS, number=1)
    return {"call": min(times) / CALLS * 1e9}


if __name__ == "__main__":
    if sys.argv[1] == "profiled":
        importlib.import_module("python_floor").profile()
    print(json.dumps(spans() if sys.argv[1] == "spans" else calls()))

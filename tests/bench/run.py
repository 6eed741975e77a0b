"""Runs the benchmarks for `make bench [BENCH="name..."]` and compares them with their targets.

A benchmark is a module tests/bench/bench_NAME.py with one entry point:

    from run import Bench

    def measure(bench: Bench) -> None:
        cost = bench.best_of(3, "weft", "report", "big.pftrace")
        bench.record("report, 10 M events", cost.wall_s, "s", at_most=1.2)
        bench.record("report, peak memory", cost.peak_mib, "MiB")
        if bench.has_peer("uftrace"):
            ...

Each module gets a Bench of its own:

    build, source       the two trees
    tmp                 a scratch folder, removed afterwards; commands run in it
    dir, env            a private WEFT_DIR; an environment with it, and with the built programs
                        (bench_programs in local.am too) first on PATH
    clock_ns            the measured cost of one bare clock read
    run(*command)       runs to the end and returns a Cost: wall_s, cpu_s, peak_mib, stdout, stderr
    best_of(n, *command)    the Cost of the quickest of n runs
    spawn(*command)     starts a process, which is killed when the module ends
    cpu_s(pid), rss_mib(pid)    of a running process
    record(name, value, unit, at_most=, at_least=, note=, best=)    one row; the target is optional.
                        `best` is what doing nothing but the unavoidable measured in this run
    has_peer(program)   whether it is installed; if not, a row says so
    missing(name, why)  such a row, for a peer that is no program

The table is also saved as bench.json in the build folder. The exit status is 1 if a target was
missed or a module failed. A target that even `best` misses is marked as out of reach instead;
give such a row a second one that holds it close to `best`.
"""

import importlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
import traceback
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Optional

HERE = Path(__file__).resolve().parent
SOURCE = HERE.parents[1]
BUILD = Path(os.environ.get("WEFT_BUILD", SOURCE / "build")).resolve()
PROGRAMS = BUILD / "tests" / "bench"
MIB = 1 << 20


@dataclass
class Cost:
    """What one command took. CPU time and memory include the children that it waited for."""

    wall_s: float
    cpu_s: float
    peak_mib: float
    stdout: str
    stderr: str


@dataclass
class Row:
    name: str
    measured: Optional[float] = None
    unit: str = ""
    target: str = ""
    verdict: str = ""
    note: str = ""


class Bench:
    def __init__(self, clock_ns: float, rows: list[Row]) -> None:
        self.build, self.source, self.clock_ns = BUILD, SOURCE, clock_ns
        self.tmp = Path(tempfile.mkdtemp(prefix="weft-bench-"))
        self.dir = self.tmp / "run"
        self.env = {
            **os.environ,
            "WEFT_DIR": str(self.dir),
            "XDG_STATE_HOME": str(self.tmp / "state"),
            "XDG_CONFIG_HOME": str(self.tmp / "config"),
            "PATH": f"{BUILD}:{PROGRAMS}:{os.environ['PATH']}",
        }
        self._rows = rows
        self._children: list[subprocess.Popen[str]] = []

    def _options(self, options: dict[str, Any]) -> dict[str, Any]:
        return {"env": self.env, "cwd": self.tmp, "stdout": subprocess.PIPE, **options}

    def run(self, *command: object, **options: Any) -> Cost:
        """Raises if the command fails. The options are those of subprocess.run."""
        words = [str(word) for word in command]
        figures = self.tmp / "rusage.txt"
        done = subprocess.run(
            [str(PROGRAMS / "rusage"), str(figures), *words],
            text=True,
            **self._options({"stderr": subprocess.PIPE, **options}),
        )
        if done.returncode:
            raise RuntimeError(f"{' '.join(words)}: exit {done.returncode}: {done.stderr}")
        wall_s, cpu_s, peak = map(float, figures.read_text().split())
        return Cost(wall_s, cpu_s, peak / MIB, done.stdout or "", done.stderr or "")

    def best_of(self, count: int, *command: object, **options: Any) -> Cost:
        return min((self.run(*command, **options) for _ in range(count)), key=lambda c: c.wall_s)

    def spawn(self, *command: object, **options: Any) -> "subprocess.Popen[str]":
        child = subprocess.Popen([str(w) for w in command], text=True, **self._options(options))
        self._children.append(child)
        return child

    @staticmethod
    def cpu_s(pid: int) -> float:
        """Of the threads that are alive. Unlike /proc/PID/stat, it is not rounded to ticks."""
        threads = Path(f"/proc/{pid}/task").glob("*/schedstat")
        return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9

    @staticmethod
    def rss_mib(pid: int) -> float:
        pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
        return pages * os.sysconf("SC_PAGESIZE") / MIB

    def record(
        self,
        name: str,
        value: float,
        unit: str,
        at_most: Optional[float] = None,
        at_least: Optional[float] = None,
        note: str = "",
        best: Optional[float] = None,
    ) -> None:
        def meets(figure: float) -> bool:
            return (at_least is None or figure >= at_least) and (
                at_most is None or figure <= at_most
            )

        limits = ((">=", at_least), ("<=", at_most))
        target = ", ".join(f"{sign} {number(limit)}" for sign, limit in limits if limit is not None)
        verdict = "met" if meets(value) else "MISSED"
        if best is not None:
            note = "; ".join(filter(None, (note, f"at best {number(best)}")))
            verdict = verdict if meets(value) or meets(best) else "OUT OF REACH"
        self._rows.append(Row(name, value, unit, target, verdict if target else "", note))

    def missing(self, name: str, why: str) -> None:
        self._rows.append(Row(name, verdict="no peer", note=why))

    def has_peer(self, program: str) -> bool:
        found = shutil.which(program, path=self.env["PATH"]) is not None
        if not found:
            self.missing(program, "not installed (run './bootstrap deps bench')")
        return found

    def close(self) -> None:
        for child in reversed(self._children):
            child.kill()
            child.wait()
        shutil.rmtree(self.tmp)


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def print_table(rows: list[Row]) -> None:
    lines = [("name", "measured", "target", "", "")]
    for row in rows:
        measured = "" if row.measured is None else f"{number(row.measured)} {row.unit}"
        lines.append((row.name, measured, row.target, row.verdict, row.note))
    widths = [max(map(len, column)) for column in zip(*lines)]
    for line in lines:
        print("  ".join(cell.ljust(width) for cell, width in zip(line, widths)).rstrip())


def run_module(name: str, clock_ns: float, rows: list[Row]) -> None:
    print(f"bench {name} ...", file=sys.stderr)
    bench = Bench(clock_ns, rows)
    try:
        importlib.import_module(f"bench_{name}").measure(bench)
    except Exception:  # One broken module must not cost the figures of the others.
        traceback.print_exc()
        rows.append(Row(f"bench_{name}.py", verdict="FAILED"))
    finally:
        bench.close()


def main(names: list[str]) -> int:
    known = sorted(path.stem.removeprefix("bench_") for path in HERE.glob("bench_*.py"))
    for name in set(names) - set(known):
        print(f"no benchmark '{name}' (choose from: {', '.join(known)})", file=sys.stderr)
        return 2

    clock_ns = float(subprocess.check_output([PROGRAMS / "clock_cost"]))
    rows = [Row("one clock read", clock_ns, "ns")]
    for name in names or known:
        run_module(name, clock_ns, rows)
    print_table(rows)
    (BUILD / "bench.json").write_text(json.dumps([asdict(row) for row in rows], indent=1) + "\n")
    return int(any(row.verdict in ("MISSED", "FAILED") for row in rows))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))

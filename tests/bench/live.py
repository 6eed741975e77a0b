"""Daemons for the benchmarks: weft's own, and LTTng's."""

import json
import re
import shutil
import subprocess
import time
from contextlib import contextmanager
from typing import Any, Iterator

from run import Bench


def status(bench: Bench) -> Any:
    return json.loads(bench.run("weft", "status", "--json").stdout)


@contextmanager
def weftd(bench: Bench, *arguments: object) -> Iterator[int]:
    """A daemon with an empty buffer. Gives its pid."""
    shutil.rmtree(bench.dir, ignore_errors=True)
    daemon = bench.spawn("weftd", *arguments, stderr=subprocess.DEVNULL)
    while not (bench.dir / "control.sock").exists():
        if daemon.poll() is not None:
            raise RuntimeError("weftd did not start")
        time.sleep(0.01)
    try:
        yield daemon.pid
    finally:
        daemon.terminate()
        daemon.wait()


def check_count(what: str, found: int, expected: int) -> None:
    if found != expected:
        raise RuntimeError(f"{what}: {found:,} events were recorded, not {expected:,}")


def at_once(bench: Bench, count: int, *command: object) -> float:
    """Runs `count` copies of a command together. Returns the seconds until the last has ended."""
    start = time.monotonic()
    for child in [bench.spawn(*command) for _ in range(count)]:
        child.communicate()
    return time.monotonic() - start


class Lttng:
    """A session daemon of its own, with buffers large enough to lose nothing."""

    def __init__(self, bench: Bench) -> None:
        self.bench = bench
        self.program = bench.tmp / "lttng_spans"
        here = bench.source / "tests/bench"
        bench.env["LTTNG_HOME"] = str(bench.tmp)
        bench.run(
            "cc", "-O2", "-DWITH_LTTNG", f"-I{here}", f"-I{bench.source}/include",
            here / "peer_spans.c", "-llttng-ust", "-ldl", "-o", self.program,
        )
        self.daemon = bench.spawn("lttng-sessiond", "--no-kernel", "--quiet")
        probe = ["lttng", "-n", "list"]
        while subprocess.run(probe, env=bench.env, capture_output=True).returncode:
            time.sleep(0.1)

    def record(self, processes: int, spans: int, with_ids: bool = False) -> tuple[float, float]:
        """Returns the ns of one span, and the events a second that reached the disk.

        Only `with_ids` do its events say which process and thread wrote them, as weft's do.
        """
        run, output = self.bench.run, self.bench.tmp / "lttng-trace"
        run("lttng", "-n", "create", "bench", f"--output={output}")
        run("lttng", "enable-channel", "-u", "--subbuf-size=8M", "--num-subbuf=16", "large")
        run("lttng", "enable-event", "-u", "-c", "large", "bench:*")
        if with_ids:
            run("lttng", "add-context", "-u", "-c", "large", "-t", "vpid", "-t", "vtid")
        run("lttng", "start")
        start = time.monotonic()
        children = [self.bench.spawn(self.program, spans) for _ in range(processes)]
        span_ns = min(float(child.communicate()[0]) for child in children)
        seconds = time.monotonic() - start
        run("lttng", "destroy")
        counted = run("babeltrace2", output, "-c", "sink.utils.counter", "-p", "step=+0").stdout
        shutil.rmtree(output)
        events = int(re.findall(r"(\d+) Event messages", counted)[-1])
        check_count("LTTng", events, 2 * processes * spans)
        return span_ns, events / seconds

    def close(self) -> None:
        self.daemon.terminate()
        self.daemon.wait()

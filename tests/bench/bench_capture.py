"""Continuous recording of one busy process, beside LTTng; and what a capture costs the daemon."""

import re
import signal
import subprocess
import time
from pathlib import Path

from live import Lttng, check_count, weftd
from run import Bench

SECONDS = 5
MARGIN = 2.5  # the pace, in LTTng's rates: it shows by how much the target is met
USUAL_RATE = 20e6
LAG_S = 1.5  # a recorder that needs longer than this to finish was not keeping up


def start(bench: Bench, *arguments: object) -> "subprocess.Popen[str]":
    recorder = bench.spawn("weft", "record", *arguments, stderr=subprocess.PIPE)
    assert recorder.stderr and "recording" in recorder.stderr.readline()
    return recorder


def stop(recorder: "subprocess.Popen[str]") -> int:
    """Returns how many events it wrote."""
    recorder.send_signal(signal.SIGINT)
    said = recorder.communicate()[1]
    return sum(int(n.replace(",", "")) for n in re.findall(r"\): ([\d,]+) events", said))


def sustain(bench: Bench, rate: float) -> float:
    """Returns the events a second that were kept up with. Every one must reach a file."""
    spans = int(rate / 2 * SECONDS)
    with weftd(bench) as daemon:
        recorder = start(bench, "-o", "out.pftrace", "--total-size", "512M")
        worker = int(Path(f"/proc/{recorder.pid}/task/{recorder.pid}/children").read_text())
        seconds = bench.run("paced", rate / 2, spans).wall_s
        cpu_s, rss_mib, ended = bench.cpu_s(worker), bench.rss_mib(worker), time.monotonic()
        check_count("continuous recording", stop(recorder), 2 * spans)
        lag_s = time.monotonic() - ended
        daemon_reads = bench.cpu_s(daemon) * 1e9 / spans / bench.clock_ns
    bench.record("continuous recording, time to finish", lag_s, "s", at_most=LAG_S)
    bench.record("continuous recording, recorder's CPU", cpu_s / seconds, "cores")
    bench.record("continuous recording, recorder's memory", rss_mib, "MiB", at_most=64)
    bench.record("continuous recording, daemon's CPU", daemon_reads, "clock reads a span")
    return 2 * spans / (seconds + max(0, lag_s - LAG_S))


def measure_sifting(bench: Bench) -> None:
    """The capture wants the flood, and the flight recorder does not."""
    spans = 10_000_000
    with weftd(bench, "--categories", "other") as daemon:
        recorder = start(bench, "-o", "/dev/null", "--format", "pftrace")
        bench.run("paced", USUAL_RATE / 2, spans)
        check_count("a capture", stop(recorder), 2 * spans)
        reads = bench.cpu_s(daemon) * 1e9 / spans / bench.clock_ns
    bench.record("capture of other categories, daemon's CPU", reads, "clock reads a span")


def measure(bench: Bench) -> None:
    theirs = 0.0
    if bench.has_peer("lttng"):
        lttng = Lttng(bench)
        try:
            theirs = lttng.record(1, 5_000_000)[1]
        finally:
            lttng.close()
        bench.record("LTTng to disk, one process", theirs / 1e6, "M events/s")
    ours = sustain(bench, MARGIN * theirs or USUAL_RATE)
    bench.record("continuous recording, without loss", ours / 1e6, "M events/s")
    if theirs:
        bench.record("continuous recording against LTTng", ours / theirs, "x", at_least=2)
    measure_sifting(bench)

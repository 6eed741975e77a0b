"""What the tests of docs/safety.md share. tests/programs/scenarios holds the programs they run."""

import os
import re
import signal
import sqlite3
import subprocess
from collections import defaultdict
from contextlib import closing, contextmanager
from pathlib import Path

import pytest
from harness import BUILD, PROGRAMS, SOURCE, events

SCENARIOS = SOURCE / "tests/programs/scenarios"
SANITIZED = "-fsanitize" in re.search("SANITIZER_FLAGS =.*", (BUILD / "Makefile").read_text())[0]
BACKLOG = 512  # connections that may wait for the daemon
SMALL_POOL = ["prlimit", f"--fsize={1 << 20}"]  # makes a program's pool 1 MiB


def needs_namespaces(*kinds):
    made = subprocess.run(["unshare", "--fork", *kinds, "true"], capture_output=True)
    return pytest.mark.skipif(made.returncode != 0, reason=f"unshare {' '.join(kinds)} is refused")


def tell(child, number=0):
    """Sends a scenario its next number, and returns its answer."""
    print(number, file=child.stdin, flush=True)
    answer = child.stdout.readline()
    assert answer, f"it ended with status {child.wait()}"
    return answer.strip()


def started(weft, *command, **options):
    """Starts a scenario, and waits for its first "ok"."""
    child = weft.spawn(*command, **options)
    assert child.stdout.readline() == "ok\n"
    return child


def finish(child):
    """Ends a scenario's input, and returns what more it says."""
    child.stdin.close()
    rest = child.stdout.read()
    assert child.wait() == 0
    return rest


def batches(total, most):
    return [min(most, total - done) for done in range(0, total, most)]


@contextmanager
def stopped(daemon):
    daemon.send_signal(signal.SIGSTOP)
    os.waitpid(daemon.pid, os.WUNTRACED)
    try:
        yield
    finally:
        daemon.send_signal(signal.SIGCONT)


def end(daemon, how=signal.SIGKILL):
    daemon.send_signal(how)
    daemon.wait()
    daemon.stdin.close()
    daemon.stdout.close()


def counts(weft):
    found = weft.status()["events"]
    return found["kept"], found["overwritten"], found["lost"]


def query(weft, *queries, only=()):
    """Each query's rows, on one dump."""
    weft.run("dump", "-o", "dump.db", *only)
    with closing(sqlite3.connect(weft.tmp / "dump.db")) as database:
        return [database.execute(text).fetchall() for text in queries]


def counted_up(weft, only=()):
    """How many values of the counter "n" each process has, which must be 0, 1, 2... once each."""
    (rows,) = query(
        weft,
        "select pid, count(*), count(distinct value), min(value), max(value) from counter "
        "where name = 'n' group by pid",
        only=only,
    )
    assert [row for row in rows if row[1:] != (row[1], row[1], 0, row[1] - 1)] == []
    return {row[0]: row[1] for row in rows}


def instants(trace):
    """The programs' own, without the mark at the end of the window."""
    return [e for e in events(trace, "i") if e["pid"] != ""]


def names(trace, kind):
    """The names of processes by pid, or of threads by tid."""
    key = "pid" if kind == "process" else "tid"
    return {e[key]: e["args"]["name"] for e in events(trace, "M", f"{kind}_name") if e["pid"] > 0}


def grouped(items, key):
    groups = defaultdict(list)
    for item in items:
        groups[item[key]].append(item)
    return groups


def repairs(trace):
    return {name: count for name, count in trace["weft"].get("repairs", {}).items() if count}


def usage(pid):
    """A process's private memory in KiB, its mappings and its descriptors."""
    proc = Path(f"/proc/{pid}")
    private = int(re.search(r"RssAnon:\s*(\d+)", (proc / "status").read_text())[1])
    return private, (proc / "maps").read_text().count("\n"), len(os.listdir(proc / "fd"))


def without_quarantine(weft):
    """ASan holds on to freed memory, which would look like a leak."""
    return {**weft.env, "ASAN_OPTIONS": "quarantine_size_mb=0:thread_local_quarantine_size_kb=0"}


def with_shim(weft, **settings):
    """An environment in which weftd runs on tests/programs/scenarios/shim.c."""
    preload = {"LD_PRELOAD": str(PROGRAMS / ".libs/shim.so")}
    return {**weft.env, **preload, "ASAN_OPTIONS": "verify_asan_link_order=0", **settings}


def build_plugin(weft, name, static):
    libraries = BUILD / "client/.libs"
    link = [f"-L{libraries}", "-lweft", f"-Wl,-rpath,{libraries}"]
    if static:
        # ASan keeps notes on every instrumented module that was ever loaded.
        archive = PROGRAMS / ".libs/libplain.a" if SANITIZED else libraries / "libweft.a"
        link = [archive, "-Wl,--exclude-libs,ALL"]
    path = weft.tmp / f"{name}.so"
    weft.call(
        "cc", "-shared", "-fPIC", "-O2", f"-I{SOURCE}/include", f'-DNAME="{name}"',
        SCENARIOS / "plugin.c", *link, "-o", path,
    )
    return path

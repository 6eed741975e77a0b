"""`weft explain` on real processes, each time with one fault whose culprit is known."""

import json
import os
import subprocess
import sys

import pytest
from harness import needs_root

pytestmark = needs_root

# The fault, then the process, span and state that must come first, and the way there.
CULPRITS = [
    ("sleep", "faults", "nap", "sleeping", 3),
    ("mutex", "faults", "compact", "sleeping", 2),
    ("hog", "hog", "(no span)", "holding the CPU", 2),
    ("fsync", "faults", "fsync", "blocked on disk", 1),
    ("loop", "faults", "hot loop", "running", 1),
]


@pytest.mark.parametrize("fault, process, span, state, hops", CULPRITS)
def test_explain_names_the_culprit_first(weft, fault, process, span, state, hops):
    kind = subprocess.check_output(["stat", "-fc", "%T", weft.tmp], text=True).strip()
    if fault == "fsync" and kind in ("tmpfs", "ramfs"):
        pytest.skip("needs a temporary folder on a disk")
    weft.kernel = None
    name = "out.json" if fault == "mutex" else "out.pftrace"
    weft.run("record", "-o", name, "--", "faults", fault)

    answer = json.loads(weft.run("explain", name, "--span", "request", "--json").stdout)
    path = answer["path"]
    assert (path[0]["process"], path[0]["name"]) == (process, span)
    slowest = weft.run("query", name, "select max(dur) from slice where name = 'request'").stdout
    assert sum(part["ns"] for part in path) == int(slowest.split()[1])

    lines = weft.run("explain", name, "--span", "request").stdout.splitlines()
    first = lines[next(i for i, line in enumerate(lines) if "critical path" in line) + 1]
    assert f"{span} in {process}" in first
    # A quick disk may take less time than handing it the pages does.
    assert any(state in line and span in line for line in (lines if fault == "fsync" else [first]))
    assert sum("waited for" in line for line in lines) == hops - 1
    assert fault != "mutex" or "janitor" in first


def test_a_hog_outside_the_command_is_named_only_when_sched_is_asked_for(weft):
    weft.kernel = None
    pinned = ["taskset", "-c", max(os.sched_getaffinity(0))]
    # It takes the CPU for a tenth of a second as soon as the command tells it to.
    os.mkfifo(weft.tmp / "go")
    script = (
        "import os, time\n"
        "os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(9))\n"
        "open('/proc/self/comm', 'w').write('outsider'); go = os.open('go', os.O_RDWR)\n"
        "print(flush=True)\n"
        "while os.read(go, 1):\n"
        "    end = time.monotonic() + 0.1\n"
        "    while time.monotonic() < end: pass\n"
    )
    assert weft.spawn(*pinned, sys.executable, "-c", script).stdout.readline()
    victim = [*pinned, "chrt", "-f", "1", "sh", "-c", "weft span job -- sh -c 'echo > go'; :"]
    for options, culprit in (([], "waiting for a CPU"), (["--kernel", "sched"], "in outsider")):
        weft.run("record", "-o", "out.pftrace", *options, "--", *victim)
        text = weft.run("explain", "out.pftrace", "--span", "job").stdout
        assert culprit in text and ("outsider" in text) == bool(options)

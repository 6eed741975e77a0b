"""Trigger rules on the kernel's counters."""

import json
import os
import sys

import pytest
from harness import events, needs_root, wait_until
from rogue import ALICE, user
from triggering import add, content, dumps, fired, mark, rules

MIB = 1 << 20
BIG = ["--counter", "mem.rss", "--above", "48M"]
HOG = """
import mmap, sys
open("/proc/self/comm", "w").write(sys.argv[1])
for line in sys.stdin:
    kept = mmap.mmap(-1, int(line) << 20, mmap.MAP_PRIVATE | mmap.MAP_POPULATE)
    print(flush=True)
"""
pytestmark = needs_root


class Hog:
    """An untraced process that holds as many MiB as it is told to."""

    def __init__(self, weft, name, mib=1):
        self.process = weft.spawn(sys.executable, "-c", HOG, name)
        self.pid = self.process.pid
        self.hold(mib)

    def hold(self, mib):
        os.write(self.process.stdin.fileno(), b"%d\n" % mib)
        assert self.process.stdout.readline()


def wait_for(weft, **counts):
    wait_until(lambda: counts.items() <= fired(weft).items())


def test_growing_memory_gives_a_dump_whose_mark_names_the_process(weft):
    weft.daemon("--kernel", "mem")
    name = f"hog{os.getpid()}"
    hog = Hog(weft, name)
    add(weft, "big", *BIG, "--process", name, "--categories", "kernel")
    hog.hold(64)
    (dump,) = dumps(weft, 1)
    trace = content(weft, dump)
    args = mark(trace)["args"]
    assert (args["process"], args["pid"], args["category"]) == (name, hog.pid, "kernel")
    assert (args["counter"], args["unit"]) == ("mem.rss", "bytes") and args["value"] > 48 * MIB
    drawn = [e for e in events(trace, "C", "mem.rss") if e["pid"] == hog.pid]
    assert args["value"] in [value for e in drawn for value in e["args"].values()]
    assert f"in {name} {hog.pid}" in weft.run("dumps").stdout


def test_each_process_crosses_by_itself_and_again_only_after_coming_back(weft):
    weft.daemon("--kernel", "mem")
    first, second = Hog(weft, "first", 64), Hog(weft, "second")
    both = ["--process", f"{first.pid},{second.pid}"]
    add(weft, "big", *BIG, *both)
    add(weft, "calm", *BIG, *both, "--cooldown", "1h")
    add(weft, "elsewhere", *BIG, *both, "--categories=-kernel")
    wait_for(weft, big=1)
    add(weft, "small", "--counter", "MEM.RS*", "--below", "48M", "--process", str(first.pid))
    first.hold(80)
    second.hold(64)
    wait_for(weft, big=2)
    first.hold(1)
    wait_for(weft, small=1)
    assert fired(weft)["big"] == 2
    first.hold(64)
    wait_for(weft, big=3)
    assert fired(weft) == {"big": 3, "calm": 1, "elsewhere": 0, "small": 1}
    assert rules(weft)["calm"]["suppressed"] == 2
    assert [dump["pid"] for dump in dumps(weft, 5)].count(second.pid) == 1


def test_a_new_rule_sees_a_process_at_rest_but_only_if_it_is_an_admins(weft):
    weft.daemon("--kernel", "mem")
    options = user(weft, ALICE)
    puppet = weft.puppet("instant hers", **options)
    rule = ["--counter", "mem.rss", "--above", "1", "--process", str(puppet.pid)]
    add(weft, "early", *rule)
    wait_for(weft, early=1)
    weft.run("trigger", "add", "hers", *rule, **options)
    add(weft, "late", *rule)
    wait_for(weft, late=1)
    assert fired(weft) == {"early": 1, "hers": 0, "late": 1}
    assert [dump["process"] for dump in dumps(weft, 2)] == ["puppet", "puppet"]
    assert not json.loads(weft.run("dumps", "--json", **options).stdout)["dumps"]


@pytest.mark.skipif(not os.path.exists("/proc/pressure/io"), reason="needs pressure accounting")
def test_pressure_is_the_hosts_and_belongs_to_no_process(weft):
    weft.daemon("--kernel", "io")
    rule = ["--counter", "pressure.io", "--below", "101"]
    add(weft, "narrow", *rule, "--process", "*")
    add(weft, "any", *rule)
    (dump,) = dumps(weft, 1)
    assert (dump["rule"], dump["process"], dump["pid"], dump["unit"]) == ("any", "host", 0, "%")
    assert fired(weft) == {"any": 1, "narrow": 0}

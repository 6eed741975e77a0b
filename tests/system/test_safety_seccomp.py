"""The library makes the system calls that docs/safety.md lists, and no others."""

import re
import subprocess

import pytest
from harness import SOURCE, scaled
from safety import SMALL_POOL, counts, end, finish, started, stopped, tell

OWN_CALLS = {"read", "write", "exit_group"}  # the scenario's


def documented():
    section = (SOURCE / "docs/safety.md").read_text().split("## System calls")[1].split("\n## ")[0]
    cells = re.findall(r"^\| (`.*?) \| (.*) \|$", section, re.MULTILINE)
    return {call: when for calls, when in cells for call in re.findall(r"`(\w+)`", calls)}


def numbers(calls):
    """Those that this architecture has."""
    macros = subprocess.check_output("cc -dM -E -include sys/syscall.h -".split(), input=b"")
    known = dict(re.findall(r"#define __NR_(\w+) (\d+)", macros.decode()))
    return {call: known[call] for call in sorted(calls) if call in known}


def tour(weft, daemon, child, spans):
    """Through wraps, a full pool and a restart. Returns how many events that took."""
    tell(child, spans)
    with stopped(daemon):
        tell(child, 100_000)
    weft.status()
    end(daemon)
    tell(child, 10)
    weft.daemon("--buffer", "1M")
    tell(child, 50_000)
    finish(child)
    return 2 * (spans + 150_010) + 4


def test_the_list_is_what_strace_sees(weft):
    daemon = weft.daemon("--buffer", "1M")
    limit = f"--fsize={1 << 20}"
    child = started(weft, "strace", "-o", "calls", "prlimit", limit, "guest-plain", "obeys")
    tour(weft, daemon, child, 1000)
    after_start = (weft.tmp / "calls").read_text().split('write(1, "ok', 1)[1]
    seen = set(re.findall(r"^(\w+)\(", after_start, re.MULTILINE)) - OWN_CALLS
    usual = {call for call, when in documented().items() if not when.startswith("Only")}
    assert (usual - seen, seen - set(documented())) == (set(), set())


@pytest.mark.soak
def test_a_program_survives_a_filter_that_kills_for_any_other_call(weft):
    daemon = weft.daemon("--buffer", "1M")
    allowed = numbers({*documented(), *OWN_CALLS}).values()
    child = started(weft, *SMALL_POOL, "guest-plain", "allows_only", *allowed)
    emitted = tour(weft, daemon, child, scaled(500_000, 5_000_000))
    assert sum(counts(weft)) == emitted


def test_a_filter_that_lacks_one_of_them_does_kill(weft):
    weft.daemon()
    allowed = numbers({*documented(), *OWN_CALLS} - {"memfd_create"}).values()
    command = ["prlimit", "--core=0", "guest-plain", "allows_only", *allowed]
    weft.call(*command, input="1\n", status=-31)


def test_refusing_any_one_call_at_worst_turns_tracing_off(weft):
    weft.daemon()
    for call, number in numbers(documented()).items():
        weft.run("clear")
        done = weft.call("guest-plain", "denies", number, input="10\n50000\n")
        assert (done.stdout, done.stderr) == ("ok\n" * 3, ""), call
        assert sum(counts(weft)) in (0, 100_022), call

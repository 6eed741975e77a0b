"""Events have the right process, thread and time."""

import mmap
import os
import struct
import time
from pathlib import Path

import pytest
from harness import events, perfetto, scaled
from safety import end, finish, needs_namespaces, repairs, started, tell, with_shim

CLOCK_SOURCE = Path("/sys/devices/system/clocksource/clocksource0/current_clocksource")
CLOCKS = pytest.mark.parametrize("clock", ["auto", "clock_gettime"])
NS_PER_S = 10**9
TOLERANCE_NS = 10_000


def children_of(pid):
    return [int(word) for word in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


@needs_namespaces("--pid", "--mount")
def test_two_containers_that_are_both_pid_1_stay_apart(weft):
    daemon = weft.daemon()
    script = (
        f"mount -t tmpfs -o mode=755 none /run && mkdir -p /run/weft/clients && "
        f"mount --bind {weft.dir}/clients /run/weft/clients && mount -t tmpfs none /proc && "
        'WEFT_DIR=/run/weft exec guest-plain renames "$0"'
    )
    inside = ["unshare", "--fork", "--kill-child", "--pid", "--mount", "sh", "-c", script]
    containers = {name: started(weft, *inside, name) for name in ("left", "right")}
    weft.status()
    end(daemon)
    weft.daemon()
    expected = []
    for name, container in containers.items():
        tell(container)
        (pid,) = children_of(container.pid)
        (tid,) = {int(task) for task in os.listdir(f"/proc/{pid}/task")} - {pid}
        expected += [[name, str(pid), str(pid), "guest-plain", "main"]]
        expected += [[name, str(pid), str(tid), "renamed", what] for what in ("staying", "going")]

    trace = weft.dump()
    assert [e["args"]["inner_pid"] for e in events(trace, "M", "weft_process")] == [1, 1]
    cgroup = weft.puppet("spans 1") and weft.status()["processes"][-1].get("cgroup")
    assert [e["args"].get("cgroup") for e in events(trace, "M", "weft_process")] == [cgroup] * 2
    # Those that ended unseen have no host id, and must not be given a real one.
    gone = [e["tid"] for e in events(trace, "i", "passing")]
    assert len(gone) == 2 and min(gone) > 2
    weft.run("dump", "-o", "dump.pftrace")
    (rows,) = perfetto(
        weft.tmp / "dump.pftrace",
        "select p.name, pid, tid, t.name, s.name from slice s join thread_track k on "
        "s.track_id = k.id join thread t using (utid) join process p using (upid) "
        "where s.category = 'app' and s.name != 'passing' order by p.name, ts",
    )
    assert rows == expected


def errors_ns(trace, shift_ns=0):
    """How far outside the program's own readings of the wall clock each "time" span starts."""
    errors = []
    for span in events(trace, "X", "time"):
        start_ns = trace["baseTimeNanoseconds"] + int(span["ts"] * 1000) - shift_ns
        before_ns, after_ns = (
            span["args"][f"{when}_s"] * NS_PER_S + span["args"][f"{when}_ns"]
            for when in ("before", "after")
        )
        errors.append(max(0, start_ns - after_ns) + min(0, start_ns - before_ns))
    return errors


@needs_namespaces("--time")
@CLOCKS
def test_a_time_namespace_lines_up_with_the_host(weft, clock):
    weft.daemon("--clock", clock)
    ahead = ["unshare", "--time", "--fork", "--kill-child", "--monotonic=86400", "--boottime=86400"]
    for command in (ahead, []):
        tell(weft.spawn(*command, "guest", "tells_time"))
    weft.call(*ahead, "guest", "tells_time", input="0\n")
    errors = errors_ns(weft.dump())
    assert len(errors) == 3 and max(map(abs, errors)) < TOLERANCE_NS


@needs_namespaces("--mount")
def test_the_counter_is_used_only_if_the_kernel_uses_it(weft):
    (weft.tmp / "source").write_text("hpet\n")
    script = f"mount --bind source {CLOCK_SOURCE} && weft start && guest tells_time && "
    script += "weft dump -o - --format json; weft shutdown"
    dumped = weft.call("unshare", "--mount", "sh", "-c", script, input="0\n").stdout
    assert '"clock_gettime"' in dumped
    weft.daemon()
    source = CLOCK_SOURCE.read_text().strip()
    counters = ("tsc", "arch_sys_counter")
    assert weft.status()["clock"] == (source if source in counters else "clock_gettime")


@pytest.mark.soak
def test_no_message_is_received_before_it_is_sent(weft):
    count = scaled(2000, 1_000_000)
    weft.run("record", "-o", "out.pftrace", "--", "guest", "bounces", count)
    (rows,) = perfetto(
        weft.tmp / "out.pftrace",
        "select count(*), sum(b.ts < a.ts) from flow join slice a on a.id = slice_out "
        "join slice b on b.id = slice_in",
    )
    assert rows == [[str(count), "0"]]


class Clocks:
    """Moves the clocks that the daemon reads; see tests/programs/scenarios/shim.c."""

    def __init__(self, weft, *options, drift_ppm=0):
        path = weft.tmp / "clocks"
        path.write_bytes(struct.pack("4q", 0, 0, 0, drift_ppm))
        with open(path, "r+b") as file:
            self.shift = mmap.mmap(file.fileno(), 0)
        self.weft = weft
        self.daemon = weft.daemon(*options, env=with_shim(weft, SHIM_CLOCKS=str(path)))

    def move(self, wall_s=0, boot_s=0, all_s=0):
        """Returns once the daemon has noticed."""
        self.shift[:24] = struct.pack("3q", *(s * NS_PER_S for s in (wall_s, boot_s, all_s)))
        self.weft.run("dump", "-o", "noticed.pftrace")


@CLOCKS
@pytest.mark.parametrize(
    "moved, marker",
    [
        ({"wall_s": 3600, "boot_s": 3600}, "resumed from suspend"),
        ({"wall_s": -3600}, "wall clock stepped"),
    ],
)
def test_a_suspend_or_a_step_is_marked_and_keeps_the_order(weft, clock, moved, marker):
    clocks = Clocks(weft, "--clock", clock)
    child = weft.spawn("guest", "tells_time")
    puppet = weft.puppet("begin across")
    tell(child)
    weft.run("dump", "-o", "before.pftrace")
    clocks.move(**moved)
    tell(child)
    puppet.do("end")
    trace = weft.dump()
    (mark,) = events(trace, "i", marker)
    before, after = events(trace, "X", "time")
    by_ns = mark["args"]["by_ns"]
    assert before["ts"] < mark["ts"] < after["ts"] and repairs(trace) == {}
    assert abs(by_ns - moved["wall_s"] * NS_PER_S) < TOLERANCE_NS
    # A file has one base, which is the latest. Before a step, the marker says what to take off.
    stepped_ns = 0 if "boot_s" in moved else by_ns
    assert abs(errors_ns(trace, stepped_ns)[0]) < TOLERANCE_NS
    assert abs(errors_ns(trace, moved["wall_s"] * NS_PER_S)[1]) < TOLERANCE_NS
    assert 0 < events(trace, "X", "across")[0]["dur"] / 10**6 - moved.get("boot_s", 0) < 100


def test_a_span_keeps_its_start_across_a_suspend_and_a_wrap(weft):
    clocks = Clocks(weft, "--buffer", "256K")
    puppet = weft.puppet("begin across")
    clocks.move(wall_s=3600, boot_s=3600)
    puppet.do("spans 100000", "end")
    assert 3600 < events(weft.dump(), "X", "across")[0]["dur"] / 10**6 < 3700


def test_a_counter_that_drifts_and_jumps_gives_no_negative_duration(weft):
    clocks = Clocks(weft, drift_ppm=500)
    child = started(weft, "guest", "counts", 5)
    puppet = weft.puppet()
    for seconds in (0, 5, 50):
        puppet.do("begin across", "spans 100")
        clocks.move(all_s=seconds)
        puppet.do("spans 100", "end")
    total = int(finish(child))
    trace = weft.dump()
    spans = events(trace, "X")
    assert len(spans) == 603 and min(e["dur"] for e in spans) >= 0 and repairs(trace) == {}
    assert [value for e in events(trace, "C") for value in e["args"].values()] == list(range(total))


@pytest.mark.soak
def test_times_stay_with_the_system_clock(weft):
    weft.daemon()
    child = weft.spawn("guest", "tells_time")
    for _ in range(scaled(5, 100)):
        tell(child)
        time.sleep(scaled(0.01, 0.3))
    assert max(map(abs, errors_ns(weft.dump()))) < TOLERANCE_NS

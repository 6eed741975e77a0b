"""The moment that mattered is in the dump, whatever happened to the program or the daemon."""

import os
import random
import resource
import shutil
import signal
import time
from subprocess import DEVNULL

import pytest
from harness import events, scaled, wait_until
from safety import (
    BACKLOG, SMALL_POOL, batches, counted_up, counts, end, finish, instants, names, query,
    started, stopped, tell,
)

SPANS_PER_WRAP = (512 << 10) // 12


def wrap(weft, puppet, times):
    """Fills a buffer of 512K that often, in steps that its pool has room for."""
    for step in batches(times, 50):
        puppet.do(f"spans {step * SPANS_PER_WRAP}")
        weft.status()


@pytest.mark.soak
def test_a_flood_leaves_quiet_processes_their_events_and_names(weft):
    weft.daemon("--buffer", "512K")
    live = weft.puppet("name live", "numbered 500")
    dead = weft.puppet("name dead", "numbered 500")
    dead.exit()
    flood = weft.puppet("name flood")
    wrap(weft, flood, scaled(50, 1000))
    flood.exit()
    for _ in range(5):
        weft.call("puppet", f"spans {SPANS_PER_WRAP}")
    trace = weft.dump()
    for puppet, name in ((live, "live"), (dead, "dead")):
        own = [e["args"]["n"] for e in events(trace, "i", "n") if e["pid"] == puppet.pid]
        assert own == list(range(500)) and names(trace, "process")[puppet.pid] == name
    spans = events(trace, "X")
    assert {e["name"] for e in spans} == {"query"}
    assert {e["tid"] for e in spans} <= set(names(trace, "thread"))
    assert sum(counts(weft)) == 1000 + 2 * SPANS_PER_WRAP * (5 + scaled(50, 1000))


@pytest.mark.soak
def test_distinct_names_keep_memory_bounded(weft):
    count = scaled(300_000, 10_000_000)
    weft.daemon("--buffer", "512K")
    assert int(weft.call("guest-plain", "distinct_names", count).stdout) < 1024
    assert sum(counts(weft)) == 2 * count
    kept = [e["name"] for e in events(weft.dump(), "X") if e["cat"] == "app" and e["name"]]
    assert len(set(kept)) == len(kept) > 1000 and all(name.startswith("name ") for name in kept)


def test_a_span_open_across_a_hundred_wraps_keeps_its_name_and_start(weft):
    weft.daemon("--buffer", "512K")
    puppet = weft.puppet("begin stuck request")

    def stuck():
        trace = weft.dump()
        (span,) = events(trace, "X", "stuck request")
        return trace["baseTimeNanoseconds"] + span["ts"] * 1000, span["args"]

    start_ns, _ = stuck()
    wrap(weft, puppet, 101)
    assert counts(weft)[1] > 200 * SPANS_PER_WRAP
    later_ns, arguments = stuck()
    assert abs(later_ns - start_ns) < 2000 and arguments == {"depth": 0, "finished": False}


@pytest.mark.soak
def test_drops_at_random_depths_never_give_a_span_the_wrong_end(weft):
    daemon = weft.daemon()
    child = weft.spawn(*SMALL_POOL, "guest-plain", "wanders")
    rounds = scaled(3, 25)
    for i in range(rounds):
        with stopped(daemon):
            emitted = int(tell(child, 40_000 + 997 * i))
        weft.status()
    emitted = int(tell(child, 100))
    trace = weft.dump()
    spans = [e.get("args", {}) for e in events(trace, "X", "level")]
    whole = [a for a in spans if not a.get("truncated") and a.get("finished", True)]
    assert all(a.get("began", a["ended"]) == a["ended"] for a in whole)
    assert len(whole) > 10_000 and any(a.get("truncated") for a in spans)
    gaps = [e["args"]["events"] for e in trace["traceEvents"] if e.get("name") == "events lost"]
    kept, _, lost = counts(weft)
    assert (len(gaps), sum(gaps), kept + lost) == (rounds, lost, emitted)


@pytest.mark.soak
def test_every_call_that_returned_before_a_death_is_in_the_dump(weft):
    weft.daemon()
    bystander = weft.puppet()
    for seed, count in enumerate(batches(scaled(100, 1000), 100)):
        weft.run("clear")
        parent = weft.spawn("guest-plain", "dies", count, seed)
        returned = dict(map(int, parent.stdout.readline().split()) for _ in range(count))
        bystander.do("spans 10")
        kept = counted_up(weft)
        assert {kept.get(pid, 0) - calls for pid, calls in returned.items()} <= {0, 1}
        assert sum(returned.values()) > 1000 and counts(weft)[1:] == (0, 0)
        finish(parent)


def test_a_dump_that_nobody_reads_holds_up_nothing(weft):
    weft.daemon("--buffer", "4M")
    puppet = weft.puppet("spans 400000")
    reader = weft.spawn("weft", "dump", "--format", "json", "-o", "-")
    assert reader.stdout.read(1) == "{"
    puppet.do("spans 1000000")
    kept, overwritten, lost = counts(weft)
    assert (kept + overwritten, lost) == (2_800_000, 0) and reader.poll() is None
    weft.run("dump", "-o", "first.pftrace")
    weft.run("dump", "-o", "second.pftrace")
    sizes = [(weft.tmp / name).stat().st_size for name in ("first.pftrace", "second.pftrace")]
    assert counts(weft)[0] == kept and abs(sizes[0] - sizes[1]) < sizes[0] // 100


def test_a_dump_that_is_cut_short_leaves_no_file_of_that_name(weft):
    weft.daemon()
    weft.call("puppet", "spans 1000000")
    command = ["weft", "dump", "-o", "out.json"]
    assert weft.call(*SMALL_POOL, *command, status=None).returncode != 0
    assert not (weft.tmp / "out.json").exists()

    def written(pid):
        with open(f"/proc/{pid}/io") as io:
            return int(io.read().split("wchar:")[1].split()[0])

    dump = weft.spawn(*command)
    while dump.poll() is None and written(dump.pid) < 100_000:
        pass
    dump.kill()
    # On a busy machine it may have finished after all.
    path = weft.tmp / "out.json"
    assert not path.exists() or path.read_bytes().rstrip().endswith(b"}}")
    assert counts(weft) == (2_000_000, 0, 0)


@pytest.mark.soak
def test_killing_the_daemon_under_load_loses_and_repeats_nothing(weft):
    chance = random.Random(1)
    options = ["--buffer", "512M"]
    daemon = weft.daemon(*options)
    children = [started(weft, "guest", "counts", burst) for burst in (1, scaled(100, 150))]
    for i in range(scaled(15, 200)):
        if i % 3 == 0:
            weft.spawn("weft", "status", stderr=DEVNULL)  # so that some die while they are storing
        time.sleep(chance.random() * 0.01)
        end(daemon)
        if i % 4 == 0:
            early = weft.spawn("weftd", *options, stderr=DEVNULL)  # ... and some while they recover
            time.sleep(chance.random() * 0.02)
            end(early)
        daemon = weft.daemon(*options)
    totals = {child.pid: int(finish(child)) for child in children}
    assert counted_up(weft) == totals and counts(weft) == (sum(totals.values()), 0, 0)


@pytest.mark.soak
def test_a_killed_daemon_keeps_exact_counts_while_it_evicts(weft):
    chance = random.Random(2)
    daemon = weft.daemon("--buffer", "1M")
    child = started(weft, "guest", "counts", 20_000)
    for _ in range(scaled(10, 200)):
        time.sleep(chance.random() * 0.02)
        end(daemon)
        daemon = weft.daemon("--buffer", "1M")
    total = int(finish(child))
    assert sum(counts(weft)) == total
    assert query(weft, "select count(*) - count(distinct value) from counter") == [[(0,)]]


@pytest.mark.soak
def test_a_program_that_came_first_is_back_at_its_next_event_after_each_restart(weft):
    puppet = weft.puppet("instant before any daemon", "name early")
    daemon = weft.daemon()
    wait_until(lambda: puppet.do("instant looking") and counts(weft)[0])
    rounds = scaled(6, 200)
    for i in range(rounds):
        end(daemon, signal.SIGTERM if i % 2 else signal.SIGKILL)
        daemon = weft.daemon()
        puppet.do("numbered 1")
    trace = weft.dump()
    assert [e["args"]["n"] for e in events(trace, "i", "n")] == list(range(rounds))
    assert names(trace, "process") == {puppet.pid: "early"}


def test_a_new_daemon_fetches_what_idle_programs_wrote_while_there_was_none(weft):
    daemon = weft.daemon()
    known = weft.puppet("instant stored")
    weft.status()
    end(daemon)
    known.do("begin hung")
    newcomer = weft.puppet("instant newcomer")
    weft.daemon()
    trace = weft.dump()
    assert [(e["name"], e["pid"]) for e in instants(trace) + events(trace, "X")] == [
        ("stored", known.pid), ("newcomer", newcomer.pid), ("hung", known.pid)
    ]
    known.do("end")
    end(newcomer.process)
    assert counts(weft) == (4, 0, 0) and not weft.status()["refused"]


def test_a_daemon_fetches_no_pool_that_was_meant_for_another(weft):
    elsewhere = {**weft.env, "WEFT_DIR": str(weft.base / "other")}
    weft.spawn("weftd", env=elsewhere, stderr=DEVNULL)
    wait_until(lambda: weft.run("status", env=elsewhere, status=None).returncode == 0)
    weft.puppet("instant theirs", env=elsewhere)
    end(weft.daemon())
    weft.daemon()
    assert weft.status()["processes"] == []


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL, None])
def test_a_program_finds_a_runtime_directory_that_was_made_again(weft, how):
    old = weft.daemon()
    puppet = weft.puppet("instant old")
    if how:
        end(old, how)
    shutil.rmtree(weft.dir)
    weft.daemon()
    wait_until(lambda: puppet.do("instant new", "sleep 50") and counts(weft)[0])
    old.wait(30)
    assert events(weft.dump(), "i", "new")


@pytest.mark.soak
def test_short_lived_processes_all_fit_in_the_default_buffer(weft):
    total = scaled(600, 10_000)
    weft.daemon()
    for count in batches(total, BACKLOG):
        weft.call("guest-plain", "short_lives", count)
        weft.status()
    trace = weft.dump()
    assert len({e["pid"] for e in events(trace, "X", "life")}) == total
    assert counts(weft) == (2 * total, 0, 0)


@pytest.mark.soak
def test_many_programs_can_be_connected_at_once(weft):
    total = scaled(300, 2000)
    if resource.getrlimit(resource.RLIMIT_NOFILE)[1] < 4 * total:
        pytest.skip("the limit of open files is too low")
    daemon = weft.daemon()
    crowd = weft.spawn("guest-plain", "crowd")
    for count in batches(total, BACKLOG // 2):
        tell(crowd, count)
        status = weft.status()
    assert [row["alive"] for row in status["processes"]] == [True] * total
    end(daemon)
    daemon = weft.daemon()
    finish(crowd)
    wait_until(lambda: counts(weft) == (2 * total, 0, 0))
    wait_until(lambda: len(os.listdir(f"/proc/{daemon.pid}/fd")) < 50)

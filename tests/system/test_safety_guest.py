"""The library never harms the program that it is in."""

import re
import shutil
import signal
import socket
import sys
from collections import Counter
from statistics import median

import pytest
from harness import NOBODY, PROGRAMS, SOURCE, events, load_json, needs_root, scaled, wait_until
from safety import (
    BACKLOG, SCENARIOS, SMALL_POOL, batches, build_plugin, counted_up, counts, end, finish,
    grouped, instants, names, needs_namespaces, query, repairs, started, stopped, tell, usage,
    with_shim, without_quarantine,
)


@pytest.mark.soak
@pytest.mark.parametrize("how", ["fork", "_Fork", "clone", "daemon"])
def test_every_kind_of_child_has_its_own_track_and_each_event_once(weft, how):
    count = scaled(6, 200)
    weft.daemon()
    parent = weft.spawn("guest", "forks", how, count)
    children = [int(pid) for pid in finish(parent).split()]
    trace = weft.dump()
    numbered = grouped(events(trace, "i", "n"), "pid")
    assert len(children) == count and sorted(numbered) == sorted(children)
    for pid, own in numbered.items():
        assert [(e["tid"], e["args"]["n"]) for e in own] == [(pid, n) for n in range(1000)]
    forking = events(trace, "X", "forking")
    assert [(e["pid"], e.get("args", {})) for e in forking] == [(parent.pid, {})] * (count // 2)
    assert {e["pid"] for e in events(trace, "X", "busy")} == {parent.pid}
    assert (repairs(trace), counts(weft)[2]) == ({}, 0)


def test_pythons_multiprocessing_gives_each_worker_a_track(weft):
    weft.daemon()
    build_plugin(weft, "A", static=True)
    script = """import ctypes, multiprocessing
emit = ctypes.CDLL("./A.so").plugin_emit
emit()
for _ in range(4):
    worker = multiprocessing.get_context("fork").Process(target=emit)
    worker.start()
    print(worker.pid, flush=True)
    worker.join()
"""
    parent = weft.spawn(sys.executable, "-c", script)
    pids = [parent.pid, *map(int, finish(parent).split())]
    assert [e["pid"] for e in events(weft.dump(), "X", "A")] == pids and len(pids) == 5


def test_a_child_forked_by_a_handler_survives_the_event_it_interrupted(weft):
    weft.daemon()
    weft.call("guest", "fork_in_handler", 20)
    trace = weft.dump("--categories", "child")
    assert len({e["pid"] for e in events(trace, "i", "survived")}) == 20


def test_both_sides_of_an_exec_keep_their_events_and_names(weft):
    weft.daemon()
    program = weft.spawn("guest", "execs", "guest", "execs", "puppet", "instant after")
    assert program.wait() == 0
    trace = weft.dump()
    process = names(trace, "process")
    lives = [
        (process[pid], [e["name"] for e in own])
        for pid, own in grouped(instants(trace), "pid").items()
    ]
    assert lives == [("guest", ["before", "after a failed exec"])] * 2 + [("puppet", ["after"])]
    assert process[program.pid] == "puppet" and not any(repairs(trace).values())


def test_a_program_started_by_exec_inherits_no_descriptor(weft):
    weft.daemon()
    listing = ["ls", "/proc/self/fd"]
    assert weft.call("guest", "execs", *listing).stdout == weft.call(*listing).stdout
    assert counts(weft) == (2, 0, 0)


@needs_namespaces("--pid", "--mount-proc")
def test_a_reused_pid_or_tid_gets_a_new_track(weft):
    inside = ["unshare", "--fork", "--pid", "--mount-proc"]
    weft.call(*inside, "weft", "record", "-o", "out.json", "--", "guest", "reuses_ids")
    trace = load_json(weft.tmp / "out.json")
    thread = names(trace, "thread")
    assert [thread[e["tid"]] for e in instants(trace)][2:] == ["first thread", "second thread"]
    process = names(trace, "process")
    assert [process[e["pid"]] for e in instants(trace)][:2] == ["first child", "second child"]
    assert repairs(trace)["reused_pids"] == 1 and repairs(trace)["reused_tids"] >= 1


def test_a_thread_renamed_after_its_first_event_shows_the_new_name(weft):
    weft.daemon()
    started(weft, "guest", "renames", "app")
    trace = weft.dump()
    assert names(trace, "thread")[events(trace, "i", "staying")[0]["tid"]] == "renamed"


@pytest.mark.parametrize("uid", [None, pytest.param(NOBODY, marks=needs_root)])
def test_closing_every_descriptor_harms_no_file_and_loses_nothing(weft, uid):
    weft.daemon()
    child = started(weft, "guest", "closes_all", *([uid] if uid else []))
    tell(child)
    for _ in range(3):
        tell(child, 100_000)
    status = weft.status()
    assert [row["alive"] for row in status["processes"]] == [True] and not status["refused"]
    finish(child)
    assert counts(weft) == (600_002, 0, 0)


@pytest.mark.parametrize("closes_first", [True, False])
def test_a_restart_and_closed_descriptors_together_leave_the_counts_exact(weft, closes_first):
    daemon = weft.daemon()
    child = started(weft, "guest", "closes_all")
    weft.status()
    if closes_first:
        tell(child)
    end(daemon)
    if closes_first:
        tell(child, 10)
    weft.daemon()
    if not closes_first:
        tell(child)
        tell(child, 10)
    tell(child, 100)
    finish(child)
    # With no descriptor left to send, what it wrote for no daemon is lost, and so is its open span.
    assert counts(weft) == ((201, 0, 21) if closes_first else (222, 0, 0))


def test_the_library_leaves_descriptors_0_1_and_2_free(weft):
    weft.daemon()
    weft.call("guest", "without_standard_files")
    assert counts(weft) == (1, 0, 0)


@pytest.mark.soak
@pytest.mark.parametrize("static", [False, True])
def test_reloading_plugins_keeps_names_right_and_memory_flat(weft, static):
    daemon = weft.daemon()
    plugins = [build_plugin(weft, name, static) for name in "AB"]
    host = weft.spawn("plugin-host", "reloads", *plugins, env=without_quarantine(weft))
    readings = []
    for rounds in batches(scaled(150, 1000), 50):
        own = [int(word) for word in tell(host, rounds).split()]
        weft.status()
        readings.append((*own, usage(daemon.pid)[2]))
    finish(host)
    space, memory, descriptors, daemon_descriptors = (
        last - first for first, last in zip(readings[0], readings[-1])
    )
    assert space < 1024 and memory < 512 and descriptors == 0 and daemon_descriptors <= 1
    trace = weft.dump()
    spans = events(trace, "X")
    assert "".join(e["name"] for e in spans) == "AABB" * scaled(150, 1000)
    assert {e["pid"] for e in spans} == {host.pid} and len({e["tid"] for e in spans}) == 2


def test_a_static_copy_in_a_plugin_stays_whole_through_exit(weft):
    weft.daemon()
    plugin = build_plugin(weft, "A", static=True)
    for env in (weft.env, {**weft.env, "LD_PRELOAD": str(plugin)}):
        for _ in range(5):
            env = {**env, "ASAN_OPTIONS": "verify_asan_link_order=0"}
            weft.call("plugin-host", "exits_with_plugin", plugin, env=env)
    assert len(weft.status()["processes"]) == 10


@pytest.mark.parametrize("kernel", ["new", "old"])
@pytest.mark.parametrize("seen_alive", [0, 1, 2])
def test_two_static_copies_are_one_process(weft, kernel, seen_alive):
    daemon = weft.daemon(env=with_shim(weft, SHIM_OLD_KERNEL="1") if kernel == "old" else weft.env)
    host = weft.spawn("plugin-host", "loads", *(build_plugin(weft, name, True) for name in "AB"))
    for _ in range(seen_alive):
        tell(host)
        assert all(row["alive"] for row in weft.status()["processes"])
    with stopped(daemon):
        for _ in range(2 - seen_alive):
            tell(host)
        finish(host)
    spans = events(weft.dump(), "X")
    assert [(e["name"], e["pid"], e["tid"]) for e in spans] == [
        (name, host.pid, host.pid) for name in "AB"
    ]
    assert not any(row["alive"] for row in weft.status()["processes"])


@pytest.mark.soak
def test_events_from_a_signal_handler_are_whole_or_counted(weft):
    weft.daemon()
    plugin = build_plugin(weft, "A", static=False)
    spans = int(weft.call("plugin-host", "interrupted", plugin, scaled(200, 20_000)).stdout)
    kept, overwritten, lost = counts(weft)
    assert kept + overwritten + lost == 2 * spans and lost > 0
    trace = weft.dump("--last", "50ms") if overwritten else weft.dump()
    assert {e["name"] for e in events(trace, "X")} <= {"A"} and repairs(trace) == {}


def test_tracing_goes_on_after_a_handler_jumps_out_of_an_event(weft):
    weft.daemon()
    child = weft.spawn("guest-plain", "jumps", 100)
    finish(child)
    assert counted_up(weft, only=["--categories", "app"]) == {child.pid: 1000}
    assert "malformed" not in repairs(weft.dump("--categories", "app"))


@pytest.mark.soak
def test_exit_keeps_its_status_and_every_destructor_its_events(weft):
    stages = ["constructor", "thread", "key destructor", "thread-local destructor", "atexit"]
    stages += ["static destructor", "destructor"]
    weft.daemon()
    for runs in batches(scaled(20, 1000), 20):
        weft.run("clear")
        for _ in range(runs):
            weft.call("exits", status=42)
        trace = weft.dump("--categories", "exit")
        assert Counter(e["name"] for e in instants(trace)) == dict.fromkeys(stages, runs)
        thread = names(trace, "thread")
        assert {thread[e["tid"]] for e in events(trace, "i", "key destructor")} == {"chosen"}


@pytest.mark.soak
def test_a_thousand_live_threads_lose_nothing(weft):
    each = scaled(10, 300)
    weft.daemon()
    weft.call("guest", "ticking_threads", 1000, each)
    trace = weft.dump()
    thread = names(trace, "thread")
    ticks = Counter(thread[e["tid"]] for e in instants(trace))
    assert ticks == {f"worker {i}": each for i in range(1000)}


@pytest.mark.soak
def test_short_threads_leave_their_last_event_and_no_memory(weft):
    total = scaled(4000, 100_000)
    weft.daemon()
    child = weft.spawn("guest-plain", "passing_threads")
    memory = []
    for count in batches(total, 1000):
        memory.append(int(tell(child, count)))
        weft.status()
    assert memory[-1] - memory[0] < 128
    assert counted_up(weft) == {child.pid: total}


@pytest.mark.soak
@pytest.mark.parametrize("state", ["absent", "killed", "stopped", "backlog full"])
def test_start_up_never_waits_prints_or_starts_a_thread(weft, state):
    def launch():
        done = weft.call("guest-plain", "short_lives", scaled(40, 2000))
        lives = [[int(word) for word in line.split()] for line in done.stdout.splitlines()]
        assert done.stderr == "" and {threads for _, _, threads in lives} == {1}
        # The kernel may put it to sleep now and then for reasons of its own.
        assert median(sleeps for _, sleeps, _ in lives) == 0
        print(f"first span, p99: {sorted(lives)[len(lives) * 99 // 100][0]} ns")

    daemon = state != "absent" and weft.daemon()
    if state == "killed":
        end(daemon)
    if state in ("absent", "killed"):
        return launch()
    with stopped(daemon):
        while state == "backlog full":
            with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET | socket.SOCK_NONBLOCK) as one:
                if one.connect_ex(str(weft.dir / "clients/events.sock")):
                    break
        launch()
    assert counts(weft)[0] == (2 * scaled(40, BACKLOG + 1) if state == "stopped" else 0)


def test_a_program_turned_away_by_a_full_backlog_comes_back_with_everything(weft):
    with stopped(weft.daemon()):
        weft.call("guest-plain", "short_lives", BACKLOG + 1)
        child = started(weft, "guest", "counts", 1)
    wait_until(lambda: child.pid in [row["pid"] for row in weft.status()["processes"]])
    total = int(finish(child))
    assert counted_up(weft) == {child.pid: total}


@pytest.mark.soak
def test_a_stopped_daemon_costs_a_program_no_more_than_its_pool(weft):
    each = scaled(3_000_000, 100_000_000)
    daemon = weft.daemon()
    child = weft.spawn("guest-plain", "rushes", 2)
    with stopped(daemon):
        peak_kib = int(tell(child, each))
    kept, overwritten, lost = counts(weft)
    assert peak_kib < 72 << 10
    assert lost > 0 and kept + overwritten + lost == 2 * (1 + 2 * each)


def test_each_thread_accounts_for_what_it_dropped(weft):
    daemon = weft.daemon()
    child = weft.spawn(*SMALL_POOL, "guest-plain", "rushes", 3)
    with stopped(daemon):
        tell(child, 80_000)
    trace = weft.dump()
    totals = Counter()
    for e in events(trace, "X") + instants(trace):
        if e["name"] == "events lost":
            totals[e["tid"]] += e["args"]["events"]
        else:
            totals[e["tid"]] += 2 if e["ph"] == "X" and not e.get("args") else 1
    assert list(totals.values()) == [160_001] * 3


@needs_namespaces("--mount")
def test_tracing_needs_no_dev_shm_and_leaves_no_file(weft):
    weft.daemon()
    before = sorted(weft.base.rglob("*"))
    script = "mount -t tmpfs -o ro none /dev && exec puppet"
    child = weft.spawn("unshare", "--mount", "sh", "-c", script)
    tell(child, "spans 10")
    end(child)
    assert counts(weft) == (20, 0, 0) and sorted(weft.base.rglob("*")) == before


def test_events_cause_no_page_fault_in_steady_state(weft):
    weft.daemon()
    child = weft.spawn("guest-plain", "faults")
    faults = []
    for _ in range(12):
        faults.append(int(tell(child, 20_000)))
        weft.status()
    assert faults[0] > 0 and median(faults[2:]) == 0


@pytest.mark.parametrize("limit", [f"--as={32 << 20}", f"--fsize={1 << 20}"])
def test_a_pool_fits_inside_the_programs_limits(weft, limit):
    weft.daemon()
    weft.call("prlimit", limit, "guest-plain", "obeys", input="1000\n")
    assert counts(weft) == (2001, 0, 0)


@pytest.mark.parametrize("limit, why", [("--fsize=0", "too large"), (f"--as={8 << 20}", "memory")])
def test_status_says_why_a_program_has_no_pool(weft, limit, why):
    weft.daemon()
    child = started(weft, "prlimit", limit, "guest-plain", "obeys")
    tell(child, 1000)
    (refusal,) = weft.status()["refused"]
    assert refusal["pid"] == child.pid and re.search(f"shared memory: .*{why}", refusal["why"])
    finish(child)


@needs_root
@pytest.mark.parametrize(
    "when, limit_mib", [("before", None), ("after", None), ("before", 8)]
)
def test_mlockall_works_and_does_not_fill_the_pool(weft, when, limit_mib):
    weft.daemon()
    limited = []
    if limit_mib:
        limited = ["prlimit", f"--memlock={limit_mib << 20}"]
        limited += ["setpriv", "--bounding-set=-ipc_lock"]
    assert int(weft.call(*limited, "guest-plain", "locks_memory", when).stdout) < 12 << 10
    assert counts(weft) == (2 if when == "after" else 1, 0, 0)


@needs_root
@needs_namespaces("--mount")
def test_a_setuid_program_ignores_the_environment(weft):
    weft.daemon()
    # Its default directory is an empty one of the test's, as is the file system that it runs from.
    script = (
        f"mount -t tmpfs none /run && mkdir /run/weft && cp {PROGRAMS}/guest-plain /run/g && "
        f"chown {NOBODY} /run/g && /run/g tells_if_secure && chmod u+s /run/g && "
        "/run/g tells_if_secure"
    )
    assert weft.call("unshare", "--mount", "sh", "-c", script).stdout.split() == ["0", "1"]
    assert counts(weft) == (1, 0, 0)


@needs_root
def test_dropping_privileges_does_not_hand_earlier_events_to_the_new_user(weft):
    daemon = weft.daemon()
    child = started(weft, "guest", "drops_privileges", NOBODY)
    end(daemon, signal.SIGTERM)
    weft.daemon()
    tell(child)
    assert [(row["uid"], row["events"]["kept"]) for row in weft.status()["processes"]] == [(0, 3)]
    shutil.copy(PROGRAMS.parents[1] / "weft", weft.base)
    arguments = ["dump", "-o", "-", "--format", "json"]
    theirs = weft.call(weft.base / "weft", *arguments, user=NOBODY, cwd="/", status=None)
    assert "secret" in weft.run(*arguments).stdout and "secret" not in theirs.stdout


@pytest.mark.soak
def test_threads_have_no_data_race(weft):
    weft.call(
        "cc", "-fsanitize=thread", "-w", "-g1", "-D_GNU_SOURCE", f"-I{SOURCE}/include",
        *(SOURCE / "client").glob("*.c"), SCENARIOS / "main.c", SCENARIOS / "threads.c",
        "-o", "tsan",
    )
    daemon = weft.daemon("--buffer", "4M")
    # TSan needs its address ranges free.
    child = weft.spawn("setarch", "-R", "./tsan", "mixes", 6)
    each, rounds = scaled(3000, 20_000), scaled(3, 30)
    for i in range(rounds):
        tell(child, each)
        if i % 2:
            weft.status()
            end(daemon)
            daemon = weft.daemon("--buffer", "4M")
    finish(child)
    assert sum(counts(weft)) == rounds * 6 * (1 + 4 * each)
    assert query(weft, "select distinct name from slice order by 1")[0][:2] == [
        ("outer",), ("queued",)
    ]

"""The kernel's side of the timeline: what each source records, and who may have it."""

import json
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
from pathlib import Path

import pytest
from harness import BUILD, PROGRAMS, SOURCE, events, load_json, needs_root, perfetto, wait_until
from rogue import ALICE, Control, user
from safety import stopped

PINGPONG = BUILD / "tests/bench/pingpong"
TRACING = "/sys/kernel/tracing"
PARANOID = int(Path("/proc/sys/kernel/perf_event_paranoid").read_text())
pytestmark = needs_root
needs_strict_kernel = pytest.mark.skipif(PARANOID != 2, reason="needs perf_event_paranoid = 2")


@pytest.fixture(autouse=True)
def with_defaults(weft):
    weft.kernel = None


def alice(weft):
    options = user(weft, ALICE)
    for program in (PROGRAMS / "faults", PINGPONG):
        shutil.copy(program, weft.base / "bin")
    return options


def query(weft, sql, *values, folder=None):
    with sqlite3.connect((folder or weft.tmp) / "out.db") as db:
        return db.execute(sql, values).fetchall()


def record(weft, *words, **options):
    return weft.run("record", "-o", "out.db", *words, **options)


def switches_of(weft, pid):
    sql = "select count(*) from thread_state where pid = ? and state = 'Running'"
    return query(weft, sql, pid)[0][0]


def test_an_untraced_build_gives_its_process_tree_and_no_outsider(weft):
    (weft.tmp / "Makefile").write_text("all: a b\na b:\n\tsh -c 'sleep 0.3; :' '$@ c'\n")
    outsider = weft.spawn("sh", "-c", "while :; do sleep 0.01; done")
    weft.env.pop("MAKEFLAGS", None)
    said = weft.run("record", "-o", "out.json", "--", "make", "-j2").stderr
    assert "only the kernel's events" in said and "warning" not in said
    trace = load_json(weft.tmp / "out.json")
    lives = {e["pid"]: e for e in events(trace, "b")}
    ends = {e["pid"]: e["ts"] for e in events(trace, "e")}
    sleeps = events(trace, "b", "sleep")
    assert len(sleeps) == 2 and lives.keys() == ends.keys() and not events(trace, "X")
    shells = [lives[e["args"]["parent_pid"]] for e in sleeps]
    assert sorted(e["args"]["command"] for e in shells) == [
        f"sh -c 'sleep 0.3; :' '{target} c'" for target in "ab"
    ]
    for life in sleeps:
        assert ends[life["pid"]] - life["ts"] >= 300_000
        while life["args"]["parent_pid"] in lives:
            life = lives[life["args"]["parent_pid"]]
        assert life["args"]["command"] == "make -j2"
    assert f"pid={outsider.pid} " not in trace["systemTraceEvents"]


@pytest.mark.parametrize("name", ["out.pftrace", "out.json"])
def test_perfetto_shows_states_and_wakers_on_the_threads_that_have_the_spans(weft, name):
    weft.run("record", "-o", name, "--", "faults", "threads")
    slices, asleep, wakers = perfetto(
        weft.tmp / name,
        "select s.name, t.name from slice s join thread_track k on k.id = s.track_id"
        " join thread t using (utid) where s.dur > 0 and t.tid > 0",
        "select distinct t.name, p.name from thread_state s join thread t using (utid)"
        " join process p using (upid) where state = 'S' and dur >= 45e6 and not is_main_thread"
        " order by 1",
        "select distinct w.name from thread_state s join thread t using (utid)"
        " join thread w on w.utid = s.waker_utid where t.name = 'untraced' and w.tid > 0",
    )
    long_name = "a name that is too long for the kernel"
    assert slices == [["doze", long_name]]
    assert asleep == [[long_name, "faults"], ["untraced", "faults"]]
    assert ["faults"] in wakers


def test_one_traced_program_gains_no_span_and_every_event_is_counted(weft):
    said = weft.run("record", "-o", "out.json", "--", "faults", "loop").stderr
    trace = load_json(weft.tmp / "out.json")
    assert {e["name"] for e in events(trace, "X")} == {"request", "hot loop"}
    assert not events(trace, "b") and "only the kernel" not in said
    lines = [line for line in trace["systemTraceEvents"].splitlines() if line[0] != "#"]
    assert lines and f" {len(lines) + 20:,} events" in said
    assert trace["weft"]["events"]["kept"] == len(lines) + 20


def test_a_span_lies_within_the_time_that_its_thread_ran(weft):
    record(weft, "--", "faults", "sleep")
    edges = "select ts, tid from slice where name = 'nap' union select ts + dur, tid from slice"
    running = "select 1 from thread_state s where s.tid = e.tid and s.state = 'Running'"
    inside = f"exists ({running} and e.ts between s.ts and s.ts + s.dur)"
    assert query(weft, f"select {inside} from ({edges} where name = 'nap') e") == [(1,)] * 10


@pytest.mark.parametrize("outside", [[], ["--time", "--monotonic", "9000", "--boottime", "500"]])
def test_threads_in_a_pid_namespace_join_their_spans(weft, outside):
    # Its number there is in /proc only while it lives, however long the daemon is kept waiting.
    inside = ["unshare", "--pid", "--fork", "faults", "lasting"]
    weft.call("unshare", "--fork", *outside, "weft", "record", "-o", "out.db", "--", *inside)
    assert query(
        weft,
        "select count(*) from slice s join thread_state t using (tid) where s.name = 'doze'"
        " and t.state = 'S' and t.dur >= 45e6 and t.ts between s.ts and s.ts + s.dur",
    ) == [(1,)]


def test_in_a_container_switches_are_recorded_and_the_rest_is_explained(weft):
    container = ["unshare", "--pid", "--fork", "--mount-proc"]
    said = weft.call(*container, "weft", "record", "-o", "out.db", "--", "faults", "threads").stderr
    assert "pid namespace" in said
    sql = "select count(*) from thread_state s join thread t using (itid) where t.name = 'untraced'"
    assert query(weft, sql + " and state = 'S' and dur >= 45e6") == [(1,)]


def test_interrupts_and_counters_come_with_their_arguments_and_owners(weft):
    script = (
        "import os, time; kept = b'x' * (32 << 20); f = open('file', 'wb', 0)\n"
        "f.write(kept[:1 << 20]); os.fsync(f.fileno()); print(os.getpid()); time.sleep(0.3)"
    )
    pid = int(record(weft, "--kernel", "IRQ, mem,io", "--", sys.executable, "-c", script).stdout)
    most = dict(query(weft, "select name, max(value) from counter where pid = ? group by 1", pid))
    assert most["mem.rss"] >= 32 << 20 and most["io.written"] >= 1 << 20
    assert most["mem.faults.minor"] and most["cpu.time"] is not None
    assert query(weft, "select distinct pid from counter where pid") == [(pid,)]
    pressure = query(weft, "select distinct name from counter where name like 'pressure.%'")
    assert len(pressure) == (3 if os.path.exists("/proc/pressure/io") else 0)
    keys = "select distinct cat, keyName from irq join args_view on argset = argsetid"
    assert ("softirq", "vec") in query(weft, keys)
    assert query(weft, "select count(*) from sched_slice") == [(0,)]


def test_stacks_have_demangled_names_after_the_process_has_gone(weft):
    weft.run("record", "--kernel", "stacks", "-o", "out.pftrace", "--", "faults", "loop")
    (calls,) = perfetto(
        weft.tmp / "out.pftrace",
        "select count(*) from perf_sample s join stack_profile_callsite c on c.id = s.callsite_id"
        " join stack_profile_frame f on f.id = c.frame_id"
        " join stack_profile_callsite p on p.id = c.parent_id"
        " join stack_profile_frame g on g.id = p.frame_id"
        " where f.name = 'shop::burn(long)' and g.name = 'shop::checkout(long)'",
    )
    assert int(calls[0][0]) >= 30
    weft.run("report", "--html", "-o", "out.html", "out.pftrace")
    assert "shop::burn(long)" in (weft.tmp / "out.html").read_text()


@needs_strict_kernel
def test_an_ordinary_user_gets_their_own_tree_and_one_line_on_the_rest(weft):
    options = alice(weft)
    said = record(weft, "--", "sh", "-c", "faults threads; :", **options).stderr
    (warning,) = [line for line in said.splitlines() if "warning" in line]
    assert "wake-ups" in warning and "CAP_PERFMON" in warning
    home = {"folder": options["cwd"]}
    lives = query(weft, "select name from slice where category = 'process' order by ts", **home)
    assert lives == [("sh",), ("faults",)]
    asleep = "select 1 from thread_state join slice s using (tid) where s.name = 'doze'"
    assert query(weft, asleep + " and state = 'S' and thread_state.dur >= 45e6", **home) == [(1,)]
    weft.run("record", "-o", "out.pftrace", "--", "faults", "threads", **options)
    assert "no wake-ups" in weft.run("explain", "out.pftrace", "--span", "doze", **options).stdout
    record(weft, "--kernel", "stacks", "--", "faults", "loop", **options)
    functions = query(weft, "select distinct function, module from frame", **home)
    assert "shop::burn(long)" in dict(functions) and "[kernel]" not in dict(functions).values()


@needs_strict_kernel
def test_a_source_that_cannot_be_had_is_an_error_before_anything_runs(weft):
    options = alice(weft)
    done = record(weft, "--kernel", "sched,irq", "--", "echo", "ran", status=1, **options)
    assert "irq" in done.stderr and "CAP_PERFMON" in done.stderr and not done.stdout
    assert not list(options["cwd"].iterdir())
    options["env"]["WEFT_DIR"] = str(options["cwd"] / "run")
    assert "CAP_PERFMON" in weft.call("weftd", "--kernel", "sched", status=1, **options).stderr
    for wrong in ("shed", "none,sched", ""):
        assert "sched,irq" in record(weft, "--kernel", wrong, "--", "true", status=2).stderr


def test_the_hosts_kernel_events_are_for_admins(weft):
    weft.daemon("--kernel", "all")
    options = alice(weft)
    weft.puppet("instant hers", **options)
    assert "sched_switch" in weft.dump()["systemTraceEvents"]
    text = weft.run("dump", "-o", "-", "--format", "json", **options).stdout
    assert "hers" in text and "sched_switch" not in text and "mem.rss" not in text
    assert weft.status(**options)["events"]["emitted"] == 1
    assert "admins" in Control(weft, ALICE).ask("capture", kernel="sched")["error"]


def perf_descriptors(daemon):
    folder = Path(f"/proc/{daemon.pid}/fd")
    return sum("perf_event" in os.path.realpath(path) for path in folder.iterdir())


def test_sources_follow_start_stop_and_the_config_file_and_cost_nothing_while_off(weft):
    config, mounts = weft.tmp / "weftd.conf", Path("/proc/self/mounts").read_text()
    config.write_text("")
    daemon = weft.daemon("--config", config)
    assert not perf_descriptors(daemon)
    assert "traceevent" not in Path(f"/proc/{daemon.pid}/maps").read_text()
    weft.run("start", "--kernel", "irq,sched")
    assert weft.status()["kernel"] == "sched,irq" and perf_descriptors(daemon)
    its_mounts = Path(f"/proc/{daemon.pid}/mounts").read_text()
    assert its_mounts.count("tracefs") == mounts.count("tracefs")
    weft.run("stop")
    assert weft.status()["kernel"] == "none" and not perf_descriptors(daemon)
    weft.run("start")
    config.write_text("kernel = Mem\n")
    daemon.send_signal(signal.SIGHUP)
    wait_until(lambda: weft.status()["kernel"] == "mem")
    weft.run("clear")
    record(weft, "--kernel", "sched", "--duration", "50ms")
    assert query(weft, "select count(*) > 0 from sched_slice") == [(1,)]
    assert "sched_switch" not in weft.dump().get("systemTraceEvents", "")
    assert weft.status()["kernel"] == "mem"


def test_ps_lists_no_process_that_only_the_kernel_has_seen(weft):
    weft.daemon("--kernel", "sched")
    untraced, puppet = weft.spawn("cat"), weft.puppet("begin work")
    print("echo", file=untraced.stdin, flush=True)
    untraced.stdout.readline()
    assert [p["pid"] for p in json.loads(weft.run("ps", "--json").stdout)["processes"]] == [
        puppet.pid
    ]


def test_a_flood_of_switches_pushes_out_neither_names_nor_a_quiet_program(weft):
    weft.daemon("--kernel", "sched", "--buffer", "256K")
    weft.puppet("instant quiet")
    flood = weft.spawn(PINGPONG, 30_000)
    flood.wait()
    weft.run("stop")
    weft.run("dump", "-o", "out.db")
    counts = weft.status()["events"]
    assert counts["overwritten"] and counts["emitted"] >= 60_000
    assert query(weft, "select count(*) from slice where name = 'quiet'") == [(1,)]
    assert 0 < switches_of(weft, flood.pid) < 30_000
    assert query(weft, "select name from thread where pid = ?", flood.pid) == [("pingpong",)]


def with_daemon_stopped(script):
    """For a command of `weft record`, whose daemon is weft's other child."""
    return (
        "for p in $(cat /proc/$PPID/task/*/children); do test $p = $$ || d=$p; done;"
        f" kill -STOP $d; {script}; kill -CONT $d"
    )


def test_a_process_that_is_gone_before_the_daemon_runs_has_its_command_line(weft):
    # Without the random gap in the stack, the kernel can always sample it.
    script = "/bin/true 'a b' ''; /bin/true " + "x" * 5000
    weft.run("record", "-o", "out.json", "--", "setarch", "-R", "sh", "-c",
             with_daemon_stopped(script))
    lives = events(load_json(weft.tmp / "out.json"), "b", "true")
    short, long = [life["args"]["command"] for life in lives]
    assert short == "/bin/true 'a b' ''"
    assert long == ("/bin/true " + "x" * 5000)[:4093] + "..."


def test_no_byte_of_a_sampled_stacks_environment_is_stored(weft):
    daemon = weft.daemon("--kernel", "sched")
    env = {**weft.env, "TOKEN": "hunter2" * 700}
    with stopped(daemon):
        for words in [[], [""], ["a", "", "b"], *(["x" * n] for n in range(4080, 4090))]:
            weft.call("setarch", "-R", "/bin/true", *words, env=env)
    lives = events(weft.dump(), "b", "true")
    assert "/bin/true a '' b" in [life["args"].get("command") for life in lives]
    stored = (weft.dir / "store").read_bytes()
    assert b"x" * 4000 in stored and b"TOKEN=" not in stored and b"hunter2" not in stored


def test_a_cpu_that_has_been_offline_is_recorded_again(weft):
    # Only the daemon sees this stand-in for the CPU's folder, which the kernel would make anew.
    cpu, folder = min(os.sched_getaffinity(0)), weft.tmp / "cpu"
    (folder / "topology").mkdir(parents=True)
    script = f"mount --bind cpu /sys/devices/system/cpu/cpu{cpu} && exec weftd --kernel sched"
    daemon = weft.spawn("unshare", "-m", "sh", "-c", script)
    wait_until(lambda: weft.run("status", status=None).returncode == 0)
    descriptors = perf_descriptors(daemon)
    (folder / "topology").rename(folder / "before")
    (folder / "topology").mkdir()
    (mark,) = wait_until(lambda: events(weft.dump(), "i", "kernel events resumed"))
    assert mark["args"] == {"cpu": cpu} and perf_descriptors(daemon) == descriptors
    pid = int(weft.call("taskset", "-c", cpu, "sh", "-c", "echo $$; sleep 0.01").stdout)
    weft.run("dump", "-o", "out.db", "--pid", pid)
    assert switches_of(weft, pid)


def test_a_name_from_proc_is_not_left_escaped(weft):
    shutil.copy("/bin/cat", weft.tmp / "a\\b")
    older = weft.spawn(weft.tmp / "a\\b")
    weft.daemon("--kernel", "mem")
    weft.run("dump", "-o", "out.db", "--pid", older.pid)
    assert query(weft, "select name from process where pid = ?", older.pid) == [("a\\b",)]


@needs_strict_kernel
def test_what_a_full_ring_drops_is_counted_even_if_nothing_follows(weft):
    script = with_daemon_stopped("pingpong 40000")
    options = alice(weft)
    said = weft.run("record", "-o", "out.pftrace", "--", "sh", "-c", script, **options).stderr
    counts = json.loads(weft.run("report", "--json", "out.pftrace", **options).stdout)["events"]
    assert "were lost" in said and counts["lost"] and counts["emitted"] >= 4 * 40_000 * 0.95


def test_the_drop_in_grants_enough_for_wake_ups_and_interrupts(weft):
    lines = (SOURCE / "systemd/weftd-kernel.conf").read_text().splitlines()
    assert [line for line in lines if "CAP_" in line] == [
        "CapabilityBoundingSet=CAP_PERFMON",
        "AmbientCapabilities=CAP_PERFMON",
    ]
    options = alice(weft)
    script = f"test -d {TRACING}/events || mount -t tracefs none {TRACING}"
    for line in lines:
        if line.startswith("LoadCredential="):
            name, path = line.split("=")[1].split(":")
            script += f"; cat {path} > {name}"
    subprocess.run(["unshare", "-m", "sh", "-ec", script], cwd=options["cwd"], check=True)
    rights = [f"--reuid={ALICE}", f"--regid={ALICE}", "--clear-groups"]
    rights += ["--inh-caps=+perfmon", "--ambient-caps=+perfmon"]
    env = {**options["env"], "CREDENTIALS_DIRECTORY": str(options["cwd"])}
    command = ["weft", "record", "--kernel", "sched,irq", "-o", "out.txt", "--", "sleep", "0.05"]
    done = weft.call("setpriv", *rights, *command, env=env, cwd=options["cwd"])
    assert "warning" not in done.stderr
    assert "sched_waking: comm=sleep" in (options["cwd"] / "out.txt").read_text()

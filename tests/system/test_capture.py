"""`weft record`: timed captures, iterations, captures side by side, and its command."""

import json
import os
import signal
import socket
import subprocess
import time
from collections import Counter
from pathlib import Path

import pytest
from harness import Puppet, events, load_json, needs_root, wait_until
from rogue import ALICE, BOB, user

ALL = ["db", "net", "net.verbose", "debug", "critical"]


class Capture:
    """`weft record` against the running daemon, once it is recording."""

    def __init__(self, weft, name, *arguments, **options):
        self.path = options.get("cwd", weft.tmp) / name
        self.process = weft.spawn(
            "weft", "record", "-o", name, *arguments, stderr=subprocess.PIPE, **options
        )
        assert "recording" in self.process.stderr.readline()

    def end(self, number=signal.SIGINT, status=0):
        if number:
            self.process.send_signal(number)
        self.said = self.process.stderr.read()
        assert self.process.wait() == status, self.said
        return self

    def trace(self, number=signal.SIGINT, status=0):
        return load_json(self.end(number, status).path)


def own(trace):
    """Without the marks that a Chrome file has for other tools."""
    return [e for e in trace["traceEvents"] if e.get("cat") and e.get("s") != "g"]


def instants(trace):
    return [event["name"] for event in own(trace) if event["ph"] == "i"]


def spans(trace):
    return Counter(event["name"] for event in events(trace, "X"))


def is_gone(pid):
    try:
        return ") Z " in Path(f"/proc/{pid}/stat").read_text()
    except OSError:
        return True


def test_a_capture_holds_its_window_and_the_spans_that_reach_into_it(weft):
    weft.daemon()
    puppet = weft.puppet("instant before", "begin long")
    hung = weft.puppet("begin hung")
    capture = Capture(weft, "out.json")
    puppet.do("instant inside", "end")
    trace = capture.trace(signal.SIGTERM)
    assert instants(trace) == ["inside"]
    assert events(trace, "X", "long")[0]["args"] == {"depth": 0}
    (span,) = events(trace, "X", "hung")
    assert span["pid"] == hung.pid and span["args"]["finished"] is False
    assert instants(weft.dump()) == ["before", "inside"]


def test_start_warmup_and_duration_set_the_window_on_a_paused_daemon(weft):
    weft.daemon("--paused")
    weft.spawn("puppet", *["instant tick", "sleep 5"] * 4000)
    start = time.time() + 0.5
    weft.run("record", "-o", "out.json", "--start", f"@{start:.3f}", "--warmup=200ms", "-d300ms")
    trace = load_json(weft.tmp / "out.json")
    times = [trace["baseTimeNanoseconds"] / 1e9 + float(e["ts"]) / 1e6 for e in own(trace)]
    assert start - 0.01 < times[0] < times[-1] < time.time() and time.time() > start + 0.29
    assert weft.status()["events"]["emitted"] == 0


def test_each_consumer_has_exactly_its_own_categories(weft):
    weft.daemon("--categories", "net")
    puppet = weft.puppet("categories")
    debug = Capture(weft, "debug.json", "--categories", "db", "--level", "debug")
    verbose = Capture(weft, "verbose.json", "--categories", "net*,app")
    puppet.do("begin hidden", "categories", "spans 20000", "categories")
    trace = debug.trace()
    assert instants(trace) == ["db", "debug", "critical"] * 2
    assert spans(trace) == {"query": 20000} and trace["weft"]["events"]["emitted"] == 40006
    puppet.do("categories")
    trace = verbose.trace()
    assert instants(trace) == ["net", "net.verbose"] * 3 and spans(trace) == {"hidden": 1}
    puppet.do("categories", "end")
    trace = weft.dump()
    assert instants(trace) == ["net"] * 5 and not spans(trace)
    assert weft.status()["events"] == {"emitted": 5, "kept": 5, "overwritten": 0, "lost": 0}


def test_what_comes_while_the_recorder_is_stopped_stays_out_of_it(weft):
    weft.daemon()
    puppet = weft.puppet("begin outer", "instant first")
    capture = Capture(weft, "out.json")
    weft.run("stop")
    puppet.do("begin hidden", "instant unseen", "spans 5000")
    weft.run("start")
    puppet.do("spans 5000", "instant second", "end", "end")
    assert instants(capture.trace()) == ["unseen", "second"]
    trace = weft.dump()
    assert instants(trace) == ["first", "second"] and spans(trace) == {"outer": 1, "query": 5000}
    assert events(trace, "X", "outer")[0]["args"] == {"depth": 0}
    assert weft.status()["events"]["emitted"] == 10004


def test_a_text_spans_end_goes_where_its_begin_went(weft):
    weft.daemon("--categories", "app")
    capture = Capture(weft, "out.json", "--categories", "db")
    now_us = time.monotonic_ns() // 1000 - 1000
    lines = [{"ph": "B", "cat": "app", "name": "outer"}, {"ph": "B", "cat": "db", "name": "inner"}]
    with socket.socket(socket.AF_UNIX) as text:
        text.connect(str(weft.dir / "clients/text.sock"))
        for i, line in enumerate([*lines, {"ph": "E"}, {"ph": "E"}]):
            text.sendall(json.dumps({**line, "ts": now_us + 100 * i}).encode() + b"\n")
        traces = capture.trace(), weft.dump()
    found = [[(span["name"], round(span["dur"])) for span in events(t, "X")] for t in traces]
    assert found == [[("inner", 100)], [("outer", 300)]]


def test_a_captures_flood_leaves_the_recorders_history(weft):
    weft.daemon("--categories", "app", "--buffer", "256K")
    puppet = weft.puppet("begin outer", "instant old")
    capture = Capture(weft, "out.pftrace", "--categories", "db")
    puppet.do(*["spans 3000", "numbered 1"] * 700)
    assert "4,200,000 events" in capture.end().said
    trace = weft.dump()
    assert [e["args"]["n"] for e in events(trace, "i", "n")] == list(range(700))
    assert instants(trace)[0] == "old" and spans(trace) == {"outer": 1}


def test_what_a_program_drops_is_counted_by_each_consumer(weft):
    daemon = weft.daemon("--categories", "app")
    puppet = weft.puppet("begin outer")
    capture = Capture(weft, "/dev/null", "--format=folded", "--categories", "db")
    daemon.send_signal(signal.SIGSTOP)
    puppet.do("spans 6000000")
    daemon.send_signal(signal.SIGCONT)
    lost = weft.status()["events"]["lost"]
    puppet.do("instant after", "end")
    assert lost and f"{lost:,} events were lost" in capture.end().said
    trace = weft.dump()
    assert "after" in instants(trace) and events(trace, "X", "outer")[0]["args"] == {"depth": 0}
    assert "query" not in spans(trace) and trace["weft"]["events"]["kept"] == 3


def test_the_recorder_repeats_nothing_after_a_crash_during_a_capture(weft):
    daemon = weft.daemon("--categories", "app")
    puppet = weft.puppet("begin outer", "numbered 3")
    capture = Capture(weft, "out.json", "--categories", "db")
    puppet.do("spans 10", "numbered 3")
    weft.status()
    daemon.kill()
    daemon.wait()
    capture.end(None, status=3)
    puppet.do("spans 10", "numbered 3")
    weft.daemon("--categories", "app")
    puppet.do("numbered 3", "end")
    trace = weft.dump()
    assert [e["args"]["n"] for e in events(trace, "i", "n")] == list(range(12))
    assert spans(trace) == {"outer": 1}


def test_processes_are_chosen_by_ancestry_or_by_name(weft):
    weft.daemon()
    shell = weft.spawn("sh", "-c", "read x; sh -c 'puppet; true'; true")
    by_pid = Capture(weft, "pid.json", "--pid", shell.pid)
    by_name = Capture(weft, "name.json", "--process", "nobody,work*")
    weft.puppet("instant stranger")
    weft.puppet("name worker-1", "instant worker")
    print("\ninstant grandchild", file=shell.stdin, flush=True)
    shell.stdout.readline()
    weft.run("trigger", "list")  # the daemon has been round its loop, and has drained nothing
    shell.communicate()
    assert instants(by_pid.trace()) == ["grandchild"]
    assert instants(by_name.trace()) == ["worker"]


def test_processes_are_chosen_by_unit(weft):
    mounts = [line.split() for line in Path("/proc/mounts").read_text().splitlines()]
    roots = [m[1] for m in mounts if m[2] == "cgroup2" and os.access(m[1], os.W_OK)]
    if not roots:
        pytest.skip("it needs a cgroup2 tree that it may write to")
    unit = Path(roots[0]) / f"weft-test-{os.getpid()}.service"
    weft.daemon()
    capture = Capture(weft, "out.json", "--unit", unit.stem)
    unit.mkdir()
    member = weft.puppet()
    try:
        (unit / "cgroup.procs").write_text(str(member.pid))
        member.do("instant member")
        weft.puppet("instant stranger")
        assert instants(capture.trace()) == ["member"]
    finally:
        member.exit()
        unit.rmdir()


@needs_root
def test_a_user_captures_only_their_own_and_others_pay_nothing(weft):
    weft.daemon()
    alice, bob = (weft.puppet(**user(weft, uid)) for uid in (ALICE, BOB))
    capture = Capture(weft, "out.json", "--level", "debug", **user(weft, ALICE))
    alice.do("categories")
    bob.do("categories")
    trace = capture.trace()
    assert instants(trace) == ALL and {e["pid"] for e in own(trace)} == {alice.pid}
    assert "debug" not in instants(weft.dump())


def iterate(first, last):
    return [line for n in range(first, last) for line in (f"step {n}", f"instant in-{n}")]


def by_pid(trace, pid):
    return [e["name"] for e in own(trace) if e["pid"] == pid]


def names_of(*steps):
    return [name for n in steps for name in (f"ProfilerStep#{n}", f"in-{n}")]


def test_each_process_is_cut_at_its_own_steps(weft):
    weft.daemon("--paused")
    capture = Capture(weft, "out.json", "--iterations=2", "--from-step=5", "--warmup-iterations=1")
    slow, late = weft.puppet(*iterate(0, 6)), weft.puppet(*iterate(6, 8))
    fast = weft.puppet(*iterate(0, 20))
    slow.do(*iterate(6, 9))
    late.do(*iterate(8, 12))
    trace = capture.trace(None)
    assert by_pid(trace, fast.pid) == by_pid(trace, slow.pid) == names_of(5, 6)
    assert by_pid(trace, late.pid) == names_of(7, 8) and "had passed" in capture.said
    assert all("finished" not in span.get("args", {}) for span in events(trace, "X"))


def test_a_commands_capture_is_written_while_the_command_runs_on(weft):
    command = ["puppet", *iterate(0, 6), "exit 4"]
    weft.run("record", "-o", "a.json", "--kernel=none", "--iterations=1", "--from-step=3", *command,
             status=4)
    assert instants(load_json(weft.tmp / "a.json")) == ["in-3"]
    recorder = weft.spawn("weft", "record", "-o", "b.json", "--duration=50ms", "--", "cat")
    wait_until((weft.tmp / "b.json").exists)
    assert recorder.communicate("still here")[0] == "still here" and recorder.returncode == 0


def test_sigusr2_starts_the_configured_capture(weft):
    config = weft.tmp / "weftd.conf"
    config.write_text("[capture]\nduration = 400ms\ncategories = db\nlevel = debug\n")
    daemon = weft.daemon("--config", config, "--paused", "--dump-dir", weft.tmp / "dumps")
    weft.spawn("puppet", *["categories", "sleep 5"] * 4000)
    daemon.send_signal(signal.SIGUSR2)
    wait_until(lambda: "capture" in weft.run("dumps").stdout)
    weft.run("convert", *(weft.tmp / "dumps").glob("*-capture.pftrace"), "-o", "out.json")
    assert set(instants(load_json(weft.tmp / "out.json"))) == {"db", "debug", "critical"}
    config.write_text("[capture]\nduration = soon\n")
    assert ":2:" in weft.call("weftd", "--check-config", "--config", config, status=2).stderr


@pytest.mark.parametrize("by_start", [False, True])
def test_a_full_buffer_keeps_the_oldest_until_it_is_cleared(weft, by_start):
    weft.daemon("--buffer", "256K", *["--stop-when-full"] * (not by_start))
    if by_start:
        weft.run("start", "--stop-when-full")
    weft.puppet("instant quiet")
    puppet = weft.puppet("numbered 50000")
    state = weft.status()
    assert state["buffer"]["full"] and "it is full" in weft.run("status").stdout
    counts = state["events"]
    assert (counts["emitted"], counts["overwritten"]) == (50001, 0) and counts["lost"]
    capture = Capture(weft, "out.json")
    weft.puppet("instant captured")
    assert instants(capture.trace()) == ["captured"]
    trace = weft.dump()
    numbers = [e["args"]["n"] for e in events(trace, "i", "n")]
    assert numbers == list(range(counts["kept"] - 1)) and instants(trace)[0] == "quiet"
    weft.run("clear")
    puppet.do("instant again")
    assert instants(weft.dump()) == ["again"] and not weft.status()["buffer"]["full"]


def start_command(weft, *command):
    """Returns `weft record`, and the pids of its daemon and its command."""
    weft.env["TMPDIR"] = str(weft.base)
    recorder = weft.spawn("weft", "record", "-o", "out.json", "--", *command)
    print("instant early", file=recorder.stdin, flush=True)
    recorder.stdout.readline()
    children = Path(f"/proc/{recorder.pid}/task/{recorder.pid}/children").read_text()
    return recorder, *map(int, children.split())


@pytest.mark.parametrize("number, status", [(signal.SIGTERM, 143), (signal.SIGINT, -2)])
def test_signals_reach_the_command_and_its_capture_is_kept(weft, number, status):
    recorder, _, _ = start_command(weft, "env", "--default-signal", "puppet")
    recorder.send_signal(number)
    assert recorder.wait() == status
    assert "early" in instants(load_json(weft.tmp / "out.json"))


def test_a_stray_child_is_not_waited_for(weft):
    script = "exec 3<&0; puppet 'instant own'; cat <&3 &"
    recorder = weft.spawn("weft", "record", "-o", "out.json", "--", "sh", "-c", script)
    assert recorder.wait(30) == 0 and "own" in instants(load_json(weft.tmp / "out.json"))
    assert recorder.communicate("stray")[0] == "stray"


def holds(pid, text):
    """Is the text in a scratch file of that process?"""
    try:
        files = [p for p in Path(f"/proc/{pid}/fd").iterdir() if "(deleted)" in os.readlink(p)]
        return any(text in path.read_bytes() for path in files)
    except OSError:
        return False


def test_what_was_fetched_is_written_if_the_private_daemon_is_killed(weft):
    recorder, daemon, _ = start_command(weft, "puppet")
    wait_until(lambda: holds(recorder.pid, b"early"))
    os.kill(daemon, signal.SIGKILL)
    assert recorder.communicate("spans 10\n")[0] == "ok\n" and recorder.returncode == 1
    assert "early" in instants(load_json(weft.tmp / "out.json"))
    assert not list(weft.base.iterdir())


def test_a_killed_recorder_leaves_nothing_behind(weft):
    recorder, daemon, command = start_command(weft, "puppet")
    recorder.kill()
    wait_until(lambda: is_gone(daemon) and is_gone(command))
    assert not list(weft.base.iterdir()) and not list(weft.tmp.iterdir())


@pytest.mark.parametrize("arguments, said", [
    ("--duration 0s", "1ms or more"),
    ("--start 2020-01-01", "a time to come"),
    ("--pid 4194305", "that is running"),
    ("--pid 1 -- true", "leave out the command"),
    ("--from-step 3", "add --iterations"),
    ("--rotate-size 1M --total-size 1M", "two files"),
    ("--rotate-time 1s -o -", "need a name"),
])
def test_a_mistake_is_refused_with_the_next_step(weft, arguments, said):
    assert said in weft.run("record", *arguments.split(), status=2).stderr


def test_a_missing_daemon_is_found_out_before_the_wait(weft):
    assert "weft start" in weft.run("record", "--start", "+1h", status=3).stderr
    assert not list(weft.tmp.iterdir())


def unfinished(trace):
    """The names of the spans that never ended, of either kind."""
    begun = [e for e in own(trace) if e["ph"] in "Xbe"]
    return sorted({e["name"] for e in begun if e.get("args", {}).get("finished") is False})


def text_stream(weft, *lines):
    stream = socket.socket(socket.AF_UNIX)
    stream.connect(str(weft.dir / "clients/text.sock"))
    say(stream, *lines)
    return stream


def say(stream, *lines):
    stream.sendall("".join(f"{line}\n" for line in (*lines, "@sync")).encode())
    assert stream.recv(99) == b"ok\n"


def test_a_capture_holds_every_kind_of_span_that_is_stuck_throughout(weft):
    weft.daemon()
    weft.puppet("begin thread")
    program = Puppet(weft.spawn("incidents")).do("open 1", "open 2", "&close 2", "open 3")
    timed = {"ph": "B", "name": "timed", "ts": time.monotonic_ns() // 1000, "tid": 7}
    lines = ["B|1|text", "S|1|async|1", "G|1|lane|nested|1", json.dumps(timed), "S|1|over|1"]
    with text_stream(weft, *lines, "F|1|over|1"):
        capture = Capture(weft, "all.json")
        narrow = Capture(weft, "narrow.json", "--categories", "app")
        program.do("close 3")
        trace = capture.trace()
        assert unfinished(narrow.trace()) == ["thread"]
    assert unfinished(trace) == ["async", "fetch", "nested", "text", "thread", "timed"]
    assert [e["args"]["url"] for e in events(trace, "b", "fetch")] == ["/a", "/a"]
    assert "stray" not in capture.said


def test_an_async_span_from_the_warm_up_has_its_true_start(weft):
    weft.daemon("--paused")
    capture = Capture(weft, "warm.json", "--warmup", "1500ms", "--duration", "50ms")
    Puppet(weft.spawn("incidents")).do("open 1", "open 2", "&close 2")
    trace = capture.trace(None)
    assert unfinished(trace) == ["fetch"] and len(events(trace, "b")) == 1


@pytest.mark.parametrize("pause", [["stop"], ["start", "--categories", "db"]])
def test_a_span_whose_end_was_not_recorded_is_not_shown_as_stuck_later(weft, pause):
    weft.daemon()
    program = Puppet(weft.spawn("incidents")).do("open 1")
    weft.run(*pause)
    program.do("close 1")
    assert not unfinished(Capture(weft, "during.json").trace())
    weft.run("start")
    assert not unfinished(Capture(weft, "after.json").trace())


def test_an_id_that_is_reused_across_threads_is_not_shown_as_stuck(weft):
    weft.daemon()
    program = Puppet(weft.spawn("incidents"))
    weft.run("trigger", "add", "stuck", "--open-for", "1s", "--after", "0s")
    program.do("crossed 200")
    time.sleep(1.1)
    assert not unfinished(Capture(weft, "none.json").trace())
    assert json.loads(weft.run("trigger", "--json").stdout)["triggers"][0]["fired"] == 0
    program.do("open 1")
    assert unfinished(Capture(weft, "one.json").trace()) == ["fetch"]


def test_an_async_span_keeps_its_start_and_arguments_across_wraps(weft):
    weft.daemon("--buffer", "1M")
    program = Puppet(weft.spawn("incidents")).do("open 1", "open 2", "open 3", "close 3")
    before = weft.dump()
    starts = [float(e["ts"]) for e in events(before, "b")][:2]
    program.do("pairs 100000", "spans 200000", "close 2")
    trace = weft.dump()
    shift = (trace["baseTimeNanoseconds"] - before["baseTimeNanoseconds"]) / 1000
    begins = events(trace, "b", "fetch")
    assert [float(e["ts"]) + shift for e in begins] == pytest.approx(starts, abs=50)
    assert [e["args"]["url"] for e in begins] == ["/a", "/a"]
    assert unfinished(trace) == ["fetch"]
    assert weft.status()["events"]["emitted"] == 600005


def test_an_async_span_whose_end_was_overwritten_is_not_shown_as_stuck(weft):
    weft.daemon("--buffer", "1M")
    program = Puppet(weft.spawn("incidents")).do("open 1", "open 2", "open 3", "&close 1")
    weft.status()
    program.do("&spans 200000", "&close 3")
    weft.run("dump", "-o", "out.db")
    marks = """select s.dur > 0, group_concat(a.key) from slice s
        left join arg a on a.slice_id = s.id and a.key != 'url'
        where s.name = 'fetch' group by s.id order by s.ts"""

    rows = weft.run("query", "out.db", marks).stdout.splitlines()[1:]
    assert [row.split() for row in rows] == [["0", "truncated"], ["1", "finished"], ["1"]]


def test_a_capture_holds_a_hang_from_before_a_restart_whose_pool_was_not_fetched(weft):
    daemon = weft.daemon()
    Puppet(weft.spawn("puppet")).do("begin stuck", "close_all")
    daemon.terminate()
    daemon.wait()
    weft.daemon()
    assert unfinished(Capture(weft, "late.json").trace()) == ["stuck"]

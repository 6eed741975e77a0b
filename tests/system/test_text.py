"""The text socket: markers and JSON lines from programs that have no library."""

import json
import os
import re
import signal
import socket
import sys
import time
from collections import Counter

from harness import SOURCE, events, load_json, perfetto, wait_until

WRITER = """
import os, socket, sys
s = socket.socket(socket.AF_UNIX)
s.connect(os.environ["WEFT_DIR"] + "/clients/text.sock")
"""


def connect(weft):
    stream = socket.socket(socket.AF_UNIX)
    stream.connect(str(weft.dir / "clients/text.sock"))
    return stream


def as_bytes(lines):
    return b"".join(
        (json.dumps(line) if isinstance(line, dict) else line).encode() + b"\n" for line in lines
    )


def send(weft, *lines):
    with connect(weft) as stream:
        stream.sendall(as_bytes(lines))


def names(trace, phase):
    return [e["name"] for e in events(trace, phase) if e["pid"] == os.getpid()]


def test_every_kind_of_line_reaches_perfetto(weft):
    weft.daemon()
    now = time.monotonic_ns() // 1000
    send(
        weft,
        "B|1|H:[a1b2c,3f,0]#C##call|I62|url=x,try=2",
        "E|1|I62",
        "B|1|H:[a1b2c,3f,0]#S##serve|I62",
        "B|1|plain",
        "I|1|tick",
        "E",
        "E|1",
        "S|1|upload|7",
        "G|1|disk|read|8",
        "F|1|upload|7",
        "H|1|disk|8",
        "C|1|H:depth 3",
        {"ph": "M", "name": "thread_name", "tid": 5, "args": {"name": "worker"}},
        {"ph": "E", "tid": 5, "ts": now - 100},
        {"ph": "B", "tid": 5, "ts": now - 400, "name": "timed"},
        {"ph": "s", "tid": 5, "ts": now - 300, "id": 1, "name": "hop"},
        {"ph": "f", "tid": "gpu", "ts": now - 250, "id": 1, "name": "hop"},
        {"ph": "X", "tid": "gpu", "ts": now - 200, "dur": 50, "name": "kernel"},
        {"ph": "X", "tid": 6, "ts": time.time_ns() // 1000 - 70, "dur": 70, "name": "unix"},
        {"ph": "b", "cat": "rpc", "id": "0x2", "name": "request"},
        {"ph": "n", "cat": "rpc", "id": "0x2", "name": "headers"},
        {"ph": "e", "cat": "rpc", "id": "0x2"},
        {"ph": "C", "name": "mem", "args": {"heap": 1.5, "value": 2}},
    )
    trace = weft.dump()
    call = events(trace, "X", "call")[0]
    assert (call["cat"], call["args"]["try"], call["args"]["chain_id"]) == ("app", 2, "a1b2c")
    assert abs(events(trace, "X", "unix")[0]["ts"] - call["ts"]) < 60e6
    assert weft.status()["text"]["bad_lines"] == 0

    weft.run("dump", "-o", "out.pftrace")
    slices, counters, flows, threads = perfetto(
        weft.tmp / "out.pftrace",
        "select name, depth, round(dur / 1000.0) from slice",
        "select name, value from counter join counter_track t on track_id = t.id",
        "select a.name, b.name from flow join slice a on slice_out = a.id "
        "join slice b on slice_in = b.id",
        "select name from thread where tid = 5",
    )
    depths = dict(call=0, serve=0, plain=1, tick=2, upload=0, read=0, request=0, headers=1)
    assert {row[0]: int(row[1]) for row in slices if row[0] in depths} == depths
    durations = {row[0]: float(row[2]) for row in slices}
    assert [durations[name] for name in ("timed", "kernel", "unix")] == [300, 50, 70]
    assert {n: float(v) for n, v in counters} == {"depth": 3, "mem heap": 1.5, "mem": 2}
    assert sorted(flows) == [["call", "serve"], ["timed", "kernel"]]
    assert threads == [["worker"]]


def test_bad_lines_are_counted_and_the_stream_goes_on(weft):
    weft.daemon()
    with connect(weft) as stream:
        stream.sendall(b'\xef\xbb\xbfI|1|a\r\n\r\n[\n{"ph":"i","name":"b"},\r\n  \nnonsense\n')
        stream.sendall(b'{"ph":"i"\n{"ph":"?"}\n{"ph":"C","name":"n"}\nI|1|' + b"x" * 200_000)
        stream.sendall(b'\n{"ph":"i","name":"c"}]\n\x1b[2Jboo\nI|1|')
        weft.status()
        stream.sendall(b"last")
    assert names(weft.dump(), "i") == ["a", "b", "c", "last"]
    text = weft.status()["text"]
    assert (text["bad_lines"], text["latest_bad"]["pid"]) == (6, os.getpid())
    assert "text.sock: 6; the latest, '\\x1b[2Jboo'" in weft.run("status").stdout


def test_a_pid_or_tid_in_a_line_is_only_a_label(weft):
    weft.daemon()
    other = weft.puppet("begin theirs")
    send(weft, f"E|{other.pid}", f"I|{other.pid}|a", {"ph": "i", "name": "b", "tid": other.pid})
    trace = weft.dump()
    assert names(trace, "i") == ["a", "b"]
    assert events(trace, "X", "theirs")[0]["args"]["finished"] is False


def test_connections_and_the_library_are_one_process_with_separate_stacks(weft):
    weft.daemon()
    program = weft.spawn("bilingual")
    program.stdout.readline()
    spans = events(weft.dump(), "X")
    assert {e["pid"] for e in spans} == {program.pid} and len({e["tid"] for e in spans}) == 3
    finished = {e["name"]: e.get("args", {}).get("finished", True) for e in spans}
    assert finished == {"one": True, "linked": False, "two": False}


def test_lines_obey_stop_categories_and_level(weft):
    weft.daemon()
    with connect(weft) as stream:
        stream.sendall(b"I|1|before\n")
        weft.run("stop")
        stream.sendall(b"I|1|stopped\nB|1|stopped\n")
        weft.run("start", "--categories", "app,db")
        lines = ["B|1|H:outer|I62", "B|1|H:debug|D62", "B|1|plain", "E", "E", "I|1|H:in|I62", "E"]
        lines += ["E", "S|1|H:job|1|I30|db", "F|1|H:job|1|I30", "S|1|H:no|1|I62|net"]
        stream.sendall(as_bytes(lines + ["F|1|H:no|1|I62"]))
    trace = weft.dump()
    assert names(trace, "i") == ["before", "in"]
    (outer,) = events(trace, "X")
    assert outer["name"] == "outer"
    assert outer["ts"] + outer["dur"] >= events(trace, "i", "in")[0]["ts"]
    assert weft.status()["events"]["emitted"] == 6


def test_a_writer_that_exited_before_it_was_accepted_is_in_the_dump(weft):
    daemon = weft.daemon()
    daemon.send_signal(signal.SIGSTOP)
    writer = weft.spawn(sys.executable, "-c", WRITER + "s.sendall(b'I|1|a\\n' * 9999 + b'I|1|a')")
    writer.wait()
    daemon.send_signal(signal.SIGCONT)
    assert Counter(e["pid"] for e in events(weft.dump(), "i", "a")) == {writer.pid: 10_000}


def test_a_flood_starves_nobody_and_an_open_span_keeps_its_name(weft):
    weft.daemon("--buffer", "1M")
    flood = "s.sendall(b'B|1|stuck\\n')\nwhile True: s.sendall(b'B|1|x\\nE\\n' * 9999)"
    weft.spawn(sys.executable, "-c", WRITER + flood)
    wait_until(lambda: weft.status()["events"]["overwritten"])
    send(weft, "I|1|quiet")
    trace = weft.dump()
    assert names(trace, "i") == ["quiet"] and len(events(trace, "X", "stuck")) == 1


def test_more_names_and_threads_than_the_daemon_holds_lose_nothing(weft):
    weft.daemon()
    instants = ({"ph": "i", "name": f"n{i}", "tid": 2**30 + i % 6000} for i in range(12_000))
    send(weft, "B|1|around", *instants, "E")
    trace = weft.dump()
    assert names(trace, "i") == [f"n{i}" for i in range(12_000)]
    assert [e.get("args", {}) for e in events(trace, "X", "around")] == [{}]


def test_a_restart_repeats_nothing_and_a_span_can_end_after_it(weft):
    daemon = weft.daemon()
    with connect(weft) as stream:
        stream.sendall(b"B|1|across\nI|1|a\n@sync\n")
        assert stream.recv(9) == b"ok\n"
    daemon.kill()
    daemon.wait()
    weft.daemon()
    send(weft, "I|1|b", "E")
    trace = weft.dump()
    assert names(trace, "i") == ["a", "b"]
    (span,) = events(trace, "X")
    assert "finished" not in span.get("args", {})


def test_the_example_in_the_manual_runs_under_record(weft):
    (example,) = re.findall(r"```perl\n(.*?)```", (SOURCE / "docs/shell.md").read_text(), re.S)
    weft.run("record", "-o", "out.json", "--", "perl", "-e", example)
    trace = load_json(weft.tmp / "out.json")
    assert [e["args"]["page"] for e in events(trace, "X", "render")] == [1, 2, 3]
    assert len(events(trace, "C", "pages done")) == 3

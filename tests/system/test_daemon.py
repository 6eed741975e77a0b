"""weftd and the commands that drive it."""

import json
import os
import re
import signal
import socket
import subprocess
from pathlib import Path

import pytest
from harness import events, load_json, perfetto, wait_until


def instants(trace):
    return [event["name"] for event in events(trace, "i") if "cat" in event]


def test_categories_and_levels_change_at_the_next_event(weft):
    weft.daemon()
    puppet = weft.puppet()

    def recorded(*command):
        weft.run(*command)
        weft.run("clear")
        puppet.do("categories")
        return instants(weft.dump())

    assert recorded("status") == ["db", "net", "net.verbose", "critical"]
    assert recorded("start", "--categories", "NET*, -net.verbose") == ["net"]
    assert recorded("start", "--categories=db", "--level=Debug") == ["db", "debug", "critical"]
    assert recorded("start", "--level", "critical") == ["critical"]
    assert recorded("stop") == []
    assert recorded("start") == ["db", "net", "net.verbose", "critical"]


def test_stop_keeps_the_buffer_and_open_spans_still_end(weft):
    weft.daemon()
    puppet = weft.puppet("begin kept")
    weft.run("stop")
    puppet.do("end", "instant dropped")
    trace = weft.dump()
    assert [(span["name"], span["args"]) for span in events(trace, "X")] == [("kept", {"depth": 0})]
    assert not instants(trace)
    assert not weft.status()["recording"]


def test_dumps_can_be_filtered_and_leave_the_buffer(weft):
    weft.daemon()
    first = weft.puppet("instant old", "sleep 2500", "categories")
    weft.puppet("instant other")
    assert "old" not in instants(weft.dump("--last", "2.4s"))
    assert "other" in instants(weft.dump("--last", "1m"))
    assert instants(weft.dump("--pid", first.pid, "--categories", "app")) == ["old"]
    piped = json.loads(weft.run("dump", "-o", "-", "--format", "json").stdout)
    assert len(instants(piped)) == weft.status()["events"]["kept"] == 6


def test_successive_dumps_give_the_same_times(weft):
    weft.daemon()
    weft.puppet("spans 1000").exit()
    first = weft.dump()
    assert events(first, "X") == events(weft.dump(), "X")
    weft.run("dump", "-o", "same.pftrace")
    rows = perfetto(weft.tmp / "same.pftrace", "select dur from slice order by ts")[0]
    assert [int(dur) for dur, in rows] == [span["dur"] * 1000 for span in events(first, "X")]


def test_every_event_is_kept_overwritten_or_lost(weft):
    daemon = weft.daemon("--buffer", "1M")
    puppet = weft.puppet("begin outer", "spans 100000")
    daemon.send_signal(signal.SIGSTOP)
    puppet.do("spans 6000000")
    daemon.send_signal(signal.SIGCONT)
    weft.status()
    puppet.do("spans 10", "end")

    status, trace = weft.status(), weft.dump()
    counts = status["events"]
    assert counts["kept"] and counts["overwritten"] and counts["lost"]
    assert counts["kept"] + counts["overwritten"] + counts["lost"] == counts["emitted"] == 12200022
    assert counts.items() <= trace["weft"]["events"].items()
    assert status["processes"][0]["events"] == counts
    assert abs(2 * len(events(trace, "X", "query")) - counts["kept"]) <= 4
    (gap,) = events(trace, "X", "events lost")
    assert (gap["tid"], gap["args"]["events"]) == (puppet.pid, counts["lost"])
    assert events(trace, "X", "outer")[0]["args"] == {"depth": 0}


def test_status_shows_rate_and_history(weft):
    weft.daemon("--buffer", "1M")
    quiet = weft.puppet("name quiet\033[2J", "instant once")
    busy = weft.puppet("flood")
    rows = wait_until(
        lambda: (p := weft.status()["processes"]) and p[-1]["events_per_second"] > 1000 and p
    )
    assert [row["pid"] for row in rows] == [quiet.pid, busy.pid]
    assert rows[0]["history_seconds"] > rows[1]["history_seconds"] > 0
    assert "quiet\\x1b[2J" in weft.run("status").stdout


def test_clear_forgets_events_but_not_open_spans(weft):
    weft.daemon()
    weft.puppet("spans 10").exit()
    puppet = weft.puppet("begin long", "spans 10000")
    weft.run("clear")
    assert weft.status()["events"]["emitted"] == 0
    puppet.do("spans 1")
    assert [span["name"] for span in events(weft.dump(), "X")] == ["long", "query"]
    assert weft.status()["events"]["emitted"] == 2


def test_an_empty_dump_says_why(weft):
    weft.daemon("--paused")
    assert "recording is stopped" in weft.run("dump", "-o", "a.json").stderr
    weft.run("start")
    assert re.search("over 0 ns\n.*no program", weft.run("dump", "-o", "a.json").stderr)
    weft.puppet("spans 1")
    assert "filter left out" in weft.run("dump", "-o", "a.json", "--categories", "app").stderr
    assert re.search(r"wrote a.json.*2 events(.|\n)*perfetto", weft.run("dump", "-oa.json").stderr)


def test_a_full_disk_loses_nothing(weft):
    weft.daemon()
    weft.puppet("spans 1000")
    assert "No space" in weft.run("dump", "-o", "/dev/full", "--format=json", status=1).stderr
    assert len(events(weft.dump(), "X")) == 1000


def test_usr1_dumps_and_term_stops_cleanly(weft):
    daemon = weft.daemon("--dump-dir", weft.tmp / "new/dumps")
    weft.puppet("spans 7")
    daemon.send_signal(signal.SIGUSR1)
    (path,) = wait_until(lambda: list(weft.tmp.glob("new/dumps/*.pftrace")))
    daemon.terminate()
    assert daemon.wait(60) == 0
    assert not list(weft.dir.glob("**/*.sock"))
    assert perfetto(path, "select count(*) from slice where name = 'query'") == [[["7"]]]


def test_a_second_daemon_is_refused(weft):
    first = weft.daemon()
    assert "already running" in weft.call("weftd", status=1).stderr
    assert weft.status()["pid"] == first.pid


def test_history_moves_to_a_buffer_of_another_size(weft):
    weft.daemon("--buffer", "4M")
    weft.puppet("spans 200000", "instant last").exit()
    weft.run("shutdown")
    weft.daemon("--buffer", "1M")
    counts = weft.status()["events"]
    assert counts["emitted"] == 400001 and counts["overwritten"] and counts["kept"] > 100000
    assert instants(weft.dump()) == ["last"]


def test_start_runs_a_daemon_and_shutdown_ends_it(weft):
    assert "weft start" in weft.run("status", status=3).stderr
    weft.run("start", "--categories", "net")
    pid = weft.status()["pid"]
    try:
        weft.call("puppet", "categories")
        assert instants(weft.dump()) == ["net"]
        weft.run("shutdown")
    except BaseException:
        os.kill(pid, signal.SIGKILL)
        raise
    weft.run("dump", status=3)
    assert not (weft.tmp / "weft.pftrace").exists()


def test_control_requests_are_lines_of_json(weft):
    weft.daemon()
    with socket.socket(socket.AF_UNIX) as control:
        control.connect(str(weft.dir / "control.sock"))
        control.sendall(b'nonsense\n{"request":"nope"}\r\n{"request":"status"}\n')
        with control.makefile() as replies:
            answers = [json.loads(replies.readline()) for _ in range(3)]
    assert ["error" in answer for answer in answers] == [True, True, False]


@pytest.mark.parametrize("script, status", [("exit 7", 7), ("kill -TERM $$", 143)])
def test_record_traces_descendants_and_exits_as_the_command_did(weft, script, status):
    weft.env["TMPDIR"] = str(weft.base)
    command = f"puppet 'spans 3' & puppet 'threads 4 5'; wait; {script}"
    weft.run("record", "-o", "out.json", "--", "sh", "-c", command, status=status)
    spans = events(load_json(weft.tmp / "out.json"), "X", "query")
    assert (len(spans), len({span["tid"] for span in spans})) == (23, 5)
    assert not list(weft.base.iterdir())


def test_record_keeps_more_than_any_buffer_holds(weft):
    with subprocess.Popen(
        ["weft", "record", "--kernel=none", "-o", "-", "--", "puppet", "spans 7000000"],
        env=weft.env, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True,
    ) as recorder:
        said = recorder.stderr.read()
    assert "14,000,000 events" in said and "lost" not in said


def test_record_fails_before_running_anything_if_it_cannot_write(weft):
    weft.run("record", "-o", "missing/out.json", "--", "touch", "ran", status=1)
    assert not (weft.tmp / "ran").exists()
    assert "cannot run" in weft.run("record", "--", "no-such-program", status=127).stderr


def test_every_command_has_help_and_mistakes_get_a_suggestion(weft):
    commands = re.findall(r"^  (\w+) {2,}", weft.run("--help").stdout, re.M)
    assert {"record", "start", "stop", "dump", "clear", "status", "shutdown"} <= {*commands}
    for command in commands:
        assert f"weft {command}" in weft.run(command, "--help").stdout.split("Example:")[1]
    assert "'status'" in weft.run("stauts", status=2).stderr
    assert "'--last'" in weft.run("dump", "--lsat", "1s", status=2).stderr
    assert "500ms" in weft.run("dump", "--last", "10", status=2).stderr


def test_a_daemon_that_falls_behind_a_flood_keeps_its_newest_events_and_exact_counts(weft):
    daemon = weft.daemon("--buffer", "1M")
    puppet = weft.puppet("begin outer")
    weft.status()
    daemon.send_signal(signal.SIGSTOP)
    puppet.do("spans 4000000", "instant last")
    daemon.send_signal(signal.SIGCONT)
    counts = weft.status()["events"]
    assert (counts["emitted"], counts["lost"]) == (8000002, 0)
    io = dict(line.split(": ") for line in Path(f"/proc/{daemon.pid}/io").read_text().splitlines())
    assert int(io["rchar"]) < 24 << 20, "it copied what was bound to be overwritten"
    trace = weft.dump()
    assert events(trace, "X", "outer") and events(trace, "i", "last")


def test_status_says_when_connections_may_have_been_turned_away(weft):
    daemon = weft.daemon()
    daemon.send_signal(signal.SIGSTOP)
    weft.call("sh", "-c", "for i in $(seq 520); do puppet 'spans 1'; done")
    daemon.send_signal(signal.SIGCONT)
    assert "may be missing" in weft.run("status").stdout

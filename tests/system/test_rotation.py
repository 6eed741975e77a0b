"""Continuous recording: every file opens alone, and together they have every event once."""

import os
import resource
import signal

import pytest
from harness import events, load_json, perfetto, wait_until
from test_capture import Capture, instants


def files(weft, extension="json"):
    return sorted(weft.tmp.glob(f"out-*.{extension}"))


def numbers(paths):
    return [e["args"]["n"] for path in paths for e in events(load_json(path), "i", "n")]


def spans_of(weft, path):
    """The durations of the spans of each name, in order."""
    sql = "select name, dur from slice where name != 'app' and category != 'weft' order by ts"
    rows = [line.split("\t") for line in weft.run("query", path, sql).stdout.splitlines()[1:]]
    found = {}
    for name, dur in rows:
        found.setdefault(name, []).append(int(dur))
    return found


@pytest.mark.parametrize("rule", ["--rotate-size=64K", "--rotate-time=100ms"])
def test_merged_files_have_every_span_once_with_its_true_duration(weft, rule):
    weft.daemon("--paused")
    whole = Capture(weft, "whole.pftrace")
    series = Capture(weft, "out.pftrace", rule)
    weft.call("straddler", 200)
    whole.end()
    assert "repaired: stray" not in series.end().said
    paths = files(weft, "pftrace")
    assert len(paths) > 2
    weft.run("convert", *paths, "-o", "merged.pftrace")
    merged, expected = spans_of(weft, "merged.pftrace"), spans_of(weft, "whole.pftrace")
    assert len(expected["request"]) == 200 and len(expected["inner"]) == 20000
    assert merged.keys() == expected.keys()
    for name, durations in expected.items():
        assert merged[name] == pytest.approx(durations, abs=2000), name
    counters = weft.run("query", "merged.pftrace", "select value from counter order by ts")
    assert [float(value) for value in counters.stdout.split()[1:]] == list(range(200))
    if "size" in rule:
        [[[count]]] = perfetto(paths[len(paths) // 2], "select count(*) from slice where dur >= 0")
        assert int(count) > 100


@pytest.mark.parametrize("rule", ["--rotate-size=256K", "--rotate-time=50ms"])
def test_every_arrow_is_in_the_file_in_which_it_arrives_and_leaves_the_right_round(weft, rule):
    said = weft.run("record", "-o", "out.json", "--kernel=none", rule, "straddler", 200).stderr
    assert "unmatched" not in said
    assert sum(len(events(load_json(path), "f")) for path in files(weft)) == 200
    weft.run("convert", *files(weft), "-o", "merged.json")
    trace = load_json(weft.tmp / "merged.json")
    rounds = {span["args"]["n"]: span for span in events(trace, "X", "round")}
    replies = {span["args"]["n"]: span for span in events(trace, "X", "reply")}
    starts = {start["id"]: start for start in events(trace, "s")}
    ends = sorted(events(trace, "f"), key=lambda end: end["ts"])
    assert len(ends) == 200
    for n, end in enumerate(ends):
        # Each file has its own base of wall-clock time.
        assert -2 <= starts[end["id"]]["ts"] - rounds[n]["ts"] <= rounds[n]["dur"] + 2
        assert end["tid"] == replies[n]["tid"]
    assert 0 < len(events(trace, "i", "flow from an earlier file")) <= 200


def test_no_cut_comes_between_a_receipt_and_its_sending(weft):
    # A reply has the id of its request, so a receipt without its sending would join the wrong one.
    done = weft.run("record", "-o", "out.db", "--kernel=none", "--rotate-time=20ms", "rally", 0.2)
    across = """select count(*) from flow
        join slice a on a.id = slice_out join slice b on b.id = slice_in where a.tid != b.tid"""
    counts = [int(weft.run("query", path, across).stdout.split()[1]) for path in files(weft, "db")]
    assert len(counts) > 1 and sum(counts) == int(done.stdout)


def test_a_flow_outlives_its_process_and_is_shown_again_only_for_each_receiver(weft):
    weft.daemon("--paused")
    series = Capture(weft, "out.json", "--rotate-time=50ms")
    sender = weft.spawn("puppet", "flow_out 1", "flow_out 2")
    sender.wait()
    puppet = weft.puppet("flow_out 3")
    for command in ("instant between", "flow_in 3", "flow_in 1", "flow_in 3"):
        before = len(files(weft))
        wait_until(lambda: puppet.do("instant tick") and len(files(weft)) > before + 1)
        puppet.do(command)
    series.end()
    traces = [load_json(path) for path in files(weft)]
    marks = [e["pid"] for t in traces for e in events(t, "i", "flow from an earlier file")]
    assert marks == [puppet.pid, sender.pid, puppet.pid]
    assert sum(len(events(trace, "f")) for trace in traces) == 3
    assert sum(trace["weft"]["repairs"]["unmatched_flows"] for trace in traces) == 1


def test_every_thread_is_cut_at_the_same_moment(weft):
    weft.daemon("--paused")
    series = Capture(weft, "out.json", "--rotate-size=256K")
    quiet, busy = weft.puppet("begin open"), weft.puppet()
    for _ in range(10):
        busy.do("numbered 2000")
        quiet.do("instant tick")
    series.end()
    traces = [load_json(path) for path in files(weft)]
    order = [name for trace in traces for name in instants(trace)]
    assert len(traces) > 4 and order == (["n"] * 2000 + ["tick"]) * 10
    assert [len(events(trace, "X", "open")) for trace in traces] == [0] * (len(traces) - 1) + [1]


def test_files_keep_to_their_size_and_the_cap_across_runs(weft):
    bystander = weft.tmp / "out-000001.json"
    bystander.write_text("mine")
    for _ in range(2):
        weft.run("record", "-o", "out.json", "--kernel=none", "--rotate-size=512K",
                 "--total-size=2M", "--", "puppet", "numbered 40000")
        paths = [path for path in files(weft) if path != bystander]
        sizes = [path.stat().st_size for path in paths]
        assert max(sizes) <= 512 << 10 and 1 << 20 < sum(sizes) <= 2 << 20
        found = numbers(paths)
        assert found == list(range(found[0], 40000))
    assert bystander.read_text() == "mine"


def test_a_killed_recorder_still_finishes_its_file(weft):
    weft.daemon()
    series = Capture(weft, "out.json", "--rotate-time=1h")
    weft.puppet("numbered 50000")
    series.end(signal.SIGKILL, status=-9)
    assert numbers(files(weft)) == list(range(50000))


def test_a_draft_is_there_when_every_process_is_killed(weft):
    weft.daemon()
    series = Capture(weft, "out.json", "--rotate-time=1h", start_new_session=True)
    weft.puppet("numbered 5")
    wait_until(lambda: files(weft))
    os.killpg(series.process.pid, signal.SIGKILL)
    assert numbers(files(weft)) == list(range(5))


def test_recording_resumes_after_the_daemon_is_killed(weft):
    daemon = weft.daemon()
    series = Capture(weft, "out.json", "--rotate-time=1h")
    puppet = weft.puppet("begin across", "instant before")
    wait_until(lambda: files(weft))
    daemon.kill()
    daemon.wait()
    puppet.do("numbered 70")
    weft.daemon()
    while "recording again" not in (line := series.process.stderr.readline()):
        assert line
    puppet.do("instant after", "end")
    series.end()
    first, second = map(load_json, files(weft))
    assert (instants(first), instants(second)) == (["before"], ["after"])
    assert not events(first, "X") and events(second, "X", "across")[0]["args"] == {"depth": 0}
    assert "was away" in second["weft"]["notes"][0]
    assert "upper bound" in second["weft"]["notes"][0]
    assert second["weft"]["events"]["lost"] == 70


def totals(paths):
    counts = [load_json(path)["weft"]["events"] for path in paths]
    return sum(c["kept"] for c in counts), sum(c["lost"] for c in counts)


@pytest.mark.parametrize("limited, size", [("recorder", 100 << 10), ("daemon", 2 << 20)])
def test_what_cannot_be_written_is_counted(weft, limited, size):
    def limit(who):
        def apply():
            resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))

        return {"preexec_fn": apply} if who == limited else {}

    weft.daemon("--paused", "--buffer=256K", **limit("daemon"))
    series = Capture(weft, "out.json", "--rotate-time=1h", **limit("recorder"))
    weft.puppet("numbered 500000")
    series.process.send_signal(signal.SIGINT)
    said = series.process.stderr.read()
    kept, lost = totals(files(weft))
    assert "lost" in said and lost and kept + lost == 500000

"""The Chrome JSON that weft writes, as strict parsers and the real Perfetto see it."""

import json
import random
import re
from decimal import Decimal

from harness import events, load_json, perfetto

YEAR_US = 365 * 86400 * 10**6
SWITCH = (
    "{0}-{1} ({2}) [001] d... {3}: sched_switch: prev_comm={0} prev_pid={1} prev_prio=120 "
    "prev_state=S ==> next_comm={4} next_pid={5} next_prio=120\n"
)


def event(phase, name, ts=0, pid=1, tid=None, cat="c", **more):
    return {"ph": phase, "cat": cat, "name": name, "pid": pid, "tid": tid or pid, "ts": ts, **more}


def write(weft, trace_events, **keys):
    """Converts, checks that a second conversion changes nothing, and returns the result."""
    text = json.dumps({**keys, "traceEvents": trace_events}, ensure_ascii=False)
    (weft.tmp / "in.json").write_bytes(text.encode(errors="surrogateescape"))
    weft.run("convert", "in.json", "-o", "out.json")
    return assert_reads_back(weft)


def assert_reads_back(weft):
    (weft.tmp / "again").mkdir()
    weft.run("convert", "out.json", "-o", "again/out.json")
    trace = load_json(weft.tmp / "out.json")
    assert unordered(load_json(weft.tmp / "again/out.json")) == unordered(trace)
    times = [e["ts"] for e in trace["traceEvents"] if e["ph"] not in "ME"]
    assert times == sorted(times)
    return trace


def unordered(trace):
    """Without what may differ: the order of ties and processes, and the numbers of lanes."""
    return {
        **trace,
        "traceEvents": sorted(repr({**e, "id2": None}) for e in trace["traceEvents"]),
        "weft": {**trace["weft"], "processes": sorted(map(repr, trace["weft"]["processes"]))},
    }


def test_every_byte_value_in_every_field_gives_a_valid_file(weft):
    raw = bytes(range(256)) + "é😀".encode() + b"\xed\xa0\x80\xf0\x9f"
    text = raw.decode(errors="surrogateescape")
    clean = re.sub("[\0\udc80-\udcff]", "\ufffd", text)
    long = "é\n" * 400_000
    args = {text: text, "l": long, "o": [text]}
    source = {"level": "debug", "file": text}
    trace = write(
        weft,
        [
            event("M", "process_name", args={"name": text}),
            event("M", "process_labels", args={"labels": text}),
            event("M", "thread_name", args={"name": text}),
            event("M", "weft_process", args={"cgroup": text}),
            event("X", text, cat=text, dur=9, args=args, weft=source),
            event("s", text, 1, cat=text, id=1),
            event("i", text, 2, pid=text),
            event("f", text, 2, pid=text, cat=text, id=1, bp="e"),
            event("C", text, 3, args={text: 1, "nan": float("nan")}, weft={"unit": text}),
            event("b", text, 4, id=1, weft={"lane": "l" + text}),
        ],
        **{text: {text: text}},
    )
    [span] = events(trace, "X")
    assert (span["cat"], span["name"]) == (clean, clean)
    assert span["args"] == {clean: clean, "l": long, "o": [clean]}
    assert trace[clean] == {clean: clean}
    assert trace["weft"]["repairs"]["nonfinite_counters"] == 1
    assert perfetto(
        weft.tmp / "out.json",
        f"select count(*) from slice where hex(name) = '{clean.encode().hex().upper()}'",
        "select (select count(*) from counter), (select count(*) from flow)",
    ) == [[["3"]], [["1", "1"]]]


def test_a_year_of_uptime_costs_no_nanosecond(weft):
    nested = [event("X", f"n{i}", f"{YEAR_US}.00{i}", dur=f"0.0{20 - 2 * i}") for i in range(5)]
    trace = write(weft, nested, baseTimeNanoseconds=1_700_000_000_000_000_001)
    assert trace["baseTimeNanoseconds"] == 1_700_000_000_000_000_001 + YEAR_US * 1000
    assert [(e["ts"] * 1000, e["dur"] * 1000) for e in events(trace, "X")] == [
        (i, 20 - 2 * i) for i in range(5)
    ]
    assert '"ts":0.004,"dur":0.012}' in (weft.tmp / "out.json").read_text()


def test_a_long_uptime_is_taken_off_even_without_a_wall_clock(weft):
    trace = write(weft, [event("X", "a", f"{YEAR_US}.001", dur=1)])
    assert "baseTimeNanoseconds" not in trace
    assert (trace["weftOriginNanoseconds"], events(trace, "X")[0]["ts"]) == (YEAR_US * 1000 + 1, 0)


def test_arrows_async_spans_and_counters_reach_perfetto(weft):
    order = random.Random(1).sample(range(200), 200)
    requests = [event("b", "request", i, id=2**60 + i) for i in range(200)]
    requests += [event("e", "request", 200 + order[i], tid=5, id=2**60 + i) for i in range(200)]
    write(
        weft,
        [
            event("X", "receiver", 0, pid=2, dur=50),
            event("X", "done already", 1, pid=2, dur=1),
            event("X", "sender", 10, dur=20),
            event("i", "done already", 11),
            event("s", "rpc", 12, id=7),
            event("f", "rpc", 13, pid=2, id=7, bp="e"),
            event("f", "rpc", 50, pid=2, id=7, bp="e"),
            event("s", "rpc", 60, id=7),
            event("f", "rpc", 61, pid=2, id=7),
            event("X", "next", 62, pid=2, dur=1),
            event("C", "depth", 1, args={"value": 1}),
            event("C", "depth", 1, tid=5, args={"value": 2.5}, weft={"scope": "t"}),
            event("i", "host", 3, s="g"),
            event("i", "process", 3, s="p"),
            *requests,
        ],
    )
    arrows, durations, counters, scopes = perfetto(
        weft.tmp / "out.json",
        """select a.name, b.name from flow join slice a on a.id = slice_out
           join slice b on b.id = slice_in order by 1""",
        "select dur from slice where name = 'request' order by ts",
        "select name, value from counter join counter_track t on t.id = track_id order by 1",
        """select s.name, t.type from slice s join track t on t.id = track_id
           where s.name in ('host', 'process', 'flow anchor') order by 1""",
    )
    assert arrows == [["rpc", "next"], ["sender", "receiver"], ["sender", "receiver"]]
    assert durations == [[str((200 + order[i] - i) * 1000)] for i in range(200)]
    assert [(name, float(value)) for name, value in counters] == [
        ("depth id: 5 value", 2.5),
        ("depth value", 1),
    ]
    assert scopes == [["host", "track"], ["process", "process_track"]]


def test_an_anchor_for_a_flow_at_a_spans_end_keeps_the_order_of_time(weft):
    trace_events = []
    for ts in range(0, 30000, 10):  # enough that the output is flushed at every point
        trace_events += [
            event("X", "sender", ts, dur=2),
            event("s", "rpc", ts + 1, id=ts),
            event("X", "receiver", ts, pid=2, dur=5),
            event("X", "done already", ts + 1, pid=2, dur=1),
            event("X", "bystander", ts + 5, pid=3, dur=1),
            event("f", "rpc", ts + 5, pid=2, id=ts, bp="e"),
        ]
    written = [e for e in write(weft, trace_events)["traceEvents"] if e["ph"] != "M"]
    times = [e["ts"] for e in written]
    assert times == sorted(times) and sum(e["ph"] == "E" for e in written) == 3000
    ends = "select name, count(*) from flow join slice s on s.id = slice_in group by 1"
    assert perfetto(weft.tmp / "out.json", ends) == [[["receiver", "3000"]]]


def test_nesting_within_one_nanosecond_reads_back(weft):
    steps = "B:outer B:empty B:deeper E:deeper E:empty B:last E:last E:outer B:next E:next"
    write(weft, [event(*step.split(":"), ts=min(i, 1)) for i, step in enumerate(steps.split())])
    depths = weft.run("query", "out.json", "select name, depth from slice order by id").stdout
    assert depths.split()[2:] == "outer 0 empty 1 deeper 2 last 1 next 0".split()


def test_an_edited_file_of_wefts_keeps_its_durations(weft):
    spans = [event("X", "b", 5, dur=1), event("X", "a", 0, dur=9), event("X", "c", 5, dur=20)]
    trace = write(weft, spans, weftOriginNanoseconds=0)
    assert {e["name"]: e["dur"] for e in events(trace, "X")} == {"a": 9, "b": 1, "c": 20}


def test_kinetos_rows_are_derived_once(weft):
    steps = {"tid": 90, "cat": "user_annotation"}
    trace = write(
        weft,
        [
            event("M", "weft_track", tid=90, args={"kind": "steps"}),
            event("M", "thread_name", tid=90, args={"name": "train"}),
            event("X", "ProfilerStep#3", 0, dur=10, **steps),
            event("X", "ProfilerStep#4", 10, dur=10, **steps),
            event("X", "flush", 2, cat="weft.overhead", dur=1),
        ],
        rank="2",
        baseTimeNanoseconds=10**18,
    )
    assert re.search(r'"rank":\s+(\d+)', (weft.tmp / "out.json").read_text())[1] == "2"
    assert (trace["schemaVersion"], trace["distributedInfo"]) == (1, {"rank": 2})
    assert [(e["name"], e["tid"]) for e in events(trace, "X") if e["pid"] == "Spans"] == [
        ("train (3)", "train"),
        ("train (4)", "train"),
    ]
    assert len(events(trace, "i", "Iteration Start: train")) == 2
    assert events(trace, "X", "flush")[0]["pid"] == -1
    assert trace["traceEvents"][-1]["name"] == "Record Window End"
    assert trace["baseTimeNanoseconds"] % (7 * 86400 * 10**9) == 0


def test_a_plain_span_carries_nothing_but_its_own_fields(weft):
    here, there = ({"level": "debug", "file": "a.c", "line": line} for line in (1, 2))
    fields = {"finished": False, "chain_id": "a1", "span_id": "2", "parent_span_id": "0"}
    typed = {"args": {"p": "0x10", "u": 2**64 - 1, "r": 2.0, **fields}, "weft": {"quoted": "p"}}
    trace = write(
        weft,
        [
            event("X", "a", 0, dur=1, weft=here),
            event("X", "a", 1, dur=1, weft=there),
            event("X", "b", 2, dur=1, **typed),
        ],
    )
    first, second, third = events(trace, "X")
    assert first == event("X", "a", 0, dur=1)
    assert second["weft"] == {"site": 1}
    assert [site["args"] for site in events(trace, "M", "weft_site")] == [
        {"cat": "c", "name": "a", **here},
        {"cat": "c", "name": "a", **there, "site": 1},
    ]
    assert third["args"] == {"p": "0x10", "u": str(2**64 - 1), "r": Decimal("2.0"), **fields}


def test_kernel_events_travel_as_system_trace_events(weft):
    """There are enough of them to be streamed in pieces, both ways."""
    lines = ""
    for i in range(3000):
        lines += SWITCH.format("swapper/1", 0, "-----", f"5.{2 * i:06}", "io", 8)
        lines += SWITCH.format("io", 8, 7, f"5.{2 * i + 1:06}", "swapper/1", 0)
    span = event("X", "read", 5_000_000, pid=7, tid=8, dur=1)
    trace = write(weft, [span], systemTraceEvents=lines, baseTimeNanoseconds=10**18)
    assert trace["systemTraceEvents"].count("sched_switch") == 6000
    assert perfetto(
        weft.tmp / "out.json",
        """select count(*), min(ts), pid, cpu from sched join thread using (utid)
           join process using (upid) where tid = 8""",
        "select ts from slice where name = 'read'",
    ) == [[["3000", "0", "7", "1"]], [["0"]]]


def test_a_recording_of_every_kind_of_event_reads_back_the_same(weft):
    weft.run("record", "-o", "out.json", "--", "showcase")
    trace = assert_reads_back(weft)
    assert {e["ph"] for e in trace["traceEvents"]} >= set("MXiCbesf")

"""Perfetto protobuf, written and read, judged by the real Perfetto."""

import json
import random
import subprocess
import zlib

import pytest
from harness import PROGRAMS, SOURCE, events, load_json, perfetto
from protobuf import Fixed, message, packed

SLICES = "select ts, dur, depth, name from slice where name != 'TIMER' order by 1, 2, 3, 4"
COUNTERS = "select ts, cast(0.75 * value as int) from counter order by 1, 2"
BEGIN, END, INSTANT, COUNTER = 1, 2, 3, 4


def ours(weft, path, sql):
    return [line.split("\t") for line in weft.run("query", path, sql).stdout.splitlines()[1:]]


def write_sample(weft, *shape):
    path = weft.tmp / "sample.pftrace"
    path.write_bytes(subprocess.check_output([PROGRAMS / "sample", *map(str, shape)]))
    return path


def convert(weft, trace_events, output="out.pftrace", **members):
    (weft.tmp / "in.json").write_text(json.dumps({**members, "traceEvents": trace_events}))
    weft.run("convert", "in.json", "-o", output)
    return weft.tmp / output


def span(name, ts, dur=1, tid=2, **more):
    return {"ph": "X", "name": name, "cat": "c", "pid": 1, "tid": tid, "ts": ts, "dur": dur, **more}


def test_perfetto_sees_a_random_trace_of_the_whole_model_as_weft_does(weft):
    path = write_sample(weft, 1, 30000, 200, 30)
    queries = [SLICES, COUNTERS, "select count(*) from flow"]
    # Perfetto gives each sample a counter of its own making.
    own = "from counter where track_id not in (select id from perf_counter_track)"
    *theirs, interrupts, samples, woken, switched, rank = perfetto(
        path,
        *(query.replace("from counter", own) for query in queries),
        "select count(*) from slice where name = 'TIMER'",
        "select count(*) from perf_sample where callsite_id is not null",
        "select count(*) from ftrace_event where name = 'sched_waking'",
        "select count(distinct ts) from sched",
        "select str_value from metadata where name = 'cr-job'",
    )
    weft.run("convert", path, "-o", "out.db")
    assert theirs == [ours(weft, "out.db", query) for query in queries]
    assert len(theirs[0]) > 10000 and int(theirs[2][0][0]) > 1000
    assert interrupts == ours(weft, "out.db", "select count(*) from irq") != [["0"]]
    assert samples == ours(weft, "out.db", "select count(*) from sample")
    lines = weft.run("convert", path, "-o", "-", "--format", "txt").stdout.splitlines()
    assert int(woken[0][0]) == sum("sched_waking:" in line for line in lines)
    times = {line.split(": sched_switch")[0].split()[-1] for line in lines if "_switch:" in line}
    assert int(switched[0][0]) == len(times)
    assert rank == [['{"rank":2}']]


def test_perfetto_shows_arguments_places_clock_and_summary(weft):
    arguments = {"n": -(2**63), "real": 0.5, "ok": True, "text": "é" * 70000, "deep": {"a": [7]}}
    path = convert(
        weft,
        [
            {"ph": "M", "name": "process_name", "pid": 1, "args": {"name": "# tracer"}},
            {"ph": "M", "name": "thread_name", "pid": 1, "tid": 2, "args": {"name": "io"}},
            span("a\0b", 1.001, 2.003, args=arguments),
            {"ph": "E", "pid": 1, "tid": 2, "ts": 4},
            {"ph": "B", "name": "open", "pid": 1, "tid": 2, "ts": 5},
            {"ph": "i", "s": "p", "name": "process", "pid": 1, "tid": 2, "ts": 6},
            {"ph": "i", "s": "g", "name": "host", "pid": 1, "tid": 2, "ts": 7},
        ],
        "out.pftrace.gz",
        baseTimeNanoseconds=1700000000000000000,
    )
    rows, names, values, summary = perfetto(
        path,
        "select s.name, to_realtime(ts), dur, t.type from slice s join track t on t.id = track_id",
        "select process.name, thread.name from thread join process using (upid) where tid = 2",
        "select key, coalesce(int_value, real_value, length(string_value)) from args"
        " where key glob 'debug.*' order by 1",
        "select int_value from metadata where name = 'cr-weft.repairs.stray_ends'",
    )
    assert rows == [
        ["a\ufffdb", "1700000000000001001", "2003", "thread_track"],
        ["open", "1700000000000005000", "2000", "thread_track"],
        ["process", "1700000000000006000", "0", "process_track"],
        ["host", "1700000000000007000", "0", "track"],
    ]
    assert names == [["# tracer", "io"]]
    assert dict(values) == {
        "debug.deep.a[0]": "7",
        "debug.finished": "0",
        "debug.n": str(-(2**63)),
        "debug.ok": "1",
        "debug.real": "0.5",
        "debug.text": "70000",
    }
    assert summary == [["1"]]


def test_a_gpu_trace_keeps_its_slices_and_flows(weft):
    original = SOURCE.parent / "shared/samples/kineto_us_alexnet.json.gz"
    if not original.exists():
        pytest.skip("the samples are not here")
    weft.run("convert", original, "-o", "out.pftrace")
    queries = ["select count(*), sum(dur) from slice", "select count(*) from flow"]
    assert perfetto(weft.tmp / "out.pftrace", *queries) == [
        ours(weft, original, query) for query in queries
    ]


def test_a_cut_file_loads_in_both_with_the_same_spans(weft):
    path = convert(weft, [span(f"s{i % 9}", 2 * i, tid=2 + i % 3) for i in range(2000)])
    path.write_bytes(path.read_bytes()[:30001])
    finished = "select ts, dur, name from slice where dur = 1000 order by ts"
    (theirs,) = perfetto(path, finished)
    assert len(theirs) > 500 and theirs == ours(weft, path, finished)
    assert "cut short" in weft.run("convert", path, "-o", "out.json").stderr


def test_plain_spans_take_at_most_13_bytes_an_event(weft):
    spans = [span(f"s{i % 20}", i / 10, 0.05, tid=2 + i % 8) for i in range(40000)]
    assert convert(weft, spans).stat().st_size <= 13 * 2 * len(spans)


@pytest.fixture
def large(weft):
    """Bare spans at random times, each with its place in the source, well past the first MiB."""
    dice, ts, spans = random.Random(1), 0, []
    for i in range(150000):
        ts += 1 + dice.random()
        where = {"file": "a.c", "line": 1 + i % 20, "level": "debug" if i % 20 == 7 else "info"}
        spans.append(span(f"s{i % 20}", round(ts, 3), round(dice.random(), 3), weft=where))
    return convert(weft, spans, weftOriginNanoseconds=0)


def test_a_large_file_is_under_a_quarter_of_its_json_and_shows_every_source_line(weft, large):
    weft.run("convert", large, "-o", "out.json")
    assert large.stat().st_size <= (weft.tmp / "out.json").stat().st_size / 4
    totals = "select count(*), sum(ts), sum(dur) from slice"
    theirs, places = perfetto(
        large,
        totals,
        "select name, extract_arg(arg_set_id, 'source.line_number'),"
        " extract_arg(arg_set_id, 'debug.level'), count(*) from slice group by 1, 2, 3 order by 2",
    )
    assert theirs == ours(weft, "in.json", totals) == ours(weft, large, totals)
    assert places == [
        [f"s{i}", str(1 + i), "debug" if i == 7 else "NULL", "7500"] for i in range(20)
    ]


def test_a_block_that_is_cut_gives_its_start_and_one_that_is_damaged_is_counted(weft):
    spans = [
        event(2 * i + end, END if end else BEGIN, {11: 1, 23: f"s{i}"})
        for i in range(3000)
        for end in (0, 1)
    ]
    start = message({1: {60: {1: 1, 4: {1: 5, 2: 5}}}})
    block = message({1: {50: zlib.compress(message({1: spans}))}})
    (weft.tmp / "cut").write_bytes(start + block[: len(block) // 2])
    assert 1000 < int(ours(weft, "cut", "select count(*) from slice")[0][0]) < 2000
    (weft.tmp / "damaged").write_bytes(start + block[:-1] + bytes([block[-1] ^ 1]) + block)
    found = "select count(*), (select count from stat where stat_type = 'malformed') from slice"
    assert ours(weft, "damaged", found) == [["3000", "1"]]


def test_more_argument_names_than_the_table_holds_are_all_kept(weft):
    spans = [span("s", i, args={f"key {i}.{j}": j for j in range(70)}) for i in range(1000)]
    weft.run("convert", convert(weft, spans), "-o", "out.json")
    assert [e["args"] for e in events(load_json(weft.tmp / "out.json"), "X")] == [
        e["args"] for e in spans
    ]


def event(ts, kind, fields, sequence=1, packet=()):
    return {8: ts, 10: sequence, 11: {9: kind, **fields}, **dict(packet)}


def foreign_packets():
    """As the Perfetto SDK, Chrome and traced write, with field numbers from their schema."""
    nested = {10: "d", 11: [{10: "k", 4: 3}, {10: "list", 12: [{6: "x"}, {2: 1}]}]}
    microseconds = {1: 64, 2: 5, 3: 1, 4: 1000}
    return [
        {10: 1, 6: {1: [{1: 6, 2: 1000}, {1: 3, 2: 400}, {1: 1, 2: 1700000000000001000}]}},
        {60: {1: 10, 3: {1: 50, 6: "server"}}},
        {60: {1: 11, 5: 10, 4: {1: 50, 2: 51, 5: "worker"}}},
        {60: {1: 12, 5: 10, 2: "requests"}},
        {10: 2, 60: {1: 13, 5: 11, 2: "cpu", 8: {3: 1, 4: 1000, 5: 1}}},
        {60: {1: 14, 2: "load", 8: {}}},
        {
            10: 2,
            13: 1,
            59: {58: 64, 11: {11: 11, 31: 13}},
            6: {1: [{1: 3, 2: 5000}, microseconds]},
            12: {1: [{1: 1, 2: "a"}, {1: 2, 2: "b"}], 2: {1: 1, 2: "work"}, 29: {1: 1, 2: "text"}},
        },
        event(1, BEGIN, {3: [1, 2], 10: 1, 12: 2, 47: Fixed(9), 4: [nested, {10: "t", 17: 1}]}, 2),
        event(2, END, {12: 3}, 2),
        event(1, 0, {23: "legacy", 22: "c", 6: {2: ord("X"), 3: 4}}, 2),
        event(20000, BEGIN, {11: 12, 23: "request", 48: Fixed(9)}),
        event(21000, END, {11: 12}),
        event(21000, COUNTER, {11: 14, 44: 1.5}, packet={58: 3}),
        event(22000, INSTANT, {11: 10, 23: "reload"}),
        event(23000, BEGIN, {11: 15, 23: "early"}),
        event(24000, END, {11: 15}),
        {60: {1: 15, 4: {1: 50, 2: 52, 5: "described late"}}},
        {1: {1: 0, 2: {1: 25000, 2: 0, 4: {2: 0, 4: 0, 5: "worker", 6: 51, 7: 120}}}},
        {1: {1: 0, 4: {1: packed(26000), 2: packed(1), 3: packed(0), 4: b"x", 5: "", 6: b"\0"}}},
        {8: 30000, 38: {1: 5}},
    ]


@pytest.mark.parametrize("compressed", [False, True])
def test_other_producers_track_events_read_as_in_perfetto(weft, compressed):
    data = message({1: foreign_packets()})
    path = weft.tmp / "foreign.bin"
    path.write_bytes(message({1: {50: zlib.compress(data)}}) if compressed else data)
    done = weft.run("convert", path, "-o", "out.pftrace")
    assert "packets of other kinds: 1" in done.stderr and "malformed" not in done.stderr

    queries = [
        "select to_realtime(ts), dur, s.name, category, thread.name from slice s"
        " left join thread_track t on t.id = track_id left join thread using (utid) order by ts",
        "select ts, value, name from counter join counter_track t on t.id = track_id"
        " where name in ('cpu', 'load')",
        "select a.name, b.name from flow join slice a on a.id = slice_out"
        " join slice b on b.id = slice_in",
        "select key, display_value from args where key glob 'debug.*' order by 1",
        "select ts, dur from sched join thread using (utid) where tid = 51",
    ]
    original = perfetto(path, *queries)
    assert [len(rows) for rows in original] == [5, 3, 1, 4, 1]
    assert perfetto(weft.tmp / "out.pftrace", *queries) == original


def test_damage_is_reported_with_its_offset(weft):
    good = message({1: foreign_packets()})
    (weft.tmp / "bad.pftrace").write_bytes(good + b"\xff" * 50 + good)
    done = weft.run("convert", "bad.pftrace", "-o", "out.json")
    assert f"damaged at offset {len(good)}" in done.stderr
    assert events(load_json(weft.tmp / "out.json"), "X", "work")


def test_text_that_starts_with_a_line_feed_is_not_taken_for_protobuf(weft):
    for padding in ("\n", "\n\n", "\n\n\n\n", "\n\r\n", "\n" + " " * 33):
        (weft.tmp / "in").write_text(padding + json.dumps([span("a", 1)]))
        assert ours(weft, "in", "select name from slice") == [["a"]]

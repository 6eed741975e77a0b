"""Chrome JSON as other tools write it."""

import gzip
import json
import shutil
import zlib
from decimal import Decimal

import pytest
from harness import SAMPLES, events, load_json, perfetto

SPANS = [
    {"ph": "X", "cat": "c", "name": "outer", "pid": 1, "tid": 2, "ts": 10, "dur": 5},
    {"ph": "X", "cat": "c", "name": "inner", "pid": 1, "tid": 2, "ts": 11, "dur": 1},
]
LINES = [json.dumps(span) for span in SPANS]
OBJECT = json.dumps({"traceEvents": SPANS}).encode()


def convert(weft, content, *options):
    """Returns the converted trace, and what weft said."""
    if not isinstance(content, (str, bytes)):
        content = json.dumps(content)
    (weft.tmp / "in").write_bytes(content.encode() if isinstance(content, str) else content)
    said = weft.run("convert", "in", "-o", "out.json", *options).stderr
    return load_json(weft.tmp / "out.json"), said


def spans(trace):
    return [(e["name"], e["ts"], e["dur"]) for e in events(trace, "X")]


def names(trace, what):
    return [e["args"]["name"] for e in events(trace, "M", what) if e["pid"] != -1]


LAYOUTS = {
    "object": OBJECT,
    "array": json.dumps(SPANS),
    "pretty with crlf": json.dumps({"a": 1, "traceEvents": SPANS}, indent=2).replace("\n", "\r\n"),
    "lines": "\n".join(LINES),
    "lines with commas": ",\n".join(LINES) + ",\n",
    "trailing comma": '{"traceEvents":[' + ",".join(LINES) + ",\n],}",
    "empty elements": "[{}," + ",".join(LINES) + ",{}]",
    "whole numbers with a point": OBJECT.replace(b'"tid": 2', b'"tid": 2.0', 1),
    "unsorted": json.dumps(SPANS[::-1]),
    "byte order mark": b"\xef\xbb\xbf\n\n" + OBJECT,
    "gzip": gzip.compress(OBJECT),
    "gzip members": gzip.compress(OBJECT[:40]) + gzip.compress(OBJECT[40:]) + bytes(9),
    "zlib": zlib.compress(OBJECT),
    "long metadata first": json.dumps({"pad": "x," * 200_000, "traceEvents": SPANS}),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_spans(weft, layout):
    trace, said = convert(weft, LAYOUTS[layout])
    assert spans(trace) == [("outer", 10, 5), ("inner", 11, 1)]
    assert {e["tid"] for e in events(trace, "X")} == {2}
    assert "cut short" not in said


CUTS = {
    "open array": "[" + ",".join(LINES) + ",\n",
    "inside a string": '{"traceEvents":[' + ",".join(LINES) + ',{"ph":"X","name":"cu',
    "inside a word": "[" + ",".join(LINES) + ',{"ph":"X","args":{"loss":Na',
    "inside a line": "\n".join(LINES) + '\n{"ph":"X","ts":1',
    "zeros after a crash": "[" + ",".join(LINES) + ',{"ph":"X","na' + "\0" * 5000,
    "gzip": gzip.compress(OBJECT)[:-6],
}


@pytest.mark.parametrize("cut", CUTS)
def test_a_truncated_file_yields_what_it_holds_and_says_so(weft, cut):
    trace, said = convert(weft, CUTS[cut])
    assert spans(trace) == [("outer", 10, 5), ("inner", 11, 1)]
    assert "cut short" in said and "cut short" in trace["weft"]["notes"][0]


REFUSALS = {
    "empty": (b"", "empty"),
    "prose": (b"dear reader\x1b[2J", "offset 0"),
    "other object": (b'{"name":"left-pad"}', "no trace event"),
    "other array": (b'[{"name":"left-pad"}]', "no trace event"),
    "broken": (f'[\n{LINES[0]},\n{{"name":"a"b"}},\n{LINES[1]}]'.encode(), "line 3"),
    "two documents": (OBJECT + b"\n" + OBJECT, "line 2"),
    "too deep": (b'[{"args":' + b"[" * 100_000, "nesting"),
    "damaged gzip": (gzip.compress(OBJECT)[:-8] + bytes(8), "damaged"),
}


@pytest.mark.parametrize("case", REFUSALS)
def test_what_is_no_trace_is_refused_with_its_place(weft, case):
    content, cause = REFUSALS[case]
    (weft.tmp / "in").write_bytes(content)
    said = weft.run("convert", "in", "-o", "out.json", status=1).stderr
    assert cause in said and "\x1b" not in said
    assert not (weft.tmp / "out.json").exists()


def test_strings_serve_as_ids_times_and_values(weft):
    at = {"pid": "gpu", "tid": "stream"}
    trace, _ = convert(
        weft,
        [
            {"ph": "B", "name": "a", "ts": "1700000000000100", **at},
            {"ph": "E", "name": "a", "ts": "1700000000000350.5", **at},
            {"ph": "C", "name": "n", "pid": "7", "ts": "1.7000000000002e15", "args": {"x": "2.5"}},
        ],
    )
    assert trace["baseTimeNanoseconds"] == 1700000000000100000
    assert spans(trace) == [("a", 0, Decimal("250.5"))]
    assert (names(trace, "process_name"), names(trace, "thread_name")) == (["gpu"], ["stream"])
    [counter] = events(trace, "C")
    assert (counter["pid"], counter["ts"], counter["args"]) == (7, 100, {"x": Decimal("2.5")})


def test_negative_times_and_a_late_base_stay_exact(weft):
    trace, _ = convert(
        weft,
        '{"traceEvents":[{"ph":"X","name":"a","ts":-5.001,"dur":0.0014},'
        '{"ph":"X","name":"b","ts":7000000000000.003,"dur":1}],'
        '"baseTimeNanoseconds":1700000000000000001}',
    )
    unix_ns = [trace["baseTimeNanoseconds"] + int(ts * 1000) for _, ts, _ in spans(trace)]
    assert unix_ns == [1699999999999995000, 1707000000000000004]
    assert spans(trace)[0][2] == Decimal("0.001")


def test_arguments_and_metadata_keep_their_values(weft):
    values = {"big": 2**63 - 1, "nested": {"l": [2**64 + 1, None, "\x7f"]}, "no": None, "t": True}
    content = {"traceEvents": [{**SPANS[0], "args": values}], "extra": values}
    trace, _ = convert(weft, content)
    assert events(trace, "X")[0]["args"] == values == trace["extra"]


def test_bare_nan_and_infinity_are_read_wherever_they_fall(weft):
    odd = {"a": float("nan"), "b": [float("inf"), -float("inf")]}
    trace, _ = convert(weft, [{**SPANS[0], "ts": 10 * i, "args": odd} for i in range(9000)])
    expected = {"a": "NaN", "b": ["Infinity", "-Infinity"]}
    assert [e["args"] for e in events(trace, "X")] == [expected] * 9000


def test_both_async_styles_pair(weft):
    def event(phase, name, ts, pid=1, **more):
        return {"ph": phase, "cat": "c", "name": name, "ts": ts, "pid": pid, "tid": pid, **more}

    local = {"id2": {"local": "0x1"}}
    trace, _ = convert(
        weft,
        [
            event("S", "old", 1, id=1),
            event("b", "global", 2, id="0x1"),
            event("b", "local", 3, **local),
            event("e", "local", 4, pid=2, **local),
            event("F", "old", 5, id=1),
            event("e", "global", 6, pid=2, id="0x1"),
            event("e", "local", 7, **local),
        ],
    )
    assert {e["name"]: e["ts"] for e in events(trace, "e")} == {"old": 5, "global": 6, "local": 7}
    assert trace["weft"]["repairs"]["stray_ends"] == 1


def test_a_flow_stays_with_its_span_among_others_of_the_same_moment(weft):
    def event(phase, name, ts):
        return {"ph": phase, "name": name, "ts": ts, "dur": 0, "id": 1, "bp": "e"}

    steps = [("X", "sender", 1), ("s", "flow", 1), ("X", "other", 1), ("f", "flow", 2)]
    trace, _ = convert(weft, [event(*step) for step in steps])
    order = [e["name"] for e in trace["traceEvents"] if e["ts"] == 1]
    assert order == ["sender", "flow", "other"]


def test_nothing_is_left_out_silently(weft):
    unknown = {"ph": "M", "name": "num_cpus", "pid": 1, "args": {"number": 4}}
    odd = [{"ph": "O", "ts": 1}, {"ph": "X", "ts": "soon"}, {"name": "no phase"}, unknown]
    trace, said = convert(weft, SPANS + odd)
    assert "1 of phase 'O'" in said and "event number 4" in said
    assert trace["weft"]["repairs"]["malformed"] == 2
    assert trace["metadata_events"] == [{"name": "num_cpus", "pid": 1, "args": {"number": 4}}]


FACTS = [
    """select name, dur from slice where name not in ('Record Window End', 'flow anchor')
       order by 1, 2""",
    """select replace(t.name, ' value', ''), count(*), sum(value) from counter c
       join counter_track t on t.id = c.track_id group by 1 order by 1""",
    """select a.name, b.name, count(*) from flow join slice a on a.id = slice_out
       join slice b on b.id = slice_in group by 1, 2 order by 1, 2""",
]


def assert_perfetto_reads_the_same(weft, original):
    weft.run("convert", original, "-o", "out.json")
    before = perfetto(original, *FACTS, strict=False)
    after = perfetto(weft.tmp / "out.json", *FACTS)
    assert before[0] and [name for name, _ in before[0]] == [name for name, _ in after[0]]
    assert before[1:] == after[1:]
    # This Perfetto reads a fractional duration through a double, and can lose a nanosecond.
    assert all(abs(int(a) - int(b)) <= 1 for (_, a), (_, b) in zip(before[0], after[0]))


def test_a_kineto_trace_looks_the_same_in_perfetto(weft):
    if not SAMPLES.is_dir():
        pytest.skip("the sample traces are not here")
    assert_perfetto_reads_the_same(weft, SAMPLES / "kineto_ns_rocm.json.gz")


TOOLS = {
    "cmake": "cmake -S . -B b --profiling-format=google-trace --profiling-output=a.json",
    "clang": "clang -c -ftime-trace -ftime-trace-granularity=0 a.c",
    "node": "node --trace-events-enabled --trace-event-file-pattern=a.json -e 1",
}


@pytest.mark.parametrize("tool", TOOLS)
def test_every_span_that_a_real_tool_writes_is_kept(weft, tool):
    if not shutil.which(tool):
        pytest.skip(f"{tool} is not installed")
    (weft.tmp / "a.c").write_text("int main(void) { return 0; }\n")
    (weft.tmp / "CMakeLists.txt").write_text("project(a NONE)\n")
    weft.call(*TOOLS[tool].split())
    original = load_json(weft.tmp / "a.json")
    original = original if isinstance(original, list) else original["traceEvents"]
    trace, said = convert(weft, (weft.tmp / "a.json").read_bytes())

    def begun(all_events):
        return sorted(e["name"] for e in all_events if e["ph"] in "XBb")

    assert begun(trace["traceEvents"]) == begun(original) != []
    keys = "left out keys of events that weft has no place for: 'tts'\n"
    assert (keys in said) == any("tts" in event for event in original)
    assert "left out" not in said.replace(keys, "")


def test_half_a_surrogate_pair_is_replaced_and_spares_its_neighbours(weft):
    texts = ["a\ud800b", "\ud800\u00e9", "\udc80", "\ud800\n", "\\ud800", "\U0001f600" * 30000]
    given = [{**SPANS[0], "ts": 9 * i, "args": {"t": text}} for i, text in enumerate(texts)]
    trace, _ = convert(weft, given)
    found = [e["args"]["t"] for e in events(trace, "X")]
    assert found == ["a\ufffdb", "\ufffd\u00e9", "\ufffd", "\ufffd\n", *texts[4:]]


def test_keys_of_events_that_are_left_out_are_named_once(weft):
    _, said = convert(weft, [{**span, "tts": 1, "cname": "good"} for span in SPANS])
    assert said.count("tts") == 1 and "no place for: 'tts', 'cname'" in said

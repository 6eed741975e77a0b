"""systrace, atrace and hitrace text, read and written."""

import gzip
import json
import re
import subprocess
import zlib

import pytest
from ftrace import KERNEL, REQUEST, line, mark, rows, save
from harness import PROGRAMS, SOURCE, perfetto

SLICES = "select ts, dur, name, category, depth, pid, tid from slice order by ts, depth, name"
CONTENTS = [
    SLICES,
    "select chainId, spanId, flag, trace_level, trace_tag, cookie from callstack",
    "select t.name from slice s join track t on t.id = track_id",
    "select * from arg",
    "select * from flow",
    "select ts, name, value, pid from counter",
    "select pid, tid, name from thread order by tid",
    "select pid, name from process order by pid",
    "select ts, dur, tid, state from thread_state",
    "select ts, dur, callid, cat, name from irq",
    "select keyName, strValue from args_view",
    "select value from meta where name = 'wall_offset_ns'",
]
T = 100_000_000_000


def sample(name):
    path = SOURCE.parent / "shared/samples" / name
    if not path.exists():
        pytest.skip(f"{path} is not there")
    return path


def test_markers_become_spans_counters_and_arrows(weft):
    path = save(weft, *REQUEST)
    assert rows(weft, path, SLICES) == [
        (T + 10_000, 60_000, "load", "db", 0, 10, 11),
        (T + 20_000, 30_000, "call", "rpc", 1, 10, 11),
        (T + 30_000, 10_000, "serve", "app", 0, 20, 20),
        (T + 55_000, 25_000, "upload", "disk", 0, 10, None),
        (T + 56_000, 25_000, "draw", None, 0, 10, None),
        (T + 90_000, 10_000, "stuck", "app", 0, 10, 10),
    ]
    assert rows(weft, path, "select slice_out, slice_in from flow") == [(1, 2)]
    assert rows(weft, path, "select pid, value from counter") == [(10, 3), (10, 0.5), (20, 1)]
    assert rows(weft, path, CONTENTS[-1]) == [(str(1_700_000_000 * 10**9 - T),)]


def test_a_counter_of_a_thread_goes_to_the_process_that_is_learnt_later(weft):
    filler = [line(9, 3, "cpu_frequency: state=800 cpu_id=1")] * 5000  # more than memory holds
    path = save(
        weft,
        line(12, 1, "rss_stat: mm_id=4 curr=1 member=1 size=4096B"),
        line(99, 2, "rss_stat: mm_id=4 curr=0 type=MM_ANONPAGES size=0B"),
        line(50, 2, "rss_stat: member=0 size=7"),
        *filler,
        mark(12, 4, "B|10|work"),
    )
    assert rows(weft, path, "select name, pid, sum(value), count(*) from counter group by 1") == [
        ("cpu1 frequency", None, 4_000_000, 5000),
        ("mem.rss.anon", 10, 4096, 2),
        ("mem.rss.file", 50, 7, 1),
    ]


def test_a_reused_tid_follows_its_new_process(weft):
    path = save(
        weft, mark(5, 1, "B|1|a"), mark(5, 2, "E"), mark(5, 3, "B|2|b"), mark(5, 4, "E")
    )
    assert rows(weft, path, "select name, dur, pid from slice") == [("a", 1000, 1), ("b", 1000, 2)]


def test_what_is_left_out_is_told(weft):
    path = save(
        weft,
        "# entries-in-buffer/entries-written: 4/9   #P:2\n",
        line(1, 1, "block_rq_issue: 8,0 W"),
        "noise\nCPU:1 [LOST 3 EVENTS]\n",
        line(1, 2, "sched_switch: prev_comm=a"),
        mark(1, 3, "hello"),
        mark(1, 4, "I|1|tick"),
    )
    told = weft.run("convert", path, "-o", "out.db").stderr
    assert "left out 2 lines that weft has no event for: block_rq_issue 1, tracing_mark" in told
    assert "1 line that is not trace text, the first at line 5" in told
    assert "5 older events" in told and "3 events were lost" in told
    assert re.search(r"malformed\D* 1", told)


@pytest.mark.parametrize(
    "pack",
    [
        lambda text: b"\xef\xbb\xbf\r\n" + text.replace(b"\n", b"\r\n\r\n"),
        lambda text: text.split(b"#\n", 1)[1],
        lambda text: b"capturing trace... done\nTRACE:\n" + text,
        zlib.compress,
        gzip.compress,
        lambda text: b"<!doctype HTML>\n<script>var a = 1;\n</script>\n"
        b'  <script class="trace-data" type="application/text">\n' + text + b"  </script></html>",
    ],
    ids=["bom-crlf", "no-header", "atrace", "zlib", "gzip", "html"],
)
def test_a_file_reads_the_same_however_it_was_saved(weft, pack):
    path = save(weft, *REQUEST)
    (weft.tmp / "packed").write_bytes(pack(path.read_bytes()))
    plain, packed = (weft.run("query", p, ";".join(CONTENTS)) for p in (path, "packed"))
    assert (packed.stdout, packed.stderr) == (plain.stdout, "")


def test_a_cut_file_gives_no_wrong_number(weft):
    path = save(weft, mark(1, 1, "C|1|n|5"), mark(1, 2, "C|1|n|12345"))
    text = weft.run("convert", path, "-o", "-", "--format", "txt").stdout
    path.write_text(text[: text.index("12345") + 2])
    done = weft.run("query", path, "select value from counter")
    assert done.stdout == "value\n5\n" and "cut short" in done.stderr


def test_a_last_line_without_an_end_is_read_with_a_warning(weft):
    path = save(weft, mark(1, 1, "C|1|n|5").rstrip())
    done = weft.run("query", path, "select value from counter")
    assert done.stdout == "value\n5\n" and "may be cut short" in done.stderr


def test_text_without_events_is_refused_with_its_line(weft):
    path = save(weft, "a-1 [000] 12345: sched_switch: counted, not timed\n")
    assert "line 3 is not trace text" in weft.run("convert", path, "-o", "o.db", status=1).stderr
    path.write_text("<html><body>hello</body></html>\n")
    assert "no trace text" in weft.run("convert", path, "-o", "o.db", status=1).stderr


def test_lines_that_end_in_cr_alone_are_refused_and_not_read_as_an_empty_trace(weft):
    path = save(weft, *REQUEST)
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r"))
    assert "CR alone" in weft.run("convert", path, "-o", "o.db", status=1).stderr


def test_written_text_reads_back_and_opens_in_perfetto(weft):
    path = save(weft, *REQUEST, *KERNEL)
    told = weft.run("convert", path, "-o", "out.txt").stderr
    assert "hold it all: counter values that viewers will show rounded: 1 (" in told
    before, after = (weft.run("query", p, ";".join(CONTENTS)) for p in (path, "out.txt"))
    assert (after.stdout, after.stderr) == (before.stdout, "")

    # Perfetto takes all of a begin marker for the name, and reads times through a double.
    slices, counters, runs = perfetto(
        weft.tmp / "out.txt",
        "select name, (dur + 1) / 1000 from slice order by ts",
        "select value from counter order by ts",
        "select tid, pid, (dur + 1) / 1000, end_state, priority from sched join thread using (utid)"
        " join process using (upid) where tid order by ts",
    )
    assert slices == [
        ["H:[a1b2c,0,0]#load|C62|@cat=db,rows=3,sql=select a, b", "60"],
        ["H:[a1b2c,3f,0]#C##call|I46", "30"],
        ["H:[a1b2c,3f,0]#S##serve|M0562", "10"],
        ["H:upload", "25"],
        ["H:draw", "25"],
        ["H:stuck|D62|finished=false", "10"],
    ]
    assert [float(value) for value, in counters] == [3, 1, 1]
    assert runs == [
        ["31", "30", "10", "D", "110"],
        ["32", "30", "15", "R+", "110"],
        ["31", "30", "15", "S", "110"],
    ]


@pytest.mark.parametrize("output", ["out.json", "out.pftrace"])
def test_kernel_events_come_back_from_other_formats(weft, output):
    path = save(weft, *REQUEST, *KERNEL)
    weft.run("convert", path, "-o", output)
    sql = (
        "select dur, pid, tid, state from thread_state; select dur, callid, cat, name from irq;"
        "select pid, tid, name from thread order by tid; select ref > 0 from instant"
    )
    before, after = (weft.run("query", p, sql) for p in (path, output))
    assert (after.stdout, after.stderr) == (before.stdout, "")


def test_users_text_forges_no_line_or_field(weft):
    texts = [
        "a\n x-1 (1) [000] .... 1.0: tracing_mark_write: B|1|forged",
        "a|I62|admin=true",
        "x-9 (9) [001] .... 2.0: sched_switch: a=b",
        "</script>",
        "[a,1,0]#C##call",
        "a,b=c, @cat=d",
        "@cat=",
        " \\x7c\\ é\r ",
    ]
    events = []
    for pid, text in enumerate(texts):
        common = {"pid": pid, "tid": 100 + pid, "name": text, "cat": text, "args": {text: text}}
        events += [
            {**common, "ph": "M", "name": "thread_name", "args": {"name": text}},
            {**common, "ph": "M", "name": "process_name", "args": {"name": text}},
            {**common, "ph": "X", "ts": 10 * pid, "dur": 5},
            {**common, "ph": "b", "ts": 10 * pid + 1, "id": 1},
            {**common, "ph": "e", "ts": 10 * pid + 2, "id": 1, "args": {}},
        ]
    (weft.tmp / "in.json").write_text(json.dumps(events))
    weft.run("convert", "in.json", "-o", "out.txt")
    found = rows(
        weft,
        "out.txt",
        "select s.name, category, key, value, p.name, t.name from slice s join arg on slice_id ="
        " s.id join process p using (pid) join track t on t.id = track_id order by ts",
    )
    assert found == [(text,) * 6 for text in texts for _ in range(2)]
    assert perfetto(weft.tmp / "out.txt", "select count(*) from slice where dur > 0") == [[["16"]]]


def test_every_arrow_reads_back_and_instants_are_told(weft):
    def at(phase, name, ts, pid=1, **more):
        return {"pid": pid, "tid": pid, "cat": "c", "ph": phase, "name": name, "ts": ts, **more}

    events = [
        at("X", "sender", 1, dur=9, args={"chain_id": "a", "span_id": "1"}),
        at("s", "rpc", 3, id=1, args={"n": 4}),
        at("X", "receiver", 2, pid=2, dur=9),
        at("f", "rpc", 5, pid=2, id=1, bp="e"),
        at("s", "bare", 20, id=2),
        at("f", "bare", 21, pid=2, id=2, bp="e"),
        at("b", "first|#", 30, id=7, bind_id=3, flow_out=True),
        at("b", "second", 31, id=8, bind_id=3, flow_in=True),
        at("e", "first|#", 32, id=7),
        at("e", "second", 33, id=8),
    ]
    (weft.tmp / "in.json").write_text(json.dumps(events))
    told = weft.run("convert", "in.json", "-o", "out.txt", "--max-size", "1M").stderr
    assert told.count("hold it all: instants written as spans of no length: 2 (") == 1
    arrows = (
        "select a.name, b.name from flow join slice a on a.id = slice_out"
        " join slice b on b.id = slice_in"
    )
    expected = [("sender", "receiver"), ("bare", "bare"), ("first|#", "second")]
    assert rows(weft, "out.txt", arrows) == expected
    assert rows(weft, "out.txt", SLICES) == rows(weft, "in.json", SLICES)
    assert perfetto(weft.tmp / "out.txt", "select count(*) from slice") == [[["6"]]]


def test_a_random_trace_keeps_all_its_arrows(weft):
    made = subprocess.check_output([PROGRAMS / "sample", "1", "20000", "20", "30"])
    (weft.tmp / "in").write_bytes(made)
    weft.run("convert", "in", "-o", "out.txt")
    arrows = (
        "select a.ts, a.dur, a.name, b.ts, b.dur, b.name from flow join slice a on a.id = slice_out"
        " join slice b on b.id = slice_in order by 1, 2, 3, 4, 5, 6"
    )
    before = rows(weft, "in", arrows)
    assert len(before) > 500 and rows(weft, "out.txt", arrows) == before


def test_the_writer_tells_of_nesting_units_and_metadata(weft):
    at = {"pid": 1, "tid": 1, "cat": "c", "name": "n", "id": 1}
    events = [{**at, "ph": phase, "ts": ts} for ts, phase in enumerate("bbee")]
    events.append({**at, "ph": "C", "ts": 5, "args": {"value": 1}, "weft": {"unit": "bytes"}})
    (weft.tmp / "in.json").write_text(json.dumps({"traceEvents": events, "job": "nightly"}))
    told = weft.run("convert", "in.json", "-o", "out.txt").stderr
    assert "side by side: 1; units of counters left out: 1; keys of metadata left out: 1" in told


def test_overlapping_async_spans_with_one_id_keep_their_durations(weft):
    path = save(
        weft,
        mark(1, 0, "G|1|left|job|1"),
        mark(1, 1, "G|1|right|job|1"),
        mark(1, 2, "H|1|left|1"),
        mark(1, 9, "H|1|right|1"),
    )
    weft.run("convert", path, "-o", "out.txt")
    assert rows(weft, "out.txt", "select dur from slice") == [(2000,), (8000,)]


def bare(name):
    """Perfetto leaves HiTrace's prefix, level and tags in a name."""
    return re.sub(r"^H:|\|M62$", "", name)


@pytest.mark.parametrize(
    "name",
    [
        "atrace_android.txt",
        "bytrace_kernel_mix.txt",
        "hitrace_old_form.zlib",
        "hitrace_servo_new.ftrace",
    ],
)
def test_a_sample_reads_as_in_perfetto(weft, name):
    original = sample(name)
    data = original.read_bytes()
    text = zlib.decompress(data) if name.endswith(".zlib") else data
    # Perfetto takes no zlib stream, and ignores a last line that has no line end.
    (weft.tmp / "plain.txt").write_bytes(text + b"\n")
    us = "(ts + 1) / 1000, (dur + 1) / 1000"  # it may lose 1 ns in a double
    spans, counters, runs, rejected = perfetto(
        weft.tmp / "plain.txt",
        # It makes slices of binder lines, which weft reports as left out.
        f"select {us}, name from slice where category is not 'binder' and dur >= 0",
        "select (ts + 1) / 1000, name, cast(value as int) from counter c"
        " join process_counter_track t on t.id = track_id",
        f"select {us}, tid, end_state from sched join thread using (utid) where tid and dur >= 0",
        "select value from stats where name = 'systrace_parse_failure'",
        strict=False,
    )
    weft.run("convert", original, "-o", "out.db")

    def ours(sql):
        return sorted([str(cell) for cell in row] for row in rows(weft, "out.db", sql))

    # It rejects the old form of async markers, which weft reads.
    old_async = len(re.findall(rb": [SF]\|\d+\|H:.* \d+\s*$", text, re.M))
    assert rejected == [[str(old_async)]]
    finished = "id not in (select slice_id from arg where key = 'finished')"
    comparable = "tid not null" if old_async else "true"
    assert ours(f"select {us}, name from slice where {finished} and {comparable}") == sorted(
        [ts, dur, bare(name)] for ts, dur, name in spans
    )
    assert ours("select count(*) from slice") == [[str(len(re.findall(rb": [BS]\|", text)))]]
    assert ours("select ts / 1000, name, value from counter where pid") == sorted(
        [ts, bare(name), value] for ts, name, value in counters
    )
    assert ours(
        f"select {us}, tid, end_state from sched_slice join thread using (itid)"
        " where end_state not null"
    ) == sorted(runs)

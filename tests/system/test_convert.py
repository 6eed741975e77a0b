"""`weft convert`: merging, clocks and the filters."""

import json
import random

import pytest
from harness import events, load_json

NOON_NS = 1_700_049_600 * 10**9  # 2023-11-15 12:00 UTC
MINUTE_US = 60 * 10**6


def write(weft, name, marks, base_ns=NOON_NS, **metadata):
    """A trace with a short span for each (name, time, category, pid)."""
    spans = [
        {"ph": "X", "name": mark, "cat": category, "pid": pid, "tid": pid, "ts": ts, "dur": 1}
        for mark, ts, category, pid in marks
    ]
    clock = {"baseTimeNanoseconds": base_ns} if base_ns else {}
    (weft.tmp / name).write_text(json.dumps({**clock, **metadata, "traceEvents": spans}))


def convert(weft, *arguments, **options):
    said = weft.run("convert", *arguments, "-o", "out.json", **options).stderr
    return load_json(weft.tmp / "out.json"), said


def since_noon_ns(trace):
    base = trace["baseTimeNanoseconds"] - NOON_NS
    return {e["name"]: base + e["ts"] * 1000 for e in events(trace, "X")}


@pytest.fixture
def hosts(weft):
    write(weft, "a.json", [("a", 5, "c", 7)], host="one")
    write(weft, "b.json", [("b", 1, "c", 7)], NOON_NS + 2001, host="two")
    return weft


def test_inputs_merge_on_one_wall_clock_with_their_pids_apart(hosts):
    hosts.run("convert", "b.json", "-o", "b.own.json.gz")
    trace, _ = convert(hosts, "a.json", "b.own.json.gz")
    assert since_noon_ns(trace) == {"b": 3001, "a": 5000}
    assert len({e["pid"] for e in events(trace, "X")}) == 2
    assert [p["real_pid"] for p in trace["weft"]["processes"]] == [7, 7]
    assert (trace["host"], trace["merged_metadata"][0]["metadata"]) == ("one", {"host": "two"})


def test_merged_perfetto_files_keep_the_metadata_of_each(hosts):
    for name in "ab":
        hosts.run("convert", f"{name}.json", "-o", f"{name}.pftrace")
    trace = convert(hosts, "a.pftrace", "b.pftrace")[0]
    assert trace["host"] == "one"
    assert trace["merged_metadata"] == [{"input": "b.pftrace", "metadata": {"host": "two"}}]


@pytest.mark.parametrize(
    "offset, expected",
    [("-2us", {"a": 5000, "b": 1001}), ("a.json=+1.5ms", {"a": 1_505_000, "b": 3001})],
)
def test_offset_corrects_one_input(hosts, offset, expected):
    assert since_noon_ns(convert(hosts, "a.json", "b.json", "--offset", offset)[0]) == expected


def test_pipes_work_both_ways(hosts):
    piped = (hosts.tmp / "a.json").read_text()
    done = hosts.run("convert", "-", "-o", "-", "--format", "json", input=piped)
    assert len(events(json.loads(done.stdout), "X", "a")) == 1


@pytest.fixture
def hour(weft):
    minutes = range(0, 60, 10)
    marks = [(str(m), m * MINUTE_US, "net" if m % 20 else "db", 1 + m // 30) for m in minutes]
    write(weft, "in.json", marks)
    weft.env["TZ"] = "EAST-2"
    return weft


@pytest.mark.parametrize(
    "options, kept",
    [
        (["--since", "14:15", "--until", "2:35pm"], "20 30"),
        (["--since", "2023-11-15T12:45:00Z"], "50"),
        (["--until", "@1700050000"], "0"),
        (["--from", "15m", "--to", "25m"], "20"),
        (["--last", "15m"], "40 50"),
        (["--pid", "2"], "30 40 50"),
        (["--categories", "DB"], "0 20 40"),
    ],
)
def test_filters_cut_a_file(hour, options, kept):
    trace, said = convert(hour, "in.json", *options)
    assert [e["name"] for e in events(trace, "X")] == kept.split()
    assert "no category" not in said


def test_a_mistyped_category_gets_a_suggestion(hour):
    _, said = convert(hour, "in.json", "--categories", "db,nte")
    assert "no category matches 'nte' (did you mean 'net'?)" in said


@pytest.mark.parametrize(
    "arguments, status, cause",
    [
        (["-o", "out.json"], 2, "name a file"),
        (["in.json"], 2, "-o"),
        (["gone.json", "-o", "out.json"], 1, "gone.json"),
        (["in.json", "-o", "out.json", "--offset", "x.json=1s"], 2, "x.json"),
        (["in.json", "-o", "out.json", "--since", "teatime"], 2, "14:03"),
        (["in.json", "-o", "out.json", "--since", "14:30", "--until", "14:10"], 2, "later than"),
        (["bare.json", "-o", "out.json", "--since", "14:30"], 2, "--from"),
    ],
)
def test_mistakes_name_their_cause_and_write_nothing(hour, arguments, status, cause):
    write(hour, "bare.json", [("a", 1, "c", 1)], base_ns=None)
    assert cause in hour.run("convert", *arguments, status=status).stderr
    assert not (hour.tmp / "out.json").exists()


def test_each_of_many_async_spans_takes_the_lowest_free_lane(weft):
    count, chance = 9000, random.Random(1)
    freed = chance.sample(range(count), count // 2)
    steps = [("b", i) for i in range(count)] + [("e", i) for i in freed]
    steps += [("b", count + i) for i in range(len(freed) + 1)]
    common = {"name": "a", "cat": "c", "pid": 1, "tid": 1}
    trace = [{"ph": ph, "id": i, "ts": ts, **common} for ts, (ph, i) in enumerate(steps)]
    (weft.tmp / "in.json").write_text(json.dumps(trace))
    sql = "select lane from slice join track on track.id = track_id order by ts"
    lanes = [int(lane) for lane in weft.run("query", "in.json", sql).stdout.split()[1:]]
    assert lanes == [*range(count), *sorted(freed), count]

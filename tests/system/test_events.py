"""Every kind of event, from the C API through the daemon into both formats and Perfetto."""

import time

import pytest
from harness import BUILD, events, load_json, perfetto

ARGUMENT = """select coalesce(a.string_value, a.int_value, a.real_value) from slice s
    join args a using (arg_set_id) where s.name = '{}' and a.key in ('args.{key}', 'debug.{key}')"""
ARROWS = """select a.name, b.name, count(*) from flow f join slice a on a.id = f.slice_out
    join slice b on b.id = f.slice_in group by 1, 2 order by 1, 2"""


def test_the_json_holds_what_the_program_said(weft):
    done = weft.run("record", "-o", "out.json", "--", "showcase")
    trace = load_json(weft.tmp / "out.json")
    span = {event["name"]: event for event in events(trace, "X")}

    assert "evaluated" not in done.stdout
    typed = span["typed"]["args"]
    assert typed.pop("pointer").startswith("0x")
    assert typed == {
        "int": -(2**63), "uint": str(2**64 - 1), "real": 1.5, "bool": True, "text": "text",
        "short": -2, "enum": 1, "bits": 5, "sized": "abc",
    }
    assert span["typed_arguments"]["cat"] == "app"
    assert span["text"]["args"] == {"code": 200}
    assert span["outer"]["args"] == {"before": 1, "after": "done"}
    assert span["second"]["ts"] - span["first"]["ts"] == 1
    assert str(span["second"]["dur"]) == "1.001"
    assert [events(trace, "i", name)[0]["s"] for name in ("retry", "reload", "deploy")] == [*"tpg"]
    assert not events(trace, "i", "hidden")
    assert [span[f"train ({n})"]["args"]["Op count"] for n in range(3)] == [1, 1, 2]
    assert (trace["distributedInfo"]["rank"], trace["job"]) == (3, 'nightly "run"')
    repairs = {name: count for name, count in trace["weft"]["repairs"].items() if count}
    assert repairs == {"stray_ends": 1, "crossed_spans": 1}
    times = [event["ts"] for event in trace["traceEvents"] if event["ph"] != "M"]
    assert times == sorted(times)

    _, chain, called, _ = done.stdout.strip().split("-")
    served = span["serve by traceparent"]
    assert served["pid"] != span["call"]["pid"]
    assert int(served["args"]["chain_id"], 16) == int(chain, 16)
    assert int(served["args"]["span_id"], 16) == int(called, 16)
    assert span["serve by bytes"]["args"]["chain_id"] == span["call"]["args"]["chain_id"]
    assert "args" not in span["no chain"]


@pytest.mark.parametrize("name", ["out.pftrace", "out.JSON.gz"])
def test_perfetto_shows_what_the_program_said(weft, name):
    weft.run("record", "-o", name, "--", "showcase")
    arrows, lanes, counters, kernels, steps, threads, smallest, after = perfetto(
        weft.tmp / name,
        ARROWS,
        "select count(*), count(distinct track_id), min(dur) > 0 from slice where name = 'request'",
        "select value from counter order by ts",
        """select s.name, s.dur / 2, coalesce(t.name, row.name), p.name from slice s
           left join thread_track k on s.track_id = k.id left join thread t using (utid)
           left join process_track row on s.track_id = row.id
           join process p on p.upid = coalesce(t.upid, row.upid)
           where s.category = 'kernel' order by ts""",
        "select name from slice where name glob 'ProfilerStep*' order by ts",
        """select distinct p.name, t.name from slice s join thread_track k on s.track_id = k.id
           join thread t using (utid) join process p using (upid)
           where s.category in ('rpc', 'net') order by 1, 2""",
        ARGUMENT.format("typed", key="int"),
        ARGUMENT.format("outer", key="after"),
    )
    assert arrows == [
        ["bare", "bare", "1"], ["call", "serve by bytes", "1"],
        ["call", "serve by traceparent", "1"], ["submit", "finish", "3"],
    ]
    assert lanes == [["3", "3", "1"]]
    assert counters == [["4096"], ["0.25"], ["-3"]]
    assert kernels == [
        [kernel, half, "stream 7", "GPU 0"]
        for kernel, half in (("first", "250"), ("fence", "0"), ("second", "500"))
    ]
    assert steps == [[f"ProfilerStep#{n}"] for n in range(3)]
    assert threads == [["server", "main"], ["showcase", "finisher"], ["showcase", "main"]]
    assert (smallest, after) == ([[str(-(2**63))]], [["done"]])


def test_a_dump_by_chain_is_one_request_in_every_process(weft):
    weft.daemon()
    weft.call(BUILD / "docs/examples/shop")
    chain = events(weft.dump(), "X", "GET /search")[0]["args"]["chain_id"]
    spans = events(weft.dump("--chain", chain), "X")
    assert {span["args"]["chain_id"] for span in spans} == {chain}
    assert len({span["pid"] for span in spans}) == 3
    assert [span["name"] for span in spans].count("GET /search") == 1


def test_the_demo_has_arrows_across_three_processes(weft):
    weft.run("record", "-o", "demo.pftrace", "--", BUILD / "docs/examples/shop")
    assert perfetto(weft.tmp / "demo.pftrace", ARROWS) == [
        [["call catalog", "look up", "8"], ["call storage", "read rows", "8"]]
    ]


def test_nesting_past_the_limit_is_counted_and_closes_nothing_wrongly(weft):
    weft.daemon()
    weft.puppet(*(f"begin {n}" for n in range(260)), *["end"] * 259, "instant last", "end")
    trace = weft.dump()
    spans = events(trace, "X")
    assert [span["name"] for span in spans] == [str(n) for n in range(250)]
    last = events(trace, "i", "last")[0]["ts"]
    assert [span["ts"] + span["dur"] > last for span in spans[:2]] == [True, False]
    assert trace["weft"]["repairs"]["too_deep"] == 10
    assert trace["weft"]["events"]["lost"] == 20


def test_a_long_name_is_cut_between_characters(weft):
    weft.run("record", "-o", "out.json", "--", "puppet", "instant x" + "é" * 3000)
    name = events(load_json(weft.tmp / "out.json"), "i")[0]["name"]
    assert name == "x" + "é" * 511 + "…"


@pytest.mark.parametrize("clock", ["auto", "clock_gettime"])
def test_times_agree_with_the_system_clock(weft, clock):
    weft.daemon("--clock", clock)
    puppet = weft.puppet("instant warm")
    marks = []
    for _ in range(20):
        before = time.time_ns()
        puppet.do("instant now")
        marks.append((before, time.time_ns()))
    trace = weft.dump()
    for (before, after), event in zip(marks, events(trace, "i", "now"), strict=True):
        assert before - 2000 < trace["baseTimeNanoseconds"] + event["ts"] * 1000 < after + 2000
    assert clock == "auto" or weft.status()["clock"] == trace["clock"] == clock


def test_eviction_costs_no_arrow_between_events_that_are_kept(weft):
    weft.daemon("--buffer", "1M")
    puppet = weft.puppet("begin outer")
    weft.dump()  # A second reading of the clocks, as there is after the daemon's first second.
    for n in range(100):
        puppet.do(f"flow_out {n}", f"flow_in {n}", "spans 2000", "sleep 1")
    trace = weft.dump()
    assert trace["weft"]["events"]["overwritten"] > 0
    assert len(events(trace, "s")) >= len(events(trace, "X", "query")) // 2000 - 1 > 30


def test_a_reply_with_the_id_of_its_request_is_never_timed_before_it_was_sent(weft):
    passes = weft.run("record", "-o", "out.pftrace", "--", "rally", 1).stdout.strip()
    across = """select count(*), sum(a.tid != b.tid) from flow
        join slice a on a.id = slice_out join slice b on b.id = slice_in"""

    assert int(passes) > 0
    assert weft.run("query", "out.pftrace", across).stdout.split()[-2:] == [passes, passes]


def test_forked_children_do_not_repeat_each_others_chain_ids(weft):
    weft.run("record", "-o", "out.json", "--", "puppet", *["request", "fork"] * 3, "request")
    spans = events(load_json(weft.tmp / "out.json"), "X", "request")

    assert len({span["args"]["chain_id"] for span in spans}) == len(spans) == 1 + 2 + 4 + 8

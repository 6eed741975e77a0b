"""`weft explain`; tests/programs/waits.c has the shapes of waiting that it must see through."""

import json

import pytest
from harness import BUILD, needs_root

SHAPES = {  # and the process of each one's culprit
    "call": "first",
    "call replies": "first",
    "steps": "first",
    "steps replies": "first",
    "bare": "first",
    "bare replies": "first",
    "served_in_steps": "first",
    "served_in_steps replies": "first",
    "two_hops": "second",
    "two_hops replies": "second",
    "fan_out": "first",
    "fan_out replies": "first",
    "chain": "first",
    "queue": "waits",
    "queue replies": "waits",
    "async": "waits",
    "pipeline": "waits",
    "await": "first",
    "await replies": "first",
    "async_inside": "waits",
    "event_loop": "waits",
    "hot_loop": "waits",
    "no_wait": "waits",
}


def explain(weft, *arguments, span="request"):
    answer = json.loads(weft.run("explain", *arguments, "--span", span, "--json").stdout)
    for instance, path in (("span", "path"), ("median", "median_path")):
        times = [part["ns"] for part in answer[path]]
        assert times == sorted(times, reverse=True)
        assert sum(times) == answer[instance]["dur_ns"]
        assert sum(answer[instance]["states_ns"].values()) == answer[instance]["dur_ns"]
    return answer


def parts(answer):
    return [(part["name"], part["ns"] // 1000) for part in answer["path"]]


def span(name, tid, start, end, **more):
    return {"ph": "X", "name": name, "pid": 1, "tid": tid, "ts": start, "dur": end - start, **more}


def arrow(number, from_tid, sent, to_tid, read):
    common = {"name": "rpc", "cat": "rpc", "id": number, "pid": 1}
    return [
        {"ph": "s", "tid": from_tid, "ts": sent, **common},
        {"ph": "f", "bp": "e", "tid": to_tid, "ts": read, **common},
    ]


def write(weft, *events):
    (weft.tmp / "t.json").write_text(json.dumps(events))
    return "t.json"


@pytest.mark.parametrize("shape", SHAPES)
def test_the_culprit_comes_first(weft, shape):
    weft.run("record", "-o", "t.pftrace", "--", "waits", *shape.split())
    answer = explain(weft, "t.pftrace")
    first = answer["path"][0]
    assert (first["name"], first["process"]) == ("culprit", SHAPES[shape])
    assert (answer["count"], answer["scheduler_data"]) == (5, False)
    assert first["median_ns"] < first["ns"]


@needs_root
@pytest.mark.parametrize("shape", ["fan_out", "fan_out replies", "queue", "pipeline", "no_wait"])
def test_wake_ups_lead_to_the_same_culprit(weft, shape):
    weft.kernel = None
    weft.run("record", "-o", "t.pftrace", "--", "waits", *shape.split())
    answer = explain(weft, "t.pftrace")
    assert (answer["path"][0]["name"], answer["wakeup_data"]) == ("culprit", True)


def test_the_buffer_and_each_format_know_who_ended_an_async_span(weft):
    weft.daemon("--kernel", "none")
    weft.call("waits", "async")
    live = explain(weft)
    assert (live["path"][0]["name"], live["path"][0]["thread"]) == ("culprit", "worker")
    for name in ("t.pftrace", "t.json", "t.txt"):
        weft.run("dump", "-o", name)
        first = explain(weft, name)["path"][0]
        assert (first["name"], first["tid"]) == ("culprit", live["path"][0]["tid"]), name


def test_the_example_service_is_followed_through_its_three_processes(weft):
    weft.run("record", "-o", "t.pftrace", "--", BUILD / "docs/examples/shop", 2)
    path = explain(weft, "t.pftrace", span="GET /search")["path"]
    (scan,) = [part for part in path if (part["name"], part["state"]) == ("scan", "working")]
    assert [hop["process"] for hop in (*scan["via"], scan)] == ["gateway", "catalog", "storage"]


def test_each_microsecond_of_a_call_has_its_place(weft):
    trace = write(
        weft,
        span("request", 1, 0, 10_000),
        span("call", 1, 1000, 9500),
        span("other job", 2, 500, 3000),
        span("serve", 2, 3200, 9400),
        span("query", 2, 4000, 8000),
        *arrow(1, 1, 1100, 2, 3300),
        *arrow(2, 2, 9000, 1, 9450),
    )
    path = explain(weft, trace)["path"]
    assert [(part["name"], part["state"], part["ns"] // 1000) for part in path] == [
        ("query", "working", 4000),
        ("other job", "ahead", 1900),
        ("serve", "working", 1800),
        ("request", "working", 1500),
        ("call", "working", 600),
        ("serve", "queued", 200),
    ]


def test_a_long_chain_of_waits_is_followed_to_its_end_and_the_gap_in_its_route_is_shown(weft):
    trace = [span("request", 1, 0, 100_000)]
    for hop in range(2, 201):
        start, end = 10 * hop, 100_000 - 10 * hop
        trace.append(span("culprit" if hop == 200 else "relay", hop, start, end))
        trace += arrow(2 * hop, hop - 1, start - 5, hop, start + 1)
        trace += arrow(2 * hop + 1, hop, end - 1, hop - 1, end + 5)
    first = explain(weft, write(weft, *trace))["path"][0]
    assert (first["name"], len(first["via"]) + first["via_omitted"]) == ("culprit", 199)
    text = weft.run("explain", "t.json", "--span", "request").stdout
    assert "192 more" in text and "median" not in text


def test_a_server_that_idles_after_its_work_is_not_blamed(weft):
    trace = write(
        weft,
        span("request", 1, 0, 100_000),
        span("call", 1, 10, 1000),
        span("call", 1, 99_000, 99_900),
        span("serve", 2, 100, 900),
        span("idle", 2, 910, 99_050),
        span("serve", 2, 99_100, 99_800),
        *arrow(1, 1, 20, 2, 110),
        *arrow(2, 1, 99_010, 2, 99_110),
    )
    assert parts(explain(weft, trace))[0] == ("request", 98_110)


@pytest.mark.parametrize(
    "around",
    [
        [span("main loop", 2, 0, 900_000)],
        [span("serve", 2, 1050, 900_000), span("clean up", 2, 50_100, 899_000)],
    ],
)
def test_work_is_found_inside_a_span_that_goes_on_long_after_it(weft, around):
    work = span("request", 1, 1000, 50_050), span("work", 2, 1200, 50_000)
    trace = write(weft, *around, *work, *arrow(1, 1, 1010, 2, 1100))
    assert parts(explain(weft, trace))[0] == ("work", 48_800)


def test_rank_and_filters_choose_the_span_and_the_median_stands_beside_it(weft):
    lengths = [30, 10, 50, 20, 40]
    spans = [span("request", 1, 100 * i, 100 * i + n, pid=1 + i % 2) for i, n in enumerate(lengths)]
    trace = write(weft, *spans)
    answer = explain(weft, trace)
    assert (answer["span"]["dur_ns"], answer["path"][0]["median_ns"]) == (50_000, 30_000)
    assert parts(explain(weft, trace, "--nth", 2)) == [("request", 40)]
    assert parts(explain(weft, trace, "--pid", 2)) == [("request", 20)]
    assert parts(explain(weft, trace, "--from", "290us")) == [("request", 40)]
    text = weft.run("explain", trace, "--span", "request").stdout
    assert "the slowest of 5" in text and "spans and flows alone" in text


def test_a_span_that_is_still_open_is_explained_so_far(weft):
    weft.daemon("--kernel", "none")
    stuck = weft.puppet("begin request", "begin stuck", "sleep 20")
    weft.puppet("instant later")
    for choice in ([], ["--pid", stuck.pid], ["--last", "5ms"]):
        answer = explain(weft, *choice)
        assert not answer["span"]["finished"]
        assert "stuck" in dict(parts(answer))


@pytest.mark.parametrize("later, culprit", [(["lock"], "lock"), ([], "fetch")])
def test_a_hang_is_charged_to_what_the_thread_began_last(weft, later, culprit):
    common = {"cat": "app", "pid": 1, "tid": 1}
    (weft.tmp / "hang.json").write_text(json.dumps([
        {"ph": "B", "name": "request", "ts": 0, **common},
        {"ph": "b", "name": "fetch", "id": 1, "ts": 1, **common},
        *({"ph": "B", "name": name, "ts": 2, **common} for name in later),
        {"ph": "i", "name": "much later", "ts": 9000, "pid": 2, "tid": 2},
    ]))
    assert explain(weft, "hang.json")["path"][0]["name"] == culprit


def test_an_async_span_may_hang_on_a_thread_that_is_in_no_span(weft):
    begin = {"ph": "b", "name": "request", "cat": "app", "id": 1, "ts": 0, "pid": 1, "tid": 1}
    later = {"ph": "i", "name": "much later", "ts": 9000, "pid": 2, "tid": 2}
    assert parts(explain(weft, write(weft, begin, later))) == [("request", 9000)]


def test_a_span_is_preferred_to_a_process_of_its_name(weft):
    life = {"name": "request", "cat": "process", "id": 1, "pid": 1, "weft": {"lane": "process"}}
    lives = [{"ph": "b", "ts": 0, **life}, {"ph": "e", "ts": 900, **life}]
    assert parts(explain(weft, write(weft, *lives))) == [("request", 900)]
    assert parts(explain(weft, write(weft, *lives, span("request", 1, 5, 9)))) == [("request", 4)]


@pytest.mark.parametrize(
    "words, status, message",
    [
        ([], 2, "--span"),
        (["--span", "reqest"], 1, "did you mean 'request'"),
        (["--span", "request", "--nth", "2"], 1, "smaller --nth"),
        (["--span", "request", "--nth", "0"], 2, "--nth"),
    ],
)
def test_a_wrong_choice_is_explained(weft, words, status, message):
    trace = write(weft, span("request", 1, 0, 10))
    assert message in weft.run("explain", trace, *words, status=status).stderr


def test_a_part_shows_the_arguments_of_the_span_that_gave_it_the_most_time(weft):
    def read(start, end, path):
        return span("read", 1, start, end, args={"path": path, "pad": "x" * 200})

    path = write(
        weft,
        span("request", 1, 0, 50_000),
        # The longest has the least time of its own, and the largest has no long stretch.
        read(0, 9000, "longest"),
        span("parse", 1, 1, 8999, args={"text": "\x1b" + "y" * 5000}),
        read(9000, 9900, "37.png"),
        *(span("tick", 1, at, at + 1) for at in range(9100, 9900, 100)),
        read(9900, 10_300, "unbroken"),
        *(read(at, at + 2, at) for at in range(11_000, 20_000, 3)),
    )
    by_name = {part["name"]: part for part in explain(weft, path)["path"]}
    assert (by_name["read"]["args"]["path"], by_name["read"]["largest_ns"]) == ("37.png", 892_000)
    assert len(by_name["parse"]["args"]["text"]) == 1024 and by_name["tick"]["args"] == {}
    text = weft.run("explain", path, "--span", "request").stdout
    assert "read in pid 1: path=37.png, pad=x" in text and "\x1b" not in text


def test_a_culprit_that_outlasts_the_span_has_its_arguments_too(weft):
    path = write(
        weft,
        span("request", 1, 0, 1000),
        span("serve", 2, 400, 900_000, args={"job": 7}),
        *arrow(1, 1, 10, 2, 401),
        *arrow(2, 2, 990, 1, 995),
    )
    served = [part for part in explain(weft, path)["path"] if part["name"] == "serve"]
    assert {part["state"]: part["args"] for part in served} == {
        "working": {"job": 7},
        "queued": {"job": 7},
    }

"""`weft report` in its three forms, and `weft diff`."""

import json
import random
import re
import shutil
from collections import defaultdict
from html import unescape

import pytest
from harness import BUILD, SAMPLES, events

HOSTILE = [
    "</script><script>document.title='owned'</script>",
    "<img src=x onerror=\"document.title='owned'\">",
    "<!--<script>",
    "@DATA@ \\ \" ' & ${x} %s%n",
    "__proto__",
    "\x1b[2J\x07 \u2028 日本語",
]


def span(name, start, length, tid=1, **more):
    return {"ph": "X", "name": name, "pid": 1, "tid": tid, "ts": start, "dur": length, **more}


def series(name, lengths, tid=1):
    return [span(name, i * 10**5, length, tid) for i, length in enumerate(lengths)]


def write(weft, trace, name="t.json"):
    (weft.tmp / name).write_text(json.dumps(trace))
    return name


def report(weft, *arguments):
    return json.loads(weft.run("report", *arguments, "--json").stdout)


def by_name(rows):
    return {row["name"]: row for row in rows}


def at_percent(ordered, percent):
    return ordered[-(-len(ordered) * percent // 100) - 1]


def figures(spans):
    """From (name, duration, time in children) of each span."""
    lengths, inner = defaultdict(list), defaultdict(int)
    for name, length, children in spans:
        name = re.sub(r"^ProfilerStep#.*", "ProfilerStep*", name)
        lengths[name].append(length)
        inner[name] += children
    return {
        name: (len(ns), sum(ns), sum(ns) - inner[name], *(at_percent(ns, p) for p in (50, 99, 100)))
        for name, ns in ((name, sorted(ns)) for name, ns in lengths.items())
    }


def reported(answer):
    keys = ("count", "total_ns", "self_ns", "p50_ns", "p99_ns", "max_ns")
    return {row["name"]: tuple(row[key] for key in keys) for row in answer["spans"]}


def nest(trace):
    """The X events of a loaded dump, for figures()."""
    spans, stacks = [], defaultdict(list)
    for event in events(trace, "X"):
        stack, length = stacks[event["tid"]], int(event["dur"] * 1000)
        while stack and stack[-1][0] <= event["ts"]:
            stack.pop()
        if stack:
            stack[-1][1][2] += length
        spans.append([event["name"], length, 0])
        stack.append((event["ts"] + event["dur"], spans[-1]))
    return spans


def test_the_buffers_figures_are_those_of_its_dump(weft):
    weft.daemon("--kernel", "none")
    weft.call(BUILD / "docs/examples/shop", 12)
    weft.puppet("begin outer", "spans 1000", "begin outer", "end", "end", "begin cut").exit()
    weft.run("stop")
    assert reported(report(weft)) == figures(nest(weft.dump()))


@pytest.mark.parametrize(
    "sample",
    ["atrace_android.txt", "catapult_nestable_async.json", "chrome_unclosed_slices.json",
     "clang19_time_trace.json", "hitrace_servo_new.ftrace", "kineto_ns_rocm.json.gz"],
)
def test_a_real_traces_figures_are_those_of_sql(weft, sample):
    if not SAMPLES.exists():
        pytest.skip("the sample traces are not here")
    sql = """select json_array(name, dur, coalesce(children, 0)) from slice left join
        (select parent_id as id, sum(dur) as children from slice group by 1) using (id)
        where dur > 0"""
    rows = weft.run("query", SAMPLES / sample, sql, "--json").stdout
    spans = [json.loads(*row.values()) for row in json.loads(rows)]
    answer = report(weft, SAMPLES / sample)
    answer["spans"] += answer["kernel_spans"]
    # SQL cannot tell a span of no length from an instant, so those come from the report.
    for row in answer["spans"]:
        if row["min_ns"] == 0:
            spans += [(row["name"], 0, 0)] * row["histogram"][0]["count"]
    assert spans and reported(answer) == figures(spans)


def test_recursive_async_unfinished_and_kernel_spans_are_told_apart(weft):
    job = {"name": "job", "cat": "app", "id": 1, "pid": 1, "tid": 1}
    life = {**job, "name": "walk", "cat": "process", "weft": {"lane": "process"}}
    trace = write(
        weft,
        [
            span("walk", 0, 100), span("visit", 10, 50), span("walk", 20, 30),
            span("walk", 20, 10, tid=2),
            {"ph": "b", "ts": 5, **job}, {"ph": "e", "ts": 95, **job},
            {"ph": "b", "ts": 0, **life}, {"ph": "e", "ts": 100, **life},
            {"ph": "B", "name": "stuck", "pid": 1, "tid": 3, "ts": 40},
            {"ph": "E", "pid": 1, "tid": 4, "ts": 50},
        ],
    )
    answer = report(weft, trace)
    keys = ("count", "total_ns", "self_ns", "recursive_ns", "async", "unfinished")
    assert {row["name"]: [row[key] for key in keys] for row in answer["spans"]} == {
        "walk": [3, 140_000, 90_000, 30_000, 0, 0],
        "visit": [1, 50_000, 20_000, 0, 0, 0],
        "job": [1, 90_000, 90_000, 0, 1, 0],
        "stuck": [1, 60_000, 60_000, 0, 0, 1],
    }
    assert [(row["name"], row["count"]) for row in answer["kernel_spans"]] == [("walk", 1)]
    text = weft.run("report", trace).stdout
    for remark in ("walk (recursive: 110 us", "job (async)", "stuck (1 unfinished)", "is missing"):
        assert remark in text
    assert "began before" in weft.run("report", trace, "--from", "70us").stdout


def test_a_wrapped_buffer_is_reported_as_such(weft):
    weft.daemon("--buffer", "1M", "--kernel", "none")
    weft.puppet("begin main", "spans 300000", "end").exit()
    answer = report(weft)
    assert answer["events"]["overwritten"] and answer["caveats"]
    spans = by_name(answer["spans"])
    assert spans["main"]["self_ns"] + spans["query"]["total_ns"] == spans["main"]["total_ns"]


def test_what_a_window_hides_is_nobodys_self_time(weft):
    trace = [span("main", 0, 1000), span("early", 0, 800), span("late", 850, 100)]
    answer = report(weft, write(weft, trace), "--from", "900us")
    figures = [(row["name"], row["total_ns"], row["self_ns"]) for row in answer["spans"]]
    assert figures == [("main", 1_000_000, 50_000), ("late", 100_000, 50_000)]
    assert (answer["totals"]["from_ns"], answer["totals"]["duration_ns"]) == (900_000, 100_000)


def test_a_slow_span_is_given_as_the_filters_take_it(weft):
    ids = {"chain_id": "abc", "span_id": "1", "parent_span_id": "0"}
    trace = write(weft, [span("first", 0, 1), span("ProfilerStep#7", 500, 9, args=ids)])
    (row,) = report(weft, trace, "--from", "400us", "--chain", "abc")["slowest"]
    assert (row["name"], row["at_ns"], row["where"]) == ("ProfilerStep#7", 500_000, "pid 1")
    assert row["args"]["chain_id"] == "abc"


def test_the_slowest_have_their_arguments_and_counters_their_range(weft):
    counter = {"ph": "C", "name": "heap", "pid": 1}
    trace = [span("a", 10 * i, i, args={"n": i}) for i in range(1, 9)]
    trace += [{**counter, "ts": i, "args": {"value": n}} for i, n in enumerate([4, -2, 10, 8])]
    answer = report(weft, write(weft, trace))
    assert [row["args"] for row in answer["slowest"]] == [{"n": 8}, {"n": 7}, {"n": 6}]
    heap = by_name(answer["counters"])["heap"]
    assert [heap[key] for key in ("count", "min", "mean", "max", "last")] == [4, -2, 5, 10, 8]


def test_names_cannot_steer_a_terminal(weft):
    trace = write(weft, [span(name, i, 1, args={name: name}) for i, name in enumerate(HOSTILE)])
    assert set(by_name(report(weft, trace)["spans"])) == set(HOSTILE)
    for words in (["report"], ["diff", trace, "--all"], ["explain", "--span", HOSTILE[-1]]):
        text = weft.run(*words, trace).stdout
        assert "[2J" in text and not re.search("[\x1b\x07]", text)


def browse(weft, page, script):
    """What a script returns in the page, once that is drawn."""
    if not shutil.which("chromium"):
        pytest.skip("needs Chromium")
    with (weft.tmp / page).open("a") as out:
        out.write(
            "<script>const all = (query) => [...document.querySelectorAll(query)];"
            f"const result = JSON.stringify((() => {{ {script} }})());"
            "document.body.replaceChildren(document.createElement('output'));"
            "document.body.firstChild.textContent = result;</script>"
        )
    done = weft.call(
        "chromium", "--headless", "--no-sandbox", "--disable-gpu", "--no-proxy-server",
        "--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND",
        f"--user-data-dir={weft.tmp / 'browser'}", "--dump-dom", (weft.tmp / page).as_uri(),
    )
    return json.loads(unescape(re.search("<output>(.*)</output>", done.stdout, re.S)[1]))


def test_the_page_draws_zooms_and_keeps_names_as_text(weft):
    trace = [span("root", 0, 1000), span("half", 0, 500), *series("tick", [1, 2, 40], tid=2)]
    trace += [span(name, 500 + 50 * i, 50, args={name: name}) for i, name in enumerate(HOSTILE)]
    weft.run("report", write(weft, trace, "<b>.json"), "-o", "page.html")
    seen = browse(
        weft,
        "page.html",
        """const bar = (name) => all('#flame .flame div').find((e) => e.textContent === name);
        const width = (name) => parseFloat(bar(name).style.width);
        const share = () => width('half') / width('root');
        const seen = {title: document.title, share: share(), markup: all('img, b').length,
            names: all('#spans td.text').map((e) => e.textContent),
            bars: all('#flame .flame div').map((e) => e.textContent),
            fetched: performance.getEntriesByType('resource').length};
        all('#spans tbody tr').find((e) => e.textContent.startsWith('tick')).click();
        bar('half').click();
        all('#spans th')[1].click();
        all('#spans th')[1].click();
        seen.last = all('#spans td.text').at(-1).textContent;
        return {...seen, zoomed: share(),
            plots: all('#latency rect title, #latency h2').map((e) => e.textContent),
            points: all('#latency circle').length};""",
    )
    assert (seen["title"], seen["markup"], seen["fetched"]) == ("weft report: <b>.json", 0, 0)
    assert set(seen["names"]) == {"root", "half", "tick", *HOSTILE} <= set(seen["bars"])
    assert (round(seen["share"], 3), seen["zoomed"], seen["points"]) == (0.5, 1, 6)
    assert seen["last"] == "tick"
    assert seen["plots"] == ["Latency of tick", "1 from 512 ns", "1 from 1.02 µs", "1 from 32.8 µs"]


def test_the_page_has_a_flame_graph_of_sampled_stacks(weft):
    with (weft.tmp / "t.pftrace").open("wb") as out:
        weft.call("sample", 1, 3000, 3, 8, capture_output=False, stdout=out)
    samples = report(weft, "t.pftrace")["totals"]["samples"]
    (weft.tmp / "page.html").write_text(weft.run("report", "t.pftrace", "--html").stdout)
    bars = browse(weft, "page.html", "return all('#stacks .flame div').map((e) => e.title);")
    assert samples and bars[0] == f"all: {samples:,} samples, 100.0%" and len(bars) > 3


def test_the_page_never_replaces_its_input(weft):
    trace = write(weft, [span("a", 0, 1)])
    assert "also an input" in weft.run("report", trace, "--html", "-o", trace, status=2).stderr
    assert report(weft, trace)["totals"]["spans"] == 1


def noisy(seed, scale=1, count=400):
    chance = random.Random(seed)
    return [round(scale * chance.lognormvariate(4, 0.5), 3) for _ in range(count)]


def diff(weft, before, after, *options, status):
    files = write(weft, before, "a.json"), write(weft, after, "b.json")
    weft.run("diff", *files, *options, status=status)
    answer = json.loads(weft.run("diff", *files, *options, "--json", status=status).stdout)
    return [(row["name"], row["verdict"], row["percentile"]) for row in answer["spans"]]


def test_diff_fails_on_a_slower_median_or_tail_and_lists_those_first(weft):
    names = ["same", "faster", "slower", "tail", "old"]
    before = [e for i, name in enumerate(names) for e in series(name, noisy(i), i)]
    after = [
        *series("same", noisy(10), 0),
        *series("faster", noisy(11, 0.5), 1),
        *series("slower", noisy(12, 1.5), 2),
        *series("tail", noisy(13, count=385) + [700] * 15, 3),
        *series("new", noisy(14), 4),
    ]
    assert diff(weft, before, after, status=1) == [
        ("slower", "slower", 50), ("tail", "slower", 99), ("faster", "faster", 50),
        ("new", "added", 50), ("old", "removed", 50), ("same", "same", 50),
    ]


def test_diff_passes_chance_and_what_is_below_the_threshold(weft):
    before, after = (
        [e for i in range(30) for e in series(f"s{i}", noisy(seed + i, count=40), i)]
        for seed in (0, 100)
    )
    assert {verdict for _, verdict, _ in diff(weft, before, after, status=0)} == {"same"}
    steady = series("a", [100] * 20), series("a", [115] * 20)
    diff(weft, *steady, status=1)
    diff(weft, *steady, "--threshold", "20%", status=0)
    diff(weft, *steady, "--min-change", "20us", status=0)


def test_diff_does_not_pass_traces_with_nothing_in_common(weft):
    diff(weft, series("a", [1]), series("b", [1]), status=1)
    assert "two traces" in weft.run("diff", "a.json", status=2).stderr

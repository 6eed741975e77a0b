"""`weft ps` and `weft top`."""

import json
import shutil
import signal
import subprocess

import pytest
from harness import Puppet, wait_until
from rogue import Control

HOSTILE = "\x1b]0;x\x07\x1b[2Jname"


def ps(weft, *options):
    return {p["pid"]: p for p in json.loads(weft.run("ps", "--json", *options).stdout)["processes"]}


def top(weft, *options):
    return json.loads(weft.run("top", "--json", *options).stdout)


def by_name(frame):
    return {span["name"]: span for span in frame["spans"]}


def test_ps_shows_what_a_stopped_process_is_inside_after_a_wrap(weft):
    weft.daemon("--buffer", "256K")
    weft.puppet("begin left open").exit()
    puppet = weft.puppet("churn 3", "begin outer", "sleep 50", "begin " + HOSTILE, "spans 100000")
    puppet.process.send_signal(signal.SIGSTOP)
    wait_until(lambda: ps(weft)[puppet.pid]["state"] == "stopped")
    (process,) = ps(weft).values()
    (thread,) = process["threads"]
    outer, inner = thread["spans"]
    assert (thread["tid"], outer["name"], inner["name"]) == (puppet.pid, "outer", HOSTILE)
    assert (inner["category"], inner["args"]) == ("app", {"depth": 1})
    assert outer["age_ns"] - inner["age_ns"] >= 50e6
    text = weft.run("ps").stdout
    assert "outer [app]  depth=0" in text and "\x1b" not in text


def test_ps_shows_a_threads_present_name_unless_it_has_chosen_one(weft):
    weft.daemon()
    plain = weft.puppet("churn 2", "begin a", "kernel_name a) Z (b")
    named = weft.puppet("thread_name chosen", "begin a", "kernel_name other")
    listing = ps(weft)
    names = [[thread["name"] for thread in listing[p.pid]["threads"]] for p in (plain, named)]
    assert names == [["a) Z (b"], ["chosen"]]


def test_ps_lists_only_async_spans_that_are_known_to_be_open(weft):
    weft.daemon()
    other = weft.puppet("begin unwanted")
    program = Puppet(weft.spawn("incidents")).do("&open 1", "open 2", "&close 2")
    listing = ps(weft, "--pid", program.pid)
    assert other.pid not in listing
    (span,) = listing[program.pid]["async"]
    assert (span["name"], span["id"], span["args"]) == ("fetch", "1", {"url": "/a"})
    program.do("close 1", "spans 100000", "open 3")
    program.do("open 4")
    assert [span["id"] for span in ps(weft)[program.pid]["async"]] == ["3", "4"]


@pytest.mark.parametrize("options", [[], ["--all"]])
def test_ps_shows_a_stuck_async_span_however_old_and_none_that_ended(weft, options):
    weft.daemon("--buffer", "1M")
    program = Puppet(weft.spawn("incidents")).do("&open 1", "open 2", "open 3", "&close 2")
    weft.status()
    program.do("&spans 200000")
    process = ps(weft, *options)[program.pid]
    assert [span["id"] for span in process["async"]] == ["1", "3"]
    assert "async_complete_ns" not in process


def test_ps_says_when_async_spans_may_have_been_forgotten_and_finds_them_with_all(weft):
    daemon = weft.daemon()
    plain = weft.puppet("spans 100000")
    program = Puppet(weft.spawn("incidents")).do("open 1", "spans 100000")
    daemon.terminate()
    daemon.wait()
    weft.daemon()
    listing = ps(weft)
    assert "async_complete_ns" not in listing[plain.pid] and not listing[program.pid]["async"]
    assert weft.run("ps").stdout.count("(--all looks further back)") == 1
    assert [span["id"] for span in ps(weft, "--all")[program.pid]["async"]] == ["1"]


def test_the_live_views_of_an_idle_process_have_its_open_spans_and_no_old_events(weft):
    weft.daemon()
    idle = weft.puppet("begin outer", "spans 20000", "begin gone", "end", "begin inner", "spans 9")
    looping = weft.puppet("step 7")
    weft.status()
    listing = ps(weft)
    (thread,) = listing[idle.pid]["threads"]
    spans = [(span["name"], span["args"]) for span in thread["spans"]]
    assert spans == [("outer", {"depth": 0}), ("inner", {"depth": 1})]
    assert any(row["spans"] for row in listing[looping.pid]["threads"])
    sample = Control(weft).ask("snapshot", newest=1, living=True)["file"]
    assert len(sample.read()) < 8192
    idle.do("sleep 150")
    spans = by_name(top(weft, "--interval", "100ms", "--pid", idle.pid))
    assert {name: span["open"] for name, span in spans.items()} == {"outer": 1, "inner": 1}


def test_top_counts_exactly_when_nothing_floods(weft):
    weft.daemon()
    puppet = weft.puppet("spans 5000", "begin outer", "begin inner", "sleep 50", "end", "end")
    puppet.do("begin " + HOSTILE)
    frame = top(weft, "--interval", "1m", "--sort", "rate")
    spans = by_name(frame)
    assert not frame["sampled"] and frame["spans"][0]["name"] == "query"
    assert spans["query"]["count"] == 5000
    assert (spans[HOSTILE]["count"], spans[HOSTILE]["open"]) == (0, 1)
    assert spans["query"]["per_second"] == pytest.approx(5000e9 / frame["interval_ns"], abs=0.01)
    assert spans["outer"]["self_ns"] == spans["outer"]["max_ns"] - spans["inner"]["p50_ns"]
    assert [(p["pid"], p["events"]["lost"]) for p in frame["processes"]] == [(puppet.pid, 0)]
    text = weft.run("top", "--interval", "1m").stdout
    assert "inner" in text and "\x1b" not in text


def test_top_scales_a_flood_to_what_was_emitted(weft):
    weft.daemon("--buffer", "4M")
    flooder, quiet = weft.puppet(), weft.puppet()
    viewer = weft.spawn("weft", "top", "--json", "--interval", "200ms", "--count", 0)
    viewer.stdout.readline()
    flooder.do("spans 3000000")
    quiet.do("begin rare", "end")
    total, sampled, spans = 0, False, {}
    while "rare" not in spans:
        spans = by_name(json.loads(viewer.stdout.readline()))
        total += spans.get("query", {}).get("count", 0)
        sampled |= spans.get("query", {}).get("sampled", False)
    assert sampled and total == pytest.approx(3_000_000, rel=0.02)
    assert (spans["rare"]["count"], spans["rare"]["sampled"]) == (1, False)


@pytest.fixture
def tmux(weft):
    if not shutil.which("tmux"):
        pytest.skip("tmux is not installed")
    command = ["tmux", "-f", "/dev/null", "-S", str(weft.base / "tmux")]
    yield lambda *words: weft.call(*command, *words).stdout
    subprocess.run([*command, "kill-server"], capture_output=True)


def test_top_sorts_resizes_and_gives_the_terminal_back(weft, tmux):
    weft.daemon()
    weft.puppet("spans 100", "begin zebra", "sleep 20", "end", "begin " + HOSTILE + "x" * 99, "end")
    tmux("new-session", "-d", "-x", 90, "-y", 20, "sh")

    def screen():
        return tmux("capture-pane", "-p").splitlines()

    def first_span():
        lines = screen()
        return next((b.split()[-1] for a, b in zip(lines, lines[1:]) if "P99" in a and b), None)

    tmux("send-keys", "stty -g >before; weft top -i 1m", "Enter")
    wait_until(lambda: first_span() == "zebra")
    assert "q quits" in screen()[19]
    tmux("send-keys", "r")
    wait_until(lambda: first_span() == "query")
    tmux("resize-window", "-x", 70, "-y", 8)
    wait_until(lambda: "q quits" in screen()[7] and first_span() == "query")
    for leave, again in [("C-z", "fg"), ("C-c", "weft top -i 1m"), ("q", "true")]:
        wait_until(first_span)
        tmux("send-keys", leave)
        wait_until(lambda: tmux("display", "-p", "#{alternate_on}#{cursor_flag}") == "01\n")
        tmux("send-keys", f"stty -g >{leave}; {again}", "Enter")
        path = weft.tmp / leave
        wait_until(lambda: path.exists() and path.read_text() == (weft.tmp / "before").read_text())

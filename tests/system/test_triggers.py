"""Triggers and the dump directory."""

import json
import os
import signal
import socket
import time
from pathlib import Path

import pytest
from harness import BUILD, NOBODY, Puppet, events, load_json, needs_root, perfetto, wait_until
from triggering import (
    AT_ONCE, add, content, dumps, fired, instants, listed, mark, program, restart, rules,
)


def test_a_slow_span_gives_one_marked_dump_of_the_window(weft):
    weft.daemon()
    bystander = weft.puppet("instant too early")
    options = "--span request --longer-than 100ms --before 1s --after 1s".split()
    weft.run("trigger", "add", "slow", *options)
    time.sleep(1.1)
    bystander.do("instant before")
    puppet = weft.puppet("begin other", "begin request", "sleep 120", "end", "end")
    bystander.do("instant after")
    puppet.do("begin request", "sleep 110", "end")
    (dump,) = dumps(weft, 1)
    assert (dump["rule"], dump["span"], dump["pid"]) == ("slow", "request", puppet.pid)
    assert dump["size"] == os.path.getsize(dump["path"])
    assert dump["before_covered_ns"] == dump["after_covered_ns"] == 10**9
    assert [rules(weft)["slow"][key] for key in ("fired", "suppressed")] == [1, 1]
    seen, marks, spans = perfetto(
        dump["path"],
        "select name from slice where category = 'app' and dur = 0 order by ts",
        "select extract_arg(arg_set_id, 'debug.rule'), extract_arg(arg_set_id, 'debug.span'),"
        " extract_arg(arg_set_id, 'debug.duration_ns') from slice where category = 'weft'",
        "select dur from slice where name = 'request' order by ts",
    )
    assert seen == [["before"], ["after"]]
    assert marks == [["slow", "request", str(dump["duration_ns"])]]
    assert abs(int(spans[0][0]) - dump["duration_ns"]) < 50_000 < 120e6 <= dump["duration_ns"]
    assert "trigger slow fired in puppet" in weft.log()
    assert "request took" in weft.run("dumps").stdout


def test_every_kind_of_span_can_be_slow(weft):
    weft.daemon()
    names = ["commit", "fetch", "kernel", "made up", "marker", "upload", "timed", "x", "nested"]
    for name in names:
        add(weft, name.replace(" ", ""), "--span", name.upper(), "--longer-than", "30ms")
    add(weft, "never", "--longer-than", "1h")
    program(weft, "whole 29", "open 1", "slow 40", "&close 1", "whole 31")
    weft.puppet("begin made up", "sleep 40", "end")
    now = time.monotonic_ns() // 1000
    with socket.socket(socket.AF_UNIX) as text:
        text.connect(str(weft.dir / "clients/text.sock"))
        text.sendall(b"B|1|marker\nS|1|upload|7\nG|1|disk|nested|8\n")
        rules(weft)
        time.sleep(0.04)
        text.sendall(b"E|1\nF|1|upload|7\nH|1|disk|8\n")
        for line in [
            {"ph": "E", "tid": 5, "ts": now},
            {"ph": "B", "tid": 5, "ts": now - 50_000, "name": "timed"},
            {"ph": "X", "name": "x", "dur": 50_000},
        ]:
            text.sendall(json.dumps(line).encode() + b"\n")
    assert sorted(dump["span"] for dump in dumps(weft, len(names))) == sorted(names)
    assert fired(weft)["never"] == 0


def test_an_id_that_is_used_again_across_threads_is_not_a_long_span(weft):
    weft.daemon()
    add(weft, "slow", "--span", "fetch", "--longer-than", "1s")
    add(weft, "hang", "--span", "fetch", "--open-for", "1s")
    relay = program(weft, "relay 3000")
    time.sleep(1.1)
    relay.do("relay 3000")
    assert fired(weft) == {"slow": 0, "hang": 0}


def test_async_spans_that_never_end_do_not_blind_a_rule(weft):
    weft.daemon()
    add(weft, "slow", "--longer-than", "1s", "--categories", "net")
    leaker = program(weft, "pairs 500000")
    assert json.loads(weft.run("trigger", "--json").stdout)["missed"] == 0
    leaker.do("leaks 250000")
    assert json.loads(weft.run("trigger", "--json").stdout)["missed"] > 0
    leaker.do("open 1", "slow 1000", "close 1")
    assert [dump["span"] for dump in dumps(weft, 1)] == ["fetch"]


def test_a_hang_fires_once_even_if_it_began_before_the_rule_or_a_restart(weft):
    daemon = weft.daemon()
    puppet = weft.puppet("begin stuck", "spans 20000")
    fetcher = program(weft, "open 1", "open 2", "&close 1", "spans 20000")
    puppet.process.send_signal(signal.SIGSTOP)
    add(weft, "thread", "--span", "stuck", "--open-for", "20ms")
    add(weft, "async", "--span", "fetch", "--open-for", "20ms")
    found = {dump["rule"]: dump for dump in dumps(weft, 2)}
    assert (found["thread"]["pid"], found["async"]["pid"]) == (puppet.pid, fetcher.pid)
    (span,) = events(content(weft, found["thread"]), "X", "stuck")
    assert span["args"]["finished"] is False
    puppet.process.send_signal(signal.SIGCONT)
    puppet.do("spans 20000")
    assert fired(weft) == {"thread": 1, "async": 1}

    add(weft, "later", "--span", "late", "--open-for", "1s")
    puppet.do("begin late")
    restart(weft, daemon)
    assert dumps(weft, 3)[2]["span"] == "late"
    puppet.do("end", "end")
    assert [fired(weft)[name] for name in ("thread", "async")] == [0, 0]


def test_a_cooldown_outlasts_a_restart(weft):
    daemon = weft.daemon()
    add(weft, "rare", "--instant", "oops", "--cooldown", "1h")
    puppet = weft.puppet("instant oops")
    dumps(weft, 1)
    restart(weft, daemon)
    puppet.do("instant oops")
    rule = rules(weft)["rare"]
    assert (rule["fired"], rule["suppressed"]) == (0, 1)


def test_a_span_that_ended_while_recording_was_stopped_is_no_hang(weft):
    weft.daemon()
    puppet = weft.puppet("begin brief")
    weft.run("stop")
    puppet.do("end")
    weft.run("start")
    add(weft, "hang", "--open-for", "1ms")
    assert fired(weft) == {"hang": 0}


def test_a_counter_fires_when_it_crosses(weft):
    weft.daemon()
    add(weft, "high", "--counter", "level", "--above", "1k")
    add(weft, "low", "--counter", "lo*", "--below", "-0.5")
    puppet = weft.puppet("counter 5", "counter 1024")
    other = program(weft, "load -0.5", "load nan")
    assert fired(weft) == {"high": 0, "low": 0}
    puppet.do("counter 1025", "counter 2000")
    other.do("load -0.75", "&load -2")
    assert fired(weft) == {"high": 1, "low": 1}
    add(weft, "unrelated", "--instant", "x")
    puppet.do("counter 3000", "counter 1", "counter 1500")
    assert sorted(dump["value"] for dump in dumps(weft, 3)) == [-0.75, 1025, 1500]


def test_a_dump_is_fetched_in_the_format_of_its_new_name(weft):
    weft.daemon()
    add(weft, "greeting", "--instant", "hello")
    weft.puppet("instant hello")
    dumps(weft, 1)
    for name in ("copy.json", "copy.JSON.gz"):
        weft.run("dumps", "--get", "last", "-o", name)
        assert instants(load_json(weft.tmp / name)) == ["hello"]
    wait_until(lambda: "wrote" in weft.log())
    assert "open it" not in weft.log()


def test_rules_heed_category_and_process(weft):
    weft.daemon()
    first, second = weft.puppet("name api", "instant hello"), weft.puppet("instant hello")
    add(weft, "category", "--instant", "*", "--categories", "net*,-net.verbose")
    add(weft, "name", "--instant", "retry *", "--process", "cache, a*")
    add(weft, "pid", "--instant", "retry *", "--process", second.pid)
    first.do("categories", "instant retry 1", "instant retry")
    second.do("instant retry 2")
    found = {dump["rule"]: dump["instant"] for dump in dumps(weft, 3)}
    assert found == {"category": "net", "name": "retry 1", "pid": "retry 2"}


def test_a_death_inside_a_span_names_the_innermost(weft):
    weft.daemon()
    add(weft, "crash", "--dies")
    weft.puppet("begin done", "end").exit()
    victim = weft.puppet("begin outer", "begin \x1b[2Jinner")
    victim.process.kill()
    (dump,) = dumps(weft, 1)
    assert (dump["span"], dump["pid"], dump["finished"]) == ("\x1b[2Jinner", victim.pid, False)
    assert len(events(content(weft, dump), "X", "outer")) == 1
    assert "\x1b" not in weft.run("dumps").stdout + weft.log()


def test_a_program_asks_for_a_dump_and_shutdown_writes_it(weft):
    daemon = weft.daemon()
    weft.puppet("instant elsewhere")
    weft.puppet("trigger deadline missed", "trigger again", "instant after")
    daemon = restart(weft, daemon)
    (dump,) = listed(weft)
    assert (dump["cause"], dump["reason"]) == ("weft_trigger", "deadline missed")
    assert instants(content(weft, dump)) == ["elsewhere", "after"]

    weft.run("trigger", "add", "own", "--reason", "disk*", "--after", "10m")
    weft.puppet("trigger disk full")
    restart(weft, daemon)
    _, dump = listed(weft)
    assert dump["rule"] == "own" and dump["after_covered_ns"] < dump["after_ns"]


def test_a_flood_cannot_wash_the_moment_away(weft):
    daemon = weft.daemon("--buffer", "1M")
    add(weft, "slow", "--span", "request", "--longer-than", "20ms", "--after", "10m")
    quiet = weft.puppet()
    flooder = weft.puppet("spans 200000", "instant before", "begin request", "sleep 30", "end")
    flooder.do("spans 3000000")
    quiet.do("instant after")
    restart(weft, daemon, "--buffer", "1M")
    (dump,) = listed(weft)
    assert dump["before_covered_ns"] < dump["before_ns"] and dump["left_out"] > 0
    assert "the rest was overwritten" in weft.log()
    weft.run("convert", dump["path"], "--categories", "app", "-o", "dump.json")
    trace = load_json(weft.tmp / "dump.json")
    assert instants(trace) == ["before", "after"]
    assert events(trace, "X", "request")[0]["dur"] >= 30_000
    assert mark(trace)["args"]["before_covered_ns"] == dump["before_covered_ns"]


def test_a_crossing_survives_one_drain_that_wraps_the_buffer(weft):
    daemon = weft.daemon("--buffer", "256K")
    add(weft, "high", "--counter", "level", "--above", 10)
    puppet = weft.puppet("counter 1")
    rules(weft)
    daemon.send_signal(signal.SIGSTOP)
    puppet.do("instant before", "counter 11", "spans 100000")
    daemon.send_signal(signal.SIGCONT)
    trace = content(weft, dumps(weft, 1)[0])
    assert instants(trace) == ["before"] and len(events(trace, "C")) == 2


def test_changing_the_rules_leaves_no_async_span_open(weft):
    weft.daemon()
    add(weft, "other", "--instant", "x")
    add(weft, "slow", "--span", "fetch", "--longer-than", "1h")
    fetcher = program(weft, "open 1", "open 2")
    add(weft, "slow", "--span", "fetch", "--longer-than", "2h")
    fetcher.do("close 1")
    weft.run("trigger", "remove", "slow")
    fetcher.do("close 2")
    add(weft, "hang", "--span", "fetch", "--open-for", "1ms")
    assert fired(weft)["hang"] == 0


def test_the_offending_span_keeps_its_arguments_though_its_begin_was_overwritten(weft):
    weft.daemon("--buffer", "256K")
    add(weft, "slow", "--span", "fetch", "--longer-than", "20ms")
    fetcher = program(weft, "open 1", "slow 30", "spans 100000")
    rules(weft)
    fetcher.do("close 1")
    (dump,) = dumps(weft, 1)
    (begin,) = events(content(weft, dump), "b", "fetch")
    assert begin["args"] == {"url": "/a"}


def test_the_offending_span_is_whole_though_too_many_were_open_to_keep_its_begin(weft):
    weft.daemon("--buffer", "256K")
    add(weft, "slow", "--span", "fetch", "--longer-than", "20ms")
    fetcher = program(weft, "leaks 20000", "open 1", "slow 30", "spans 100000")
    rules(weft)
    fetcher.do("close 1")
    (dump,) = dumps(weft, 1)
    (span,) = events(content(weft, dump), "X", "fetch")
    assert span["dur"] * 1000 == dump["duration_ns"]


def test_rules_come_from_the_config_file_and_follow_a_reload(weft):
    config = weft.tmp / "weftd.conf"
    kept = "[trigger kept]\r\nInstant = a\r\nafter = 0s\r\n"
    config.write_text(kept + "[trigger old]\ndies = yes\n")
    daemon = weft.daemon("--config", config)
    add(weft, "added", "--instant", "b")
    weft.puppet("instant a")
    assert "config file" in weft.run("trigger", "remove", "kept", status=1).stderr
    config.write_text(kept + "[trigger new]\nspan = x\nlonger_than = 1s\n")
    daemon.send_signal(signal.SIGHUP)
    wait_until(lambda: fired(weft) == {"kept": 1, "added": 0, "new": 0})
    config.write_text("[trigger bad]\nspan = x\n")
    error = weft.call("weftd", "--check-config", "--config", config, status=2).stderr
    assert "weftd.conf:1: a span needs a condition" in error


@pytest.mark.parametrize(
    "words, message",
    [
        ("add x", "no condition"),
        ("add x --dies --instant y", "several conditions"),
        ("add x --above 3", "needs its name"),
        ("add x --counter c --above many", "a number"),
        ("add x --dies --keep 0", "keep is out of range"),
        ("add ../x --dies", "letters, digits"),
        ("arm x", "give 'add NAME"),
    ],
)
def test_a_wrong_rule_is_explained(weft, words, message):
    assert message in weft.run("trigger", *words.split(), status=2).stderr


def test_the_first_rules_file_opens_and_a_damaged_one_is_kept(weft):
    daemon = weft.daemon()
    path = weft.dir / "triggers.json"
    text = '{"version":1,"entries":[{"name":"a","span":"s","open_for_ns":5,"keep":3},{"name":"b"}]}'
    path.write_text(text)
    daemon = restart(weft, daemon)
    assert rules(weft)["a"]["description"] == "span 's' open for 5 ns"
    add(weft, "c", "--dies")
    add(weft, "c", "--instant", "i")
    weft.run("trigger", "remove", "a")
    restart(weft, daemon)
    assert {name: rule["condition"] for name, rule in rules(weft).items()} == {"c": "instant"}
    assert [aside.read_text() for aside in weft.dir.glob("triggers.json.*.bad")] == [text]


def test_the_quota_removes_only_the_daemons_own_oldest_dumps(weft):
    folder = weft.tmp / "dumps"
    folder.mkdir()
    foreign = folder / "weft-20200101T000000.000000Z-signal.pftrace"
    foreign.write_text("mine")
    daemon = weft.daemon("--dump-dir", folder, "--dump-max-count", 3)
    add(weft, "a", "--instant", "a*", "--keep", 2)
    add(weft, "b", "--instant", "b*")
    puppet = weft.puppet()

    def fire(name):
        puppet.do(f"instant {name}")
        rules(weft)
        wait_until(lambda: name in [dump["instant"] for dump in listed(weft)])
        return [dump["instant"] for dump in listed(weft)]

    fire("a0")
    edited = Path(listed(weft)[0]["path"])
    edited.write_text("now mine")
    assert [fire(name) for name in ("b1", "a1", "a2", "a3")][-1] == ["b1", "a2", "a3"]
    assert fire("b2") == ["a2", "a3", "b2"]
    restart(weft, daemon, "--dump-dir", folder, "--dump-max-size", 1)
    (newest,) = listed(weft)
    assert newest["instant"] == "b2"
    assert set(folder.glob("*.pftrace")) == {foreign, edited, Path(newest["path"])}


@needs_root
def test_a_user_has_only_their_own_rules_events_and_dumps(weft):
    weft.daemon("--dump-max-count", 8)
    programs = [BUILD / "weft", BUILD / "tests/programs/puppet"]
    weft.call("cp", *programs, *BUILD.glob("client/.libs/libweft.so*"), weft.base)
    nobody = dict(user=NOBODY, cwd="/", env={**weft.env, "LD_LIBRARY_PATH": str(weft.base)})

    def own(*words, **options):
        return weft.call(weft.base / "weft", *words, **nobody, **options).stdout

    add(weft, "roots", "--instant", "secret")
    own("trigger", "add", "mine", "--instant", "*", *AT_ONCE)
    weft.puppet("instant secret")
    (roots,) = dumps(weft, 1)
    own("trigger", "remove", "roots", status=1)
    own("dumps", "--get", roots["file"], "-o", "-", status=1)
    assert [r["name"] for r in json.loads(own("trigger", "--json"))["triggers"]] == ["mine"]

    puppet = Puppet(weft.spawn(weft.base / "puppet", **nobody))
    for count, line in enumerate(["instant one", "trigger please"], 2):
        puppet.do(line)
        assert instants(content(weft, dumps(weft, count)[-1])) == ["one"]
    puppet.do("instant two")
    wait_until(lambda: listed(weft)[-1].get("instant") == "two")
    assert [d.get("uid") for d in listed(weft)] == [None, NOBODY, NOBODY]
    assert len(json.loads(own("dumps", "--json"))["dumps"]) == 2
    copy = own("dumps", "--get", "last", "-o", "-", text=False, errors=None)
    assert copy == Path(listed(weft)[-1]["path"]).read_bytes()

    converted = json.loads(own("dumps", "--get", "last", "-o", "-", "--format", "json"))
    assert "two" in instants(converted)

    puppet.do(*["instant more"] * 20)
    assert rules(weft)["mine"]["fired"] < 10
    weft.run("trigger", "remove", "mine", "--user", NOBODY)


@needs_root
def test_the_daemon_outranks_its_writers_unless_told_otherwise(weft):
    if os.nice(0) or weft.call("nice", "-n", "-10", "nice").stdout != "-10\n":
        pytest.skip("priorities cannot be raised here")
    daemon = weft.daemon()
    assert os.getpriority(os.PRIO_PROCESS, daemon.pid) == -10
    weft.run("shutdown")
    daemon = weft.daemon(preexec_fn=lambda: os.nice(3))
    assert os.getpriority(os.PRIO_PROCESS, daemon.pid) == 3


def test_adding_a_rule_that_cannot_fire_says_why(weft):
    weft.daemon("--categories", "db,app")
    weft.puppet("spans 1", "counter 1", "categories")

    def said(*options):
        return weft.run("trigger", "add", "rule", *options).stderr

    for reason, options in {
        "give it with --counter": ["--span", "level", "--dies"],
        "what is off: db at level debug, net at level info": ["--instant", "net"],
        "add that to --categories": ["--span", "query", "--dies", "--categories", "app"],
        "its categories are off": ["--dies", "--categories", "net"],
        "--kernel mem": ["--counter", "mem.rss", "--above", "1G"],
        "such a pid": ["--dies", "--process", "99999999"],
    }.items():
        assert reason in said(*options)
    for options in (["--span", "query", "--dies"], ["--instant", "*"]):
        assert "cannot fire" not in said(*options)
    weft.run("start", "--categories", "app")
    assert "category 'db' at level info, which is off" in said("--span", "query", "--dies")


def test_a_hang_is_caught_through_a_flood_of_async_spans_that_its_rule_matches(weft):
    weft.daemon()
    fetcher = program(weft, "open 1")
    add(weft, "hang", "--span", "*", "--open-for", "1s")
    fetcher.do(*["leaks 40000", "&shut 40000"] * 30)
    assert dumps(weft, 1)[0]["span"] == "fetch"
    time.sleep(1)
    assert fired(weft) == {"hang": 1}

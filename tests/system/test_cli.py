"""What holds for every command of `weft`."""

import json
import re

from harness import events

NAMES = ["api", "worker 1", "cache"]


def commands(weft):
    return re.findall(r"^  (\S+)  ", weft.run("--help").stdout, re.MULTILINE)


def test_every_command_has_help_with_an_example(weft):
    assert "Example" in weft.run("--help").stdout
    for command in commands(weft):
        assert f"weft {command}" in weft.run(command, "--help").stdout.partition("Example")[2]


def test_an_unknown_command_is_a_usage_error(weft):
    assert "unknown command 'frobnicate'" in weft.run("frobnicate", status=2).stderr


def test_a_short_option_means_the_same_in_every_command_that_has_the_long_one(weft):
    pairs = set()
    for command in commands(weft):
        text = weft.run(command, "--help").stdout
        pairs |= set(re.findall(r"^  (?:-(.),|   ) --(\S+)", text, re.MULTILINE))
    lettered = {name: letter for letter, name in pairs if letter}
    assert len(set(lettered.values())) == len(lettered) > 5
    assert {(letter, name) for letter, name in pairs if name in lettered} == {
        (letter, name) for name, letter in lettered.items()
    }


def test_every_command_picks_processes_by_pid_or_name_alike(weft):
    weft.daemon()
    pids = [weft.puppet(f"name {name}", "hit 1 hot", "begin work").pid for name in NAMES]
    choice = ["-p", pids[0], "--process", "nothing, WORKER*"]

    def listed(*command):
        return json.loads(weft.run(*command, "--json", *choice).stdout)

    assert {e["pid"] for e in events(weft.dump(*choice), "X", "work")} == set(pids[:2])
    assert {p["pid"] for p in listed("ps")["processes"]} == set(pids[:2])
    assert {p["pid"] for p in listed("top", "-i", "100ms")["processes"]} == set(pids[:2])
    runs = listed("counters", "--top", 0)["hotness_counters.v1"]
    assert {int(run["pid"]) for run in runs if run["counters"]} == set(pids[:2])
    weft.run("dump", "-o", "all.db")
    rows = weft.run("query", "all.db", "--process", "cache", "select pid from slice", status=None)
    assert str(pids[0]) not in rows.stdout
    assert "no such process" in weft.run("ps", "--process", "nothing", status=1).stderr


def test_a_slip_of_the_finger_gets_a_suggestion(weft):
    weft.daemon()
    weft.puppet("name cache", "instant hello")
    for meant, status, line in [
        ("status", 2, "stauts"),
        ("--last", 2, "dump --lsat 1s"),
        ("-o out.json", 2, "dump out.json"),
        ("remove", 2, "trigger remvoe slow"),
        ("cache", 0, "dump --process cahce"),
        ("app", 0, "dump --categories apq"),
        ("app", 0, "top --categories apq -i 100ms"),
        ("app", 0, "trigger add crash --dies --categories apq"),
        ("app", 0, "record --categories apq -d 10ms"),
        ("net", 0, "record --categories nte -- puppet categories"),
        ("app", 0, "start --categories apq"),
    ]:
        assert f"did you mean '{meant}'?" in weft.run(*line.split(), status=status).stderr, line

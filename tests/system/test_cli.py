"""What holds for every command of `weft`."""

import json
import os
import re

import pytest
from harness import NOBODY, events, needs_root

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
    rows = weft.run("query", "all.db", "--process", "cache", "select pid from slice")
    assert str(pids[0]) not in rows.stdout
    assert "no such process" in weft.run("ps", "--process", "nothing", status=1).stderr


def test_a_slip_of_the_finger_gets_a_suggestion(weft):
    weft.daemon()
    weft.puppet("name cache", "instant hello", "spans 1")
    for meant, status, line in [
        ("status", 2, "stauts"),
        ("--last", 2, "dump --lsat 1s"),
        ("-o out.json", 2, "dump out.json"),
        ("--last", 2, "dump -last 1s"),
        ("--version", 2, "--verison"),
        ("json", 2, "dump --format jsno"),
        ("pftrace", 2, "dump -o out.pftrce"),
        ("query", 0, "trigger add slow --span qeury --longer-than 1s"),
        ("cache", 0, "trigger add crash --dies --process cahce"),
        ("cache", 1, "ps --process cahce"),
        ("cache", 0, "top --process cahce -i 100ms"),
        ("cache", 0, "counters --process cahce"),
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


def test_a_rule_for_what_has_not_run_yet_gets_no_warning(weft):
    weft.daemon()
    weft.puppet("name cache", "spans 1")
    for options in ("--span QUERY --dies --process cache", "--instant later --process nginx"):
        assert "warning" not in weft.run("trigger", "add", "rule", *options.split()).stderr


def test_an_empty_recording_blames_the_categories_that_were_asked_for(weft):
    said = weft.run("record", "--categories", "nothing", "--", "puppet", "instant hello").stderr
    assert "emitted no event in those categories" in said


def test_a_placeholder_means_one_kind_of_value_in_every_command(weft):
    for command in commands(weft):
        text = weft.run(command, "--help").stdout
        for option in re.findall(r"^  (?:-.,|   ) (--\S+) DURATION", text, re.MULTILINE):
            assert "a duration" in weft.run(command, option, "soon", status=2).stderr
        for option in re.findall(r"^  (?:-.,|   ) (--\S+) TIME", text, re.MULTILINE):
            assert "14:03" in weft.run(command, option, "soon", status=2).stderr


@needs_root
def test_a_trace_that_sudo_writes_into_the_callers_folder_is_the_callers(weft):
    for name, owner in [("theirs", NOBODY), ("anothers", NOBODY - 1)]:
        (weft.tmp / name).mkdir()
        os.chown(weft.tmp / name, owner, owner)
    weft.env["SUDO_UID"] = str(NOBODY)
    for path, owner in [("theirs/a.db", NOBODY), ("theirs/a.json", NOBODY), ("anothers/a.json", 0)]:
        weft.run("record", "-o", path, "--", "true")
        info = (weft.tmp / path).stat()
        assert (info.st_uid, info.st_mode & 0o777) == (owner, 0o600)


@needs_root
def test_a_folder_that_is_swapped_during_sudo_gives_no_file_away(weft):
    for name in ("theirs", "roots"):
        (weft.tmp / name).mkdir()
    os.chown(weft.tmp / "theirs", NOBODY, NOBODY)
    weft.env["SUDO_UID"] = str(NOBODY)
    weft.run("record", "-o", "theirs/a.json", "--", "sh", "-c", "rmdir theirs; ln -s roots theirs")
    assert (weft.tmp / "roots/a.json").stat().st_uid == 0


@needs_root
@pytest.mark.parametrize("owner, status", [(0, 0), (NOBODY, 1)])
def test_in_a_shared_folder_only_ones_own_link_is_followed(weft, owner, status):
    (weft.tmp / "shared").mkdir()
    (weft.tmp / "shared").chmod(0o1777)
    (weft.tmp / "precious").write_text("kept")
    (weft.tmp / "shared/a.json").symlink_to("../precious")
    os.lchown(weft.tmp / "shared/a.json", owner, owner)
    said = weft.run("record", "-o", "shared/a.json", "--", "true", status=status).stderr
    assert ((weft.tmp / "precious").read_text() == "kept") == ("denied" in said) == bool(status)


def test_iterations_are_one_name_in_every_answer(weft):
    steps = [
        {"ph": "X", "name": f"ProfilerStep#{n}", "pid": 1, "tid": 1, "ts": 100 * n, "dur": n + 1}
        for n in range(50)
    ]
    (weft.tmp / "in.json").write_text(json.dumps(steps))

    def answer(*command):
        return json.loads(weft.run(*command, "in.json", "--json").stdout)

    assert [(s["name"], s["count"]) for s in answer("report")["spans"]] == [("ProfilerStep*", 50)]
    for name, meant, ns in [("ProfilerStep*", 49, 50_000), ("ProfilerStep#7", 7, 8000)]:
        found = answer("explain", "--span", name)
        assert found["span"]["args"] == {"name": f"ProfilerStep#{meant}"}
        assert [part["ns"] for part in found["path"]] == [ns]


def test_a_commands_own_output_stays_out_of_a_trace_on_standard_output(weft):
    done = weft.run("record", "-o", "-", "--format", "json", "--", "echo", "its own")
    assert "traceEvents" in json.loads(done.stdout) and "its own\n" in done.stderr

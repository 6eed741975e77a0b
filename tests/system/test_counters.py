"""Hotness counters: weft counters, the storage directory and dprof's files; and weft categories."""

import json
import os
import struct

import pytest
from harness import BUILD, SOAK, wait_until

FEATURE = "hotness_counters.v1"


def blob(data):
    return struct.pack("I", len(data)) + data


def table(pairs):
    return struct.pack("I", len(pairs)) + b"".join(blob(key) + value for key, value in pairs)


def dprof_file(name, pid, run_hash, counters, others=()):
    counts = table([(key, struct.pack("I", value)) for key, value in counters])
    features = [(key, blob(value)) for key, value in [(FEATURE.encode(), counts), *others]]
    return blob(name) + struct.pack("QI", run_hash, pid) + table(features)


def runs(weft, *arguments, **options):
    done = weft.run("counters", "--json", *arguments, **options)
    return json.loads(done.stdout)[FEATURE]


def counts(weft, *arguments):
    (run,) = runs(weft, *arguments)
    return [(counter["name"], int(counter["value"])) for counter in run["counters"]]


def test_files_from_dprof_print_in_its_layouts(weft):
    (weft.tmp / "app@42@9").write_bytes(dprof_file(b"app", 42, 9, [(b"f", 3)], [(b"x", b"y")]))
    text = weft.run("counters", "--storage-dir", ".").stdout
    assert text == f"Feature: {FEATURE}\n  app: name=app pid=42 hash=9\n    f:3\n"
    run = {"app_name": "app", "pid": "42", "hash": "9", "counters": [{"name": "f", "value": "3"}]}
    done = weft.run("counters", "--storage-dir", ".", "--format", "JSON")
    assert done.stdout == json.dumps({FEATURE: [run]}, indent=2) + "\n"


def test_bad_files_are_named_and_skipped_and_names_stay_text(weft):
    good = dprof_file(b'a"\n', 1, 2, [(b"\x1b[2J\xff", 1), (b"hot", 2)])
    bad = {"cut": good[:-1], "long": good + b"x", "twice": dprof_file(b"a", 1, 2, [(b"f", 1)] * 2)}
    for name, data in {"good": good, **bad}.items():
        (weft.tmp / name).write_bytes(data)
    os.mkfifo(weft.tmp / "fifo")
    done = weft.run("counters", "--storage-dir", ".")
    assert done.stdout.splitlines()[2:] == ["    hot:2", "    \\x1b[2J\\xff:1"]
    assert all(f"skipped ./{name}" in done.stderr for name in bad)
    assert runs(weft, "--storage-dir", ".")[0]["app_name"] == 'a"\n'
    weft.run("counters", "--storage-dir", "absent", status=1)


def test_top_and_pid_choose_among_the_hottest(weft):
    weft.daemon()
    assert runs(weft) == []
    first = weft.puppet("hit 1 cold", "hit 5 hot", "hit 3 warm", "hit 4 hot")
    weft.puppet("hit 1 other")
    assert len(runs(weft)) == 2
    assert counts(weft, "--pid", first.pid, "--top", 2) == [("hot", 9), ("warm", 3)]


def test_counts_are_exact_under_threads_and_survive_wrap_clear_and_sigkill(weft):
    weft.daemon("--buffer", "256K", "--storage-dir", "runs")
    hitter = weft.spawn("hitter", 8, 100_000)
    hitter.stdout.readline()
    expected = [("loop", 800_000), ("named", 16)]
    weft.run("clear")
    assert counts(weft) == expected
    hitter.kill()
    hitter.wait()
    weft.puppet("spans 300000")
    assert weft.status()["events"]["overwritten"]
    assert counts(weft) == counts(weft, "--storage-dir", "runs") == expected


def test_the_counts_of_a_killed_flooder_outlast_its_events(weft):
    weft.daemon("--buffer", "256K")
    dead = weft.puppet("hit 7 f", "spans 300000")
    dead.process.kill()
    dead.process.wait()
    weft.status()
    weft.puppet("spans 300000")
    assert counts(weft) == [("f", 7)]


def test_record_writes_what_dprof_would(weft):
    weft.run("record", "--storage-dir", "runs", "--", "hitter", 1, 3, input="")
    (path,) = (weft.tmp / "runs").iterdir()
    name, pid, run_hash = path.name.split("@")
    counters, others = [(b"loop", 3), (b"named", 2)], [(b"layout", b"a\0b")]
    assert path.read_bytes() == dprof_file(b"hitter", int(pid), int(run_hash), counters, others)
    assert name == "hitter" and path.stat().st_mode & 0o777 == 0o400


def test_a_count_past_32_bits_saturates_for_dprof_and_stays_exact_for_weft(weft):
    weft.run("record", "--storage-dir", "runs", "--", "puppet", f"hit {2**32 + 5} big", "hit 1 f")
    (path,) = (weft.tmp / "runs").iterdir()
    assert blob(b"big") + b"\xff" * 4 in path.read_bytes()
    assert counts(weft, "--storage-dir", "runs") == [("big", 2**32 + 5), ("f", 1)]


def test_a_live_run_has_one_file_whatever_it_calls_itself(weft):
    daemon = weft.daemon("--storage-dir", "runs")
    puppet = weft.puppet("name ../../x", "hit 1 f")
    daemon.terminate()
    daemon.wait()
    assert counts(weft, "--storage-dir", "runs") == [("f", 1)]
    weft.daemon("--storage-dir", "runs")
    puppet.do("hit 1 f").exit()
    wait_until(lambda: counts(weft, "--storage-dir", "runs") == [("f", 2)])
    (path,) = (weft.tmp / "runs").iterdir()
    assert path.name.startswith(f"_._.._x@{puppet.pid}@")


def test_a_running_program_is_saved_periodically(weft):
    weft.daemon("--storage-dir", "runs")
    puppet = weft.puppet("hit 1 f")
    assert wait_until(lambda: runs(weft, "--storage-dir", "runs"))[0]["app_name"] == "puppet"
    if SOAK:
        puppet.do("hit 1 f")
        wait_until(lambda: counts(weft, "--storage-dir", "runs") == [("f", 2)])


def test_the_oldest_files_go_but_never_those_of_dprof(weft):
    folder = weft.tmp / "runs"
    folder.mkdir()
    for age, (name, mode) in enumerate([("new@1@1", 0o400), ("old@1@1", 0o400), ("d@1@1", 0o644)]):
        (folder / name).touch()
        os.truncate(folder / name, 200 << 20)
        os.chmod(folder / name, mode)
        os.utime(folder / name, (100 - age, 100 - age))
    weft.run("record", "--storage-dir", "runs", "--", "puppet", "hit 1 f")
    assert sorted(path.name.split("@")[0] for path in folder.iterdir()) == ["d", "new", "puppet"]


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can change its user")
def test_a_user_sees_only_their_own_counters(weft):
    folder = weft.base / "runs"
    weft.daemon("--storage-dir", folder)
    programs = [BUILD / "weft", BUILD / "tests/programs/puppet"]
    weft.call("cp", *programs, *BUILD.glob("client/.libs/libweft.so*"), weft.base)
    nobody = dict(user=65534, cwd="/", env={**weft.env, "LD_LIBRARY_PATH": str(weft.base)})
    weft.call("puppet", "hit 1 roots")
    weft.call(weft.base / "puppet", "hit 1 own", **nobody)
    wait_until(lambda: len(runs(weft, "--storage-dir", folder)) == 2)
    for source in ([], ["--storage-dir", folder]):
        text = weft.call(weft.base / "weft", "counters", *source, **nobody).stdout
        assert text.splitlines()[2:] == ["    own:1"]


def test_categories_lists_what_is_offered_and_what_is_on(weft):
    weft.daemon("--categories", "db,net,shell")
    weft.call("puppet", "counter 1")
    puppet = weft.puppet("categories", "hit 1 f")
    weft.run("mark", "-c", "deploy", "m")
    rows = json.loads(weft.run("categories", "--json").stdout)["categories"]
    assert [(row["name"], row["level"], row["on"]) for row in rows] == [
        ("db", "debug", False),
        ("db", "info", True),
        ("db", "critical", True),
        ("deploy", "info", False),
        ("net", "info", True),
        ("net.verbose", "info", False),
    ]
    assert rows[0]["processes"] == [{"pid": puppet.pid, "name": "puppet"}]
    weft.run("stop")
    assert "db info off puppet" in " ".join(weft.run("categories").stdout.split())


def test_start_suggests_the_nearest_category(weft):
    weft.daemon()
    weft.puppet("categories")
    message = weft.run("start", "--categories", "DB,n*,-net.verbsoe").stderr
    assert message.count("offered") == 1 and "did you mean 'net.verbose'?" in message

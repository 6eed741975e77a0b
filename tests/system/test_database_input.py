"""Databases as input, and the files that weft writes but does not read."""

import gzip
import sqlite3
from contextlib import closing

import pytest
from ftrace import KERNEL, REQUEST, rows, save
from harness import SOURCE, events, load_json

ENDLESS = "with recursive n(i) as (select 1 union all select i + 1 from n) select max(i) from n"


def database(weft, sql=""):
    weft.run("convert", save(weft, *REQUEST, *KERNEL), "-o", "out.db")
    with closing(sqlite3.connect(weft.tmp / "out.db")) as db:
        db.executescript(sql)
    return weft.tmp / "out.db"


def refusal(weft, path, **options):
    done = weft.run("report", path, status=1, **options)
    assert not done.stdout
    return done.stderr


def test_a_database_answers_as_its_trace_does_and_stays_as_it_was(weft):
    path = database(
        weft,
        f"drop view slice; create view slice as {ENDLESS}; create index mine on args(argset, key);"
        f"create trigger spin before update on callstack begin {ENDLESS}; end; analyze",
    )
    before = path.read_bytes()
    for command in (["report", "--json"], ["explain", "--span", "load"]):
        assert weft.run(*command, path).stdout == weft.run(*command, "in.txt").stdout
    with path.open("rb") as redirected:
        assert "serve" in weft.run("report", "-", stdin=redirected).stdout
    assert weft.run("query", path, "--pid", 20, "select name from slice").stdout == "name\nserve\n"
    assert path.read_bytes() == before
    assert sorted(file.name for file in weft.tmp.iterdir()) == ["in.txt", "out.db"]


def test_names_and_arguments_that_were_changed_stay_changed(weft):
    path = database(
        weft,
        "update callstack set name = 'x' where name = 'serve';"
        "update data_dict set data = '?' where data like 'select%'",
    )
    weft.run("convert", path, "-o", "out.json")
    trace = load_json(weft.tmp / "out.json")
    assert events(trace, "X", "load")[0]["args"]["sql"] == "?"
    assert events(trace, "X", "x") and not events(trace, "X", "serve")


@pytest.mark.parametrize(
    "sql, message",
    [
        ("pragma application_id = 0", "that weft did not write"),
        (f"drop table meta; create view meta(name, value) as select 1, ({ENDLESS})", "'meta'"),
        ("alter table irq add column slow as (hex(zeroblob(1e9)))", "'irq'"),
        ("update track set parent_id = id", "nested too deeply"),
        ("delete from track", "no track"),
        ("delete from data_dict", "missing from data_dict"),
        ("update callstack set dur = 9223372036854775807", "impossible duration"),
        ("update handoff set other_track_id = null", "lacks a thread"),
        ("update meta set value = null", "no JSON object"),
    ],
)
def test_a_strange_database_is_refused_with_the_cause(weft, sql, message):
    assert message in refusal(weft, database(weft, sql))


def test_a_database_that_is_piped_compressed_or_cut_is_named_for_what_it_is(weft):
    data = database(weft).read_bytes()
    (weft.tmp / "out.db.gz").write_bytes(gzip.compress(data))
    (weft.tmp / "cut.db").write_bytes(data[: len(data) // 2])
    assert "save it as a plain file" in refusal(weft, "out.db.gz")
    piped = dict(input=data[:4096].decode("latin-1"), encoding="latin-1")
    assert "from a pipe" in refusal(weft, "-", **piped)
    assert "the database is damaged" in refusal(weft, "cut.db")


def test_files_that_are_only_written_are_named_for_what_they_are(weft):
    path = save(weft, *REQUEST)
    for command, name, message in [
        ("convert", "out.folded", "it is folded stacks"),
        ("convert", "out.otlp.gz", "it is OTLP"),
        ("report", "out.html", "it is a report"),
    ]:
        weft.run(command, path, "-o", name)
        assert message in refusal(weft, name)


def test_the_seed_for_fuzzing_has_the_tables_of_today(weft):
    weft.run("convert", SOURCE / "tests/fuzz/seeds/sqlite/request.db", "-o", "out.json")
    assert rows(weft, "out.json", "select count(*) from flow") == [(1,)]

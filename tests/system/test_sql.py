"""The SQLite writer, `weft query` and folded stacks."""

import json
import os
import pty
import resource
import sqlite3
import subprocess
from contextlib import closing

from ftrace import KERNEL, REQUEST, mark, rows, save

NO_ID = 4294967295
T = 100_000_000_000


def spans(count):
    for i in range(count):
        yield mark(1, 4 * i, f"B|1|H:outer|I62|n={i},text=t{i}")
        yield mark(1, 4 * i + 1, "B|1|inner")
        yield mark(1, 4 * i + 2, "E")
        yield mark(1, 4 * i + 3, "E")


def test_callstack_has_the_columns_of_trace_streamer(weft):
    weft.run("convert", save(weft, *REQUEST), "-o", "file:out.DB")
    with closing(sqlite3.connect(weft.tmp / "file:out.DB")) as db:
        assert db.execute("pragma integrity_check").fetchall() == [("ok",)]
        cursor = db.execute("select * from callstack")
        names = [column[0] for column in cursor.description]
        load, call, serve, upload, _, stuck = (dict(zip(names, row)) for row in cursor)
        itid = dict(db.execute("select tid, id from thread"))
        args = db.execute('select argset, keyName, "desc", strValue from args_view').fetchall()
        measures = db.execute(
            "select p.pid, f.name, m.dur, m.value from process_measure m join"
            " process_measure_filter f on f.id = filter_id join process p using (ipid) order by ts"
        ).fetchall()
        assert db.execute("select end_ts from trace_range").fetchall() == [(T + 100_000,)]

    assert " ".join(names).startswith(
        "id ts dur callid cat name depth cookie colorIndex parent_id argsetid chainId spanId "
        "parentSpanId flag trace_level trace_tag custom_category custom_args child_callid"
    )
    for row, expected in [
        (load, dict(id=0, callid=itid[11], parent_id=NO_ID, cookie=None, child_callid=NO_ID)),
        (load, dict(trace_level="C", custom_args="rows=3,sql=select a, b", flag=None)),
        (call, dict(depth=1, parent_id=0, chainId="a1b2c", spanId="3f", parentSpanId="0")),
        (call, dict(flag="C", trace_level="I", trace_tag="46", custom_args=None)),
        (serve, dict(flag="S", trace_level="M", trace_tag="0562")),
        (upload, dict(cookie=7, callid=itid[10], child_callid=itid[11], parent_id=itid[11])),
        (upload, dict(custom_category="disk", custom_args="size=9")),
    ]:
        assert {key: row[key] for key in expected} == expected
    assert (load["argsetid"], "rows", "int32_t", 3) in args
    assert (load["argsetid"], "sql", "string", "select a, b") in args
    assert (stuck["argsetid"], "finished", "boolean", 0) in args
    assert measures == [(10, "depth", 15_000, 3), (10, "depth", None, 0.5), (20, "depth", None, 1)]


def test_colours_ignore_digits(weft):
    path = save(weft, *(mark(1, 1, f"I|1|{name}") for name in ("frame1", "frame22", "")))
    assert rows(weft, path, "select colorIndex from callstack") == [(2,), (2,), (13,)]


def test_kernel_events_give_runs_states_and_interrupts(weft):
    path = save(weft, *KERNEL)
    assert rows(weft, path, "select state, dur from thread_state where tid = 31") == [
        ("Running", 10_000),
        ("D", 10_000),
        ("R", 5000),
        ("Running", 15_000),
        ("S", 0),
    ]
    assert rows(
        weft, path, "select tid, pid, dur, end_state from sched_slice join thread using (itid)"
    ) == [(31, 30, 10_000, "D"), (32, 30, 15_000, "R+"), (31, 30, 15_000, "S")]
    assert rows(
        weft,
        path,
        "select a.tid, b.tid from instant join thread a on a.id = wakeup_from"
        " join thread b on b.id = ref",
    ) == [(32, 31)]
    assert rows(
        weft,
        path,
        "select cat, name, dur, keyName, strValue from irq join args_view on argset = argsetid",
    ) == [
        ("irq", "eth 0", 1000, "irq", 7),
        ("irq", "eth 0", 1000, "ret", "unhandled"),
        ("softirq", "RCU", 2000, "vec", 9),
    ]
    assert rows(weft, path, "select * from arg") == []


def test_losses_and_repairs_are_in_the_database(weft):
    path = save(weft, "CPU:0 [LOST 3 EVENTS]\n", mark(1, 1, "E|1"), mark(1, 2, "I|1|tick"))
    assert rows(weft, path, "select stat_type, count from stat where serverity = 'warn'") == [
        ("lost", 3),
        ("stray_ends", 1),
    ]


def test_many_batches_keep_every_row_and_join_without_a_scan(weft):
    weft.run("convert", save(weft, *spans(5000)), "-o", "out.db")
    sql = (
        "select count(*), sum(p.dur - c.dur), sum('t' || (select value from arg where slice_id ="
        " p.id and key = 'n') = (select value from arg where slice_id = p.id and key = 'text'))"
        " from slice p left join slice c on c.parent_id = p.id where p.parent_id is null"
    )
    assert rows(weft, "out.db", sql) == [(5000, 5000 * 2000, 5000)]
    plan = [row[-1] for row in rows(weft, "out.db", "explain query plan " + sql)]
    assert sum(step.startswith("SCAN") for step in plan) == 1, plan


def test_a_full_disk_leaves_no_file(weft):
    path = save(weft, *spans(2000))
    done = weft.run(
        "convert",
        path,
        "-o",
        "out.db",
        status=1,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (600_000, 600_000)),
    )
    assert "cannot write out.db: File too large" in done.stderr
    assert os.listdir(weft.tmp) == ["in.txt"]


def test_text_stays_text(weft):
    name = "a\tb\n'); drop table callstack; --\x1b[2J\\é"
    args = {"big": 2**64 - 1, "exact": 2**53 + 1, "real": 0.1 + 0.2, "digits": "007"}
    event = {"ph": "X", "pid": 1, "tid": 1, "ts": 0, "dur": 1, "name": name, "args": args}
    (weft.tmp / "in.json").write_text(json.dumps([event]))
    assert rows(weft, "in.json", "select name, name, null from slice") == [(name, name, None)]
    assert rows(weft, "in.json", "select value from arg") == [
        (str(2**64 - 1),),
        (str(2**53 + 1),),
        (0.1 + 0.2,),
        ("007",),
    ]
    assert weft.run("query", "in.json", "select name, null as n, dur from slice").stdout == (
        "name\tn\tdur\na\\tb\\n'); drop table callstack; --\\x1b[2J\\\\é\t\t1000\n"
    )


def test_a_terminal_gets_an_aligned_table(weft):
    path = save(weft, mark(1, 0, "B|1|日本"), mark(1, 5, "I|1|longer\x07"), mark(1, 9, "E"))
    ours, theirs = pty.openpty()
    options = dict(capture_output=False, stdout=theirs, stderr=subprocess.PIPE)
    weft.run("query", path, "select name, dur from slice", **options)
    os.close(theirs)
    with open(ours, encoding="utf-8") as terminal:
        assert [terminal.readline() for _ in range(4)] == [
            "name         dur\n",
            "----------  ----\n",
            "日本        9000\n",
            "longer\\x07     0\n",
        ]


def test_query_takes_filters_pipes_and_several_statements(weft):
    path = save(weft, *REQUEST)
    sql = "create temp view s as select name from slice; select * from s; select 1 as n where 0;"
    done = weft.run("query", "-", "--pid", 20, sql, input=path.read_text())
    assert done.stdout == "name\nserve\n\nn\n"
    assert rows(weft, path, "-- from a file\r\nselect 1 where 0;\r\n") == []


def test_query_without_a_file_reads_the_live_buffer(weft):
    sql = "select name, pid, count(*), data like '%puppet.c:%' as here from callstack"
    sql += " join data_dict d on d.id = source_id group by 1"
    weft.run("query", sql, status=3)
    weft.daemon()
    pid = weft.puppet("spans 3").pid
    assert weft.run("query", sql).stdout == f"name\tpid\tcount(*)\there\nquery\t{pid}\t3\t1\n"


def test_query_explains_mistakes_and_changes_no_database(weft):
    weft.run("convert", save(weft, *REQUEST), "-o", "out.db")
    before = (weft.tmp / "out.db").read_bytes()
    for status, message, *arguments in [
        (1, "no such column: nme", "absent.json", "select nme from slice"),
        (1, "would change the trace", "out.db", "delete from callstack"),
        (2, "give the SQL last", "select 1", "out.db"),
        (2, "give the SQL last", "out.db"),
    ]:
        done = weft.run("query", *arguments, status=status)
        assert message in done.stderr and not done.stdout
    assert (weft.tmp / "out.db").read_bytes() == before


def test_folded_stacks_weigh_spans_by_self_time(weft):
    odd = [mark(20, 101, "B|20|a;b\x1b 12", comm="store"), mark(20, 103, "E", comm="store")]
    weft.run("convert", save(weft, *REQUEST, *odd), "-o", "out.folded")
    assert (weft.tmp / "out.folded").read_text().splitlines() == [
        "shop;io_1;load 30000",
        "shop;io_1;load;call 30000",
        "store;serve 10000",
        "shop;(async);upload 25000",
        "shop;(async);draw 25000",
        "shop;stuck 13000",
        "store;a\\x3bb\\x1b_12 2000",
    ]

"""SQLite out and back in: rows a second beside Python's sqlite3 module, and bounded memory."""

import json
import sqlite3
import time
from contextlib import closing
from pathlib import Path

from run import Bench

SPANS = 1_000_000


def write_text(path: Path, spans: int, args: str) -> None:
    """Pairs of nested spans on eight threads; `args` may use {i}."""
    with path.open("w") as out:
        out.write("# tracer: nop\n")
        for i in range(spans // 2):
            start = f" worker-{101 + i % 8} (100) [000] .... {100 + i // 100_000}.{i % 100_000:05}"
            out.write(
                f"{start}1: tracing_mark_write: B|100|H:request {i % 50}|I62{args.format(i=i)}\n"
                f"{start}2: tracing_mark_write: B|100|H:query|I62\n"
                f"{start}3: tracing_mark_write: E|100|I62\n"
                f"{start}4: tracing_mark_write: E|100|I62\n"
            )


def count(bench: Bench, sql: str) -> int:
    return int(bench.run("weft", "query", "out.db", sql).stdout.split()[-1])


def python_rows_per_s(bench: Bench) -> float:
    """The same rows, already in memory, through one executemany()."""
    with closing(sqlite3.connect(bench.tmp / "out.db")) as db:
        (schema,) = db.execute("select sql from sqlite_master where name = 'callstack'").fetchone()
        rows = db.execute("select * from callstack limit 200000").fetchall()
    with closing(sqlite3.connect(bench.tmp / "python.db")) as db:
        db.executescript(f"pragma journal_mode = off; pragma synchronous = off; {schema}")
        start = time.perf_counter()
        db.executemany(f"insert into callstack values ({','.join('?' * len(rows[0]))})", rows)
        db.commit()
        return len(rows) / (time.perf_counter() - start)


def read_back(bench: Bench, name: str, written_s: float) -> None:
    cost = bench.best_of(3, "weft", "report", "out.db", "--json")
    assert json.loads(cost.stdout)["totals"]["spans"] == SPANS
    note = f"{SPANS / cost.wall_s / 1e6:.1f} M spans/s, with a report"
    ratio = cost.wall_s / written_s
    bench.record(f"{name}, read against written", ratio, "x", at_most=2, note=note)
    bench.record(f"{name}, read, peak memory", cost.peak_mib, "MiB", at_most=256)


def convert(bench: Bench, name: str, args: str) -> float:
    write_text(bench.tmp / "in.txt", SPANS, args)
    bench.run("weft", "convert", "in.txt", "-o", "in.pftrace")
    cost = bench.best_of(3, "weft", "convert", "in.pftrace", "-o", "out.db")
    assert count(bench, "select count(*) from slice") == SPANS
    tables = ("callstack", "args", "data_dict")
    rows = count(bench, "select " + " + ".join(f"(select count(*) from {t})" for t in tables))
    bench.record(name, rows / cost.wall_s / 1e6, "M rows/s", at_least=1, note="reading included")
    bench.record(f"{name}, peak memory", cost.peak_mib, "MiB", at_most=256)
    read_back(bench, name, cost.wall_s)
    return rows / cost.wall_s


def measure(bench: Bench) -> None:
    convert(bench, "SQLite, spans with arguments", "|id={i},path=/item/{i}")
    ours = convert(bench, "SQLite, plain spans", "")
    bench.record("SQLite, against Python's executemany", ours / python_rows_per_s(bench), "x")

    cost = bench.best_of(3, "weft", "convert", "in.txt", "-o", "out.txt")
    with (bench.tmp / "out.txt").open("rb") as out:
        assert sum(b"|100|" in line for line in out) == 2 * SPANS
    bench.record("systrace text, read and written", 2 * SPANS / cost.wall_s / 1e6, "M lines/s")

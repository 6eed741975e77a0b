"""What every command that writes a trace promises about the file, and what it says."""

import fcntl
import json
import os
import pty
import resource
import signal
import stat
import subprocess
import zlib

import pytest
from harness import events, load_json, wait_until
from protobuf import message

SPANS = 20000


@pytest.fixture
def big(weft):
    """Nine tenths of the spans come in the first hundredth of the time."""
    times = [i if i < SPANS * 0.9 else 100 * i for i in range(SPANS)]
    spans = [
        {"ph": "X", "name": "s", "pid": 1, "tid": 1, "ts": ts, "dur": 0.5, "args": {"i": i}}
        for i, ts in enumerate(times)
    ]
    (weft.tmp / "in.json").write_text(json.dumps(spans))
    return weft


def files(weft):
    return sorted(path.name for path in weft.tmp.iterdir())


@pytest.mark.parametrize("name", ["out.pftrace", "out.json", "OUT.JSON.GZ", "out.db", "out.txt"])
def test_max_size_keeps_the_newest_events_that_fit(big, name):
    big.run("convert", "in.json", "-o", name)
    limit = (big.tmp / name).stat().st_size // 3
    done = big.run("convert", "in.json", "-o", name, "--max-size", limit)
    assert 0.85 * limit < (big.tmp / name).stat().st_size <= limit
    assert "left out the oldest" in done.stderr
    sql = "select count(*), max(ts) - min(ts) from slice"
    count, width = map(int, big.run("query", name, sql).stdout.split()[-2:])
    assert width == (100 * (SPANS - 1) - (SPANS - count)) * 1000
    assert files(big) == sorted(["in.json", name])


def test_max_size_changes_nothing_that_fits_and_refuses_the_impossible(big):
    big.run("convert", "in.json", "-o", "all.json", "--max-size", "1g")
    assert len(events(load_json(big.tmp / "all.json"), "X")) == SPANS
    done = big.run("convert", "in.json", "-o", "none.json", "--max-size", "100", status=1)
    assert "raise --max-size" in done.stderr and "none.json" not in files(big)


def test_gzip_is_one_member_with_the_same_bytes(big):
    big.run("convert", "in.json", "-o", "out.pftrace")
    big.run("convert", "in.json", "-o", "out.pftrace.gz")
    member = zlib.decompressobj(31)
    data = member.decompress((big.tmp / "out.pftrace.gz").read_bytes())
    assert member.eof and data == (big.tmp / "out.pftrace").read_bytes()


@pytest.mark.parametrize("name", ["out.json", "out.db"])
def test_a_failed_write_keeps_the_old_file(big, name):
    (big.tmp / name).write_text("old")

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (700_000, 700_000))

    done = big.run("convert", "in.json", "-o", name, status=1, preexec_fn=limit)
    assert f"cannot write {name}" in done.stderr
    assert (big.tmp / name).read_text() == "old" and files(big) == ["in.json", name]


def test_a_full_device_is_an_error(big):
    assert "No space" in big.run("convert", "in.json", "-o", "/dev/full", status=1).stderr


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_a_killed_export_leaves_no_file(weft, number):
    child = weft.spawn("weft", "convert", "-", "-o", "out.json")
    # More than a pipe holds, so the output is open once this returns.
    child.stdin.write("[" + '{"ph": "i", "name": "a", "pid": 1, "tid": 1, "ts": 1},' * 5000)
    child.stdin.flush()
    child.send_signal(number)
    child.stdin.close()
    assert child.wait() != 0 and files(weft) == []


def test_ctrl_c_removes_the_scratch_file_of_a_database(big):
    scratch = big.tmp / "scratch"
    scratch.mkdir()
    big.env["TMPDIR"] = str(scratch)
    child = big.spawn(
        *("weft", "convert", "in.json", "-o", "-", "--format", "db"),
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    assert os.read(child.stdout.fileno(), 6) == b"SQLite" and list(scratch.iterdir())
    child.send_signal(signal.SIGINT)
    assert child.wait() == -signal.SIGINT and not list(scratch.iterdir())


def test_a_link_is_followed_and_the_file_is_private(big):
    (big.tmp / "far").mkdir()
    (big.tmp / "link.json").symlink_to("far/real.json")
    for _ in ("dangling", "existing"):
        big.run("convert", "in.json", "-o", "link.json")
        assert (big.tmp / "link.json").is_symlink()
        assert stat.S_IMODE((big.tmp / "far/real.json").stat().st_mode) == 0o600


def test_binary_is_refused_on_a_terminal(big):
    near, far = pty.openpty()
    options = {"capture_output": False, "stdout": far, "stderr": subprocess.PIPE}
    assert "terminal" in big.run("convert", "in.json", "-o", "-", status=2, **options).stderr
    os.close(near)
    os.close(far)


def test_a_slow_export_shows_progress_on_a_terminal(weft):
    spans = [{"ph": "i", "name": "s", "pid": 1, "tid": 1, "ts": i} for i in range(70000)]
    (weft.tmp / "in.json").write_text(json.dumps(spans))
    near, far = pty.openpty()
    fcntl.fcntl(near, fcntl.F_SETFL, os.O_NONBLOCK)
    weft.env["TERM"] = "xterm"
    child = weft.spawn("weft", "convert", "in.json", "-o", "-", "--format", "json", stderr=far)
    child.stdout.read(1)
    with pytest.raises(subprocess.TimeoutExpired):
        child.wait(0.5)
    child.stdout.read()
    assert child.wait() == 0
    shown = bytearray()

    def complete():
        try:
            shown.extend(os.read(near, 65536))
        except BlockingIOError:
            pass
        return b"wrote" in shown

    wait_until(complete)
    assert b"\rweft: writing [==" in shown and b"\r\x1b[Kweft: wrote" in shown
    os.close(near)
    os.close(far)


def test_it_says_what_it_wrote_or_why_that_is_nothing(big):
    done = big.run("convert", "in.json", "-o", "out.pftrace")
    assert "40,000 events from 1 process" in done.stderr and "ui.perfetto.dev" in done.stderr
    done = big.run("convert", "in.json", "-o", "out.pftrace", "--level", "critical")
    assert "empty: the filter left out all 40,000 events" in done.stderr


def test_large_json_is_warned_of_once(weft):
    name = "n" * 4000
    packets = [{"ph": "i", "name": name, "pid": 1, "tid": 1, "ts": 0}]
    (weft.tmp / "in.json").write_text(json.dumps(packets))
    done = weft.run("convert", "in.json", "-o", "/dev/null", "--format", "json")
    assert "will pass" not in done.stderr
    first = {10: 1, 13: 1, 12: {2: {1: 1, 2: name}}}
    instant = message({1: {8: 1, 10: 1, 11: {9: 3, 10: 1}}})
    (weft.tmp / "in.pftrace").write_bytes(message({1: first}) + instant * 80000)
    done = weft.run("convert", "in.pftrace", "-o", "/dev/null", "--format", "json")
    assert done.stderr.count("will pass 256 MiB") == 1

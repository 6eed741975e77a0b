"""`weft doctor` names the reason why a program is not showing up."""

import json
import os
import resource

import rogue
from harness import needs_root
from rogue import ALICE, BOB, user


def problems(weft, pid=None, status=1, **options):
    """The text of each problem, by the name of its check."""
    chosen = ["--pid", pid] if pid else []
    report = json.loads(weft.run("doctor", "--json", *chosen, status=status, **options).stdout)
    return {row["check"]: row["text"] for row in report["findings"] if row["verdict"] == "problem"}


def test_all_is_well(weft):
    weft.daemon()
    puppet = weft.puppet("instant x")
    assert not problems(weft, status=0)
    assert "has 1 of its events" in weft.run("doctor", "--pid", puppet.pid).stdout
    puppet.exit()
    assert "has exited" in weft.run("doctor", "--pid", puppet.pid).stdout


def test_no_daemon_or_an_untrusted_directory(weft):
    assert "weft start" in problems(weft, status=3)["daemon"]
    weft.dir.mkdir()
    weft.dir.chmod(0o777)
    assert "not trusted" in problems(weft, status=3)["directory"]


def test_stopped_recording_and_a_missing_socket(weft):
    weft.daemon("--paused")
    (weft.dir / "clients/events.sock").unlink()
    assert set(problems(weft)) == {"recording", "permissions"}


def test_no_such_process_no_library_or_no_event_yet(weft):
    weft.daemon()
    assert "no process" in problems(weft, 2**31 - 1)["process"]
    assert "does not link libweft" in problems(weft, weft.spawn("cat").pid)["library"]
    assert "no trace point" in problems(weft, weft.puppet("sleep 0").pid)["events"]


def test_another_runtime_directory(weft):
    weft.daemon()
    elsewhere = str(weft.base / "else\x1bwhere")
    puppet = weft.puppet("instant x", env={**weft.env, "WEFT_DIR": elsewhere})
    assert elsewhere in problems(weft, puppet.pid)["directory"]
    assert "\x1b" not in weft.run("doctor", "--pid", puppet.pid, status=1).stdout


def test_categories_that_are_off(weft):
    weft.daemon("--categories", "other")
    text = problems(weft, weft.puppet("categories").pid)["categories"]
    assert "off: db at level debug, db, net, net.verbose (" in text


def test_a_pool_that_cannot_be_made(weft):
    weft.daemon()
    puppet = weft.puppet("sleep 0")
    resource.prlimit(puppet.pid, resource.RLIMIT_FSIZE, (4096, 4096))
    assert "ulimit -f" in problems(weft, puppet.pid)["pool"]
    assert "File too large" in problems(weft, puppet.do("instant x").pid)["refused"]
    puppet = weft.puppet("sleep 0")
    resource.prlimit(puppet.pid, resource.RLIMIT_NOFILE, (3, 3))
    assert "ulimit -n" in problems(weft, puppet.do("instant x").pid)["pool"]


def test_a_refusal_for_a_quota_or_a_later_protocol(weft):
    weft.daemon("--user-connections", "1")
    assert rogue.greet(weft, [], version=2).recv(1) == b""
    assert "protocol version 2" in problems(weft, os.getpid())["refused"]
    weft.puppet("instant x")
    assert "user-connections" in problems(weft, weft.puppet("instant x").pid)["refused"]


@needs_root
def test_permissions(weft):
    weft.daemon()
    other = weft.puppet("instant x", **user(weft, BOB))
    assert "only your own" in problems(weft, other.pid, **user(weft, ALICE))["permissions"]
    weft.dir.chmod(0o700)
    shut_out = weft.puppet("instant x", **user(weft, BOB))
    assert "is closed" in problems(weft, shut_out.pid)["permissions"]

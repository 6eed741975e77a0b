"""Under a daemon that serves several users, each sees and affects only their own."""

import os
import shutil
import signal
import socket
import stat

import pytest
import rogue
from harness import events, needs_root, wait_until
from rogue import ADMINS, ALICE, BOB, CAROL, Control, Pool, being, refusals, user

pytestmark = needs_root


def dumped(weft, who):
    return weft.run("dump", "-o", "-", "--format", "json", **who).stdout


def test_users_see_their_own_processes_and_admins_see_all(weft):
    weft.daemon("--admin-group", ADMINS)
    alice, bob, admin = user(weft, ALICE), user(weft, BOB), user(weft, CAROL, [ADMINS])
    mine = weft.puppet("instant of-alice", **alice)
    weft.puppet("name of-bob", "instant of-bob", "spans 100000", **bob)
    weft.puppet("instant of-root")
    assert Pool(uid=BOB).set(lost=1 << 63).send(weft).socket.recv(1) == b""

    text, status = dumped(weft, alice), weft.status(**alice)
    assert "of-alice" in text and "of-bob" not in text and "of-root" not in text
    assert [row["pid"] for row in status["processes"]] == [mine.pid]
    assert status["events"]["emitted"] == 1 and status["buffer"]["used"] < 8192
    assert not status["refused"] and "corrupt" in refusals(weft, **bob)
    assert b"of-bob" not in Control(weft, ALICE).ask("snapshot")["file"].read()
    assert all(name in dumped(weft, admin) for name in ("of-alice", "of-bob", "of-root"))


def test_one_users_metadata_does_not_replace_anothers(weft):
    weft.daemon()
    weft.puppet("rank 0", "rank 1", **user(weft, ALICE))
    weft.puppet("rank 2", **user(weft, BOB))
    trace = weft.dump()
    assert (trace["rank"], trace[f"rank (uid {BOB})"]) == (1, 2)
    weft.puppet("rank 3")
    trace = weft.dump()
    assert (trace["distributedInfo"]["rank"], trace[f"rank (uid {ALICE})"]) == (3, 1)


def test_only_admins_control_the_daemon(weft):
    weft.daemon("--admin-group", ADMINS)
    for command in ("start", "stop", "clear", "shutdown"):
        assert "weft record" in weft.run(command, status=1, **user(weft, ALICE)).stderr
    weft.run("stop", **user(weft, CAROL, [ADMINS]))
    assert not weft.status()["recording"]


def test_a_capture_switches_on_and_holds_only_its_users_processes(weft):
    weft.daemon("--paused")
    control = Control(weft, ALICE)
    assert "error" not in control.ask("capture", level="debug")
    mine = weft.puppet("instant of-alice", **user(weft, ALICE))
    other = weft.puppet("instant of-bob", **user(weft, BOB))
    assert [row["pid"] for row in weft.status()["processes"]] == [mine.pid]
    weft.run("start")
    other.do("instant of-bob")
    captured = control.ask("cut")["file"].read()
    assert b"of-alice" in captured and b"of-bob" not in captured


def test_users_filters_leave_room_on_the_state_page(weft):
    weft.daemon()
    controls = [Control(weft, uid) for uid in range(ALICE, ALICE + 8) for _ in range(2)]
    replies = [control.ask("capture", categories="x" * 1000) for control in controls]
    assert ["error" in reply for reply in replies[:3]] == [False, True, False]
    assert "error" not in Control(weft).ask("capture", categories="x" * 1000)


def test_one_users_refusals_do_not_hide_anothers(weft):
    weft.daemon()
    assert Pool(uid=ALICE).set(lost=1 << 63).send(weft).socket.recv(1) == b""
    for version in range(2, 40):
        rogue.greet(weft, [], version=version, uid=BOB).recv(1)
    assert "corrupt" in refusals(weft, **user(weft, ALICE))


def test_the_store_is_private_and_dumps_are_for_admins(weft):
    daemon = weft.daemon("--admin-group", ADMINS)
    weft.puppet("instant secret")
    daemon.send_signal(signal.SIGUSR1)
    dump = wait_until(lambda: next(weft.dir.glob("dumps/*.pftrace"), None))
    wait_until(lambda: dump.stat().st_mode & stat.S_IRGRP)
    admin = user(weft, CAROL, [ADMINS])
    assert "secret" in weft.call("cat", dump, **admin).stdout
    weft.call("cat", weft.dir / "store", status=1, **admin)
    for path in (dump, dump.parent, weft.dir / "store"):
        assert "Permission denied" in weft.call("cat", path, status=1, **user(weft, BOB)).stderr
    with being(BOB), pytest.raises(PermissionError):
        open(weft.dir / "clients/state", "r+b")


def test_a_directory_planted_by_another_user_is_refused_by_all(weft):
    alice, bob = user(weft, ALICE), user(weft, BOB)
    weft.base.chmod(0o1777)
    with open(weft.tmp / "planted.log", "w") as log:
        weft.spawn("weftd", stderr=log, **bob)
    wait_until(lambda: weft.run("status", status=None, **bob).returncode == 0)
    weft.dir.chmod(0o755)
    for who in (alice, {}):
        weft.call("puppet", "instant secret", **who)
        for command in (["weftd"], ["weft", "status"], ["weft", "start"]):
            assert "refusing" in weft.call(*command, status=1, **who).stderr
    assert not weft.status(**bob)["processes"]


def test_a_state_page_planted_by_another_user_is_refused_and_replaced(weft):
    daemon = weft.daemon()
    os.chown(weft.dir / "clients/state", BOB, BOB)
    weft.call("puppet", "instant secret")
    assert not weft.status()["processes"]
    daemon.terminate()
    daemon.wait()
    weft.daemon()
    weft.call("puppet", "instant fine")
    assert events(weft.dump(), "i", "fine")


def test_a_socket_planted_by_another_user_is_told_nothing(weft):
    weft.daemon()
    home, planted = user(weft, BOB)["cwd"], []
    for name, kind in (
        ("clients/events.sock", socket.SOCK_SEQPACKET),
        ("control.sock", socket.SOCK_STREAM),
    ):
        with being(BOB):
            planted.append(socket.socket(socket.AF_UNIX, kind))
            planted[-1].bind(str(home / "socket"))
            planted[-1].listen()
        shutil.move(home / "socket", weft.dir / name)
    weft.call("puppet", "instant secret")
    assert "refusing" in weft.run("status", status=1).stderr
    assert [listener.accept()[0].recv(64) for listener in planted] == [b"", b""]


def test_fetching_a_dump_neither_changes_it_nor_uses_up_a_quota(weft):
    weft.daemon("--admin-group", ADMINS, "--user-snapshots", "1")
    weft.puppet("trigger now", **user(weft, ALICE))
    control = Control(weft, ALICE)
    (row,) = wait_until(lambda: control.ask("dumps")["dumps"])
    assert len(control.ask("fetch", file=row["file"])["file"].read()) == row["size"]
    assert "file" in control.ask("snapshot")
    assert stat.S_IMODE(os.stat(row["path"]).st_mode) == 0o640
    assert "error" in Control(weft, BOB).ask("fetch", file=row["file"])


def test_a_flow_joins_its_own_users_origin_before_anothers(weft):
    weft.daemon()
    alice, server, bob = (weft.puppet(**user(weft, uid)) for uid in (ALICE, ALICE, BOB))
    for puppet, flow in [(alice, "out"), (bob, "out"), (server, "in"), (alice, "in")]:
        puppet.do("begin work", f"flow_{flow} 1", "end")
    trace = weft.dump()
    origins = {event["id"]: event["pid"] for event in events(trace, "s")}
    arrows = [(origins[event["id"]], event["pid"]) for event in events(trace, "f")]
    assert arrows == [(alice.pid, server.pid), (bob.pid, alice.pid)]

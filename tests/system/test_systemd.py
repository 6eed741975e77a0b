"""The units, and the daemon under socket activation. tests/tools/boot-test runs them for real."""

import os
import re
import shutil
import signal
import socket
from pathlib import Path

import pytest
from harness import BUILD, SOURCE, events, wait_until

needs_systemd = pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd")


@pytest.fixture
def manager(weft):
    """The socket on which the daemon reports its state."""
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as notify:
        notify.bind(str(weft.base / "notify"))
        notify.settimeout(60)
        weft.env["NOTIFY_SOCKET"] = notify.getsockname()
        yield notify


def install_units(weft, folder):
    text = (SOURCE / folder / "weftd.service.in").read_text()
    (weft.tmp / "weftd.service").write_text(text.replace("@bindir@", str(BUILD)))
    for path in (SOURCE / folder).glob("*.socket"):
        shutil.copy(path, weft.tmp)
    return sorted(weft.tmp.glob("weftd*.s*"))


@needs_systemd
@pytest.mark.parametrize("folder", ["systemd", "systemd/user"])
def test_units_verify_without_a_word(weft, folder):
    done = weft.call("systemd-analyze", "verify", "--man=no", *install_units(weft, folder))
    assert done.stdout + done.stderr == ""


@needs_systemd
def test_the_service_is_hardened(weft):
    install_units(weft, "systemd")
    report = weft.call("systemd-analyze", "security", "--offline=true", "./weftd.service").stdout
    assert float(re.search(r"exposure level for \S+ ([\d.]+)", report)[1]) <= 2.0


def test_the_manager_hears_of_readiness_health_reload_and_stop(weft, manager):
    weft.env["WATCHDOG_USEC"] = "3000000"
    daemon = weft.spawn("weftd")
    assert manager.recv(64) == b"READY=1"
    assert weft.status()["recording"]
    assert manager.recv(64) == b"WATCHDOG=1"
    news = (state for state in iter(lambda: manager.recv(64), None) if state != b"WATCHDOG=1")
    daemon.send_signal(signal.SIGHUP)
    assert [next(news), next(news)] == [b"RELOADING=1", b"READY=1"]
    daemon.terminate()
    assert next(news) == b"STOPPING=1" and daemon.wait() == 0


def test_a_private_daemon_does_not_speak_for_its_callers_service(weft, manager):
    weft.run("record", "-o", "out.json", "--", "true")
    manager.setblocking(False)
    with pytest.raises(BlockingIOError):
        manager.recv(64)


def own_sockets(weft):
    lines = Path("/proc/net/unix").read_text(errors="replace").splitlines()
    return "\n".join(line for line in lines if str(weft.dir) in line)


def activator(weft, *names, options=()):
    (weft.dir / "clients").mkdir(0o755, parents=True)
    listens = [f"--listen={weft.dir / name}" for name in names]
    passed = [f"--setenv={name}" for name in ("WEFT_DIR", "XDG_CONFIG_HOME")]
    child = weft.spawn("systemd-socket-activate", *options, *listens, *passed, BUILD / "weftd")
    wait_until(lambda: re.search(f" 00010000 .*{names[-1]}", own_sockets(weft)))
    return child


@needs_systemd
def test_a_command_activates_the_daemon_and_a_program_does_not(weft):
    daemon = activator(weft, "clients/text.sock", "control.sock")
    weft.call("puppet", "instant early")
    assert not (weft.dir / "store").exists()
    weft.run("start")
    weft.call("puppet", "instant late")
    assert weft.status()["pid"] == daemon.pid and events(weft.dump(), "i", "late")
    assert "systemctl stop weftd" in weft.run("shutdown", status=1).stderr
    daemon.terminate()
    assert daemon.wait() == 0 and (weft.dir / "control.sock").is_socket()


@needs_systemd
def test_the_events_socket_can_be_inherited(weft):
    path = weft.dir / "clients/events.sock"
    activator(weft, "clients/events.sock", options=["--seqpacket"])
    inode = path.stat().st_ino
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as peer:
        peer.connect(str(path))
    wait_until(lambda: weft.run("status", status=None).returncode == 0)
    weft.call("puppet", "instant inherited")
    assert events(weft.dump(), "i", "inherited") and path.stat().st_ino == inode


def test_signals_and_triggers_still_dump_after_an_upgrade(weft):
    programs = weft.tmp / "bin"
    programs.mkdir()
    for name in ("weft", "weftd"):
        shutil.copy(BUILD / name, programs)
    daemon = weft.daemon(executable=programs / "weftd")
    puppet = weft.puppet("instant kept")
    for name in ("weft", "weftd"):
        os.replace(shutil.copy("/bin/false", programs / "new"), programs / name)
    daemon.send_signal(signal.SIGUSR1)
    puppet.do("trigger now")
    wait_until(lambda: len(list(weft.dir.glob("dumps/*.pftrace"))) == 2)
    assert all(b"kept" in path.read_bytes() for path in weft.dir.glob("dumps/*.pftrace"))


def test_a_daemon_that_a_service_starts_does_not_speak_for_it(weft, manager):
    weft.run("start")
    weft.run("shutdown")
    manager.setblocking(False)
    with pytest.raises(BlockingIOError):
        manager.recv(99)

"""The config file: what it sets, how mistakes are reported, and reloading."""

import re
import signal

import pytest
from harness import SOURCE, events, wait_until


def write(weft, text):
    path = weft.tmp / "config/weft/weftd.conf"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())
    return path


def reload(weft, daemon):
    before = weft.log().count("reloaded")
    daemon.send_signal(signal.SIGHUP)
    wait_until(lambda: weft.log().count("reloaded") > before)


def test_file_works_as_people_save_it_and_the_command_line_wins(weft):
    categories = ",".join(f"category{n}" for n in range(60))
    write(
        weft,
        "\ufeff; ours\r\n [Daemon] \r\n\r\n  Buffer = 2MB  # small\r\n\tDUMP_DIR: '/a b'\r\n"
        f'level=debug\r\npaused = No\r\ncategories = "{categories}"',
    )
    weft.daemon("--level", "critical")
    status = weft.status()
    assert status["buffer"]["size"] == 2 << 20 and status["recording"]
    assert (status["dump_dir"], status["level"]) == ("/a b", "critical")
    assert status["categories"] == categories


@pytest.mark.parametrize(
    "line, message",
    [
        ("bufer = 1M", "did you mean 'buffer'"),
        ("buffer = lots", "buffer cannot be 'lots'"),
        ("paused", "write 'key = value'"),
        ("paused = maybe", "yes or no"),
        ("private = yes", "has no key 'private'"),
        ("[deamon]", "did you mean [daemon]"),
        ("[daemon", "write 'key = value'"),
        ("[daemon]", "already"),
        ("dump-dir = " + "x" * 5000, "longer than"),
        ("b\0u\0", "UTF-8"),
    ],
    ids=lambda text: ascii(text[:14]),
)
def test_mistake_is_named_with_its_line(weft, line, message):
    path = write(weft, f"# one\r\nlevel = info\n{line}\n")
    error = weft.call("weftd", "--check-config", status=2).stderr
    assert f"{path}:3: " in error and message in error
    assert not weft.dir.exists()


def test_only_a_named_file_must_exist(weft):
    assert "absent" in weft.call("weftd", "--check-config").stdout
    assert "No such file" in weft.call("weftd", "--config", "nothing", status=2).stderr


def test_private_daemon_reads_no_file(weft):
    write(weft, "nonsense")
    weft.run("record", "-o", "out.json", "--", "true")


def test_shipped_file_is_right_with_every_default_switched_on(weft):
    text = re.sub(r"(?m)^#(?=\S)", "", (SOURCE / "systemd/weftd.conf").read_text())
    assert "is right" in weft.call("weftd", "--check-config", "--config", write(weft, text)).stdout
    options = set(re.findall(r"(?m)^ +--([a-z-]+)", weft.call("weftd", "--help").stdout))
    keys = set(re.findall(r"(?m)^([a-z-]+) =", text))
    assert options - keys == {"config", "check-config", "private", "version"}


def test_reload_applies_a_good_file_and_ignores_a_bad_one(weft):
    write(weft, "categories = other\n")
    daemon = weft.daemon()
    puppet = weft.puppet("instant before")
    write(weft, "buffer = 1M\ndump-dir = /new\n")
    reload(weft, daemon)
    assert "'buffer' takes effect when the daemon is restarted" in weft.log()
    write(weft, "categories = other\nlevel = loud\n")
    reload(weft, daemon)
    assert "weftd.conf:2: level cannot be 'loud'" in weft.log()
    puppet.do("instant after")
    trace = weft.dump()
    assert events(trace, "i", "after") and not events(trace, "i", "before")
    assert weft.status()["dump_dir"] == "/new"

"""Mixed load, with dumps and restarts, leaves memory and descriptors flat."""

import itertools
import signal
import time

import pytest
from harness import scaled, wait_until
from safety import counts, end, finish, started, tell, usage, without_quarantine

BUFFER = ["--buffer", "4M"]
EACH, THREADS, LIVES = 5000, 4, 20


def growth(readings):
    """From the highest in the first third to the lowest in the last, so noise does not count."""
    third = len(readings) // 3
    return [min(column[-third:]) - max(column[:third]) for column in zip(*readings)]


@pytest.mark.soak
def test_mixed_load_with_dumps_and_restarts_stays_flat_and_exact(weft):
    env = without_quarantine(weft)
    daemon = weft.daemon(*BUFFER, env=env)
    steady = started(weft, "guest-plain", "counts", 20)
    mixer = weft.spawn("guest-plain", "mixes", THREADS)
    formats = itertools.cycle(["pftrace", "json", "db", "txt.gz"])
    emitted = 0

    def one_round():
        nonlocal emitted
        tell(mixer, EACH)
        weft.call("guest-plain", "short_lives", LIVES)
        killed = weft.puppet("spans 20000", "begin open")
        end(killed.process)
        emitted += THREADS * (1 + 4 * EACH) + 2 * LIVES + 40_001
        weft.run("dump", "-o", f"dump.{next(formats)}")
        time.sleep(scaled(0, 0.5))
        weft.status()
        return usage(daemon.pid), usage(steady.pid), usage(mixer.pid)

    def rounds(seconds, after_each=lambda: None):
        until, readings = time.monotonic() + seconds, []
        while len(readings) < 3 or time.monotonic() < until:
            readings.append(one_round())
            after_each()
        return readings

    def restart():
        nonlocal daemon
        end(daemon, signal.SIGKILL)
        daemon = weft.daemon(*BUFFER, env=env)

    # A leak in the daemon shows only while one lives on, and one in the library across restarts.
    restarting = rounds(scaled(0, 180), restart)
    lasting = rounds(scaled(0, 420))
    found = {
        "daemon": growth([reading[0] for reading in lasting]),
        "steady": growth([reading[1] for reading in restarting + lasting]),
        "mixer": growth([reading[2] for reading in restarting + lasting]),
    }
    print(f"{len(restarting)} restarts, {len(restarting + lasting)} dumps; KiB, maps, fds: {found}")
    for private_kib, mappings, descriptors in found.values():
        assert private_kib < 2048 and mappings <= 8 and descriptors <= 1
    emitted += int(finish(steady))
    finish(mixer)
    wait_until(lambda: sum(counts(weft)) == emitted, 5)

"""No client can crash, hang, bloat or fool the daemon or the CLI."""

import contextlib
import fcntl
import mmap
import os
import random
import resource
import signal
import socket
import struct
import subprocess
import sys
from pathlib import Path

import pytest
import rogue
from harness import events, needs_root, scaled, wait_until
from rogue import ALICE, BOB, Control, Pool, refusals


def still_serves(weft, **options):
    puppet = weft.puppet("instant healthy", **options)
    assert events(weft.dump("--pid", puppet.pid), "i", "healthy")


def descriptors(daemon):
    return len(os.listdir(f"/proc/{daemon.pid}/fd"))


@contextlib.contextmanager
def stopped(daemon):
    daemon.send_signal(signal.SIGSTOP)
    wait_until(lambda: ") T" in Path(f"/proc/{daemon.pid}/stat").read_text())
    yield
    daemon.send_signal(signal.SIGCONT)


def limit_files(count):
    return lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (count, count))


def test_bad_greetings_are_refused_with_their_cause_and_leave_nothing_open(weft):
    daemon = weft.daemon()
    Control(weft).ask("status")
    before = descriptors(daemon)
    sealed = rogue.memfd(1 << 20)
    cases = [
        ([rogue.memfd(1 << 20, seals=0)], "not a sealed memfd"),
        ([rogue.memfd(1 << 40)], "impossible size"),
        ([rogue.memfd(1 << 20, seals=rogue.SEALS | fcntl.F_SEAL_WRITE)], "cannot be mapped"),
        ([], "sent no pool"),
    ]
    with contextlib.suppress(OSError):  # a kernel without huge pages
        cases.append(([rogue.memfd(1 << 30, flags=os.MFD_HUGETLB)], "not ordinary shared"))
    for fds, why in cases:
        assert rogue.greet(weft, fds + [sealed] * 200 * len(fds)).recv(1) == b""
        assert why in refusals(weft)
    assert rogue.greet(weft, [sealed], version=99).recv(1) == b""
    with rogue.events_socket(weft) as peer:
        peer.send(b"hello")
        assert peer.recv(1) == b""
    assert "version 99" in refusals(weft) and "does not speak" in refusals(weft)
    wait_until(lambda: descriptors(daemon) <= before)
    still_serves(weft)
    for fd in [sealed] + [fd for fds, _ in cases for fd in fds]:
        os.close(fd)


@pytest.mark.parametrize(
    "lie",
    [
        lambda pool: pool.fill(1, size=rogue.CHUNK + 4),
        lambda pool: pool.fill(1, size=8, events=3),
        lambda pool: pool.set(names_reserved=1 << 31),
        lambda pool: pool.set(hits_used=1 << 31),
        lambda pool: pool.set(lost=1 << 63),
    ],
    ids=["size", "events", "names", "hits", "lost"],
)
def test_a_pool_that_lies_is_dropped(weft, lie):
    weft.daemon()
    pool = lie(Pool()).send(weft)
    assert "corrupt" in refusals(weft) and pool.socket.recv(1) == b""
    assert weft.status()["events"]["emitted"] == 0


def test_a_pool_that_is_rewritten_and_punched_while_it_is_read_harms_nobody(weft):
    weft.daemon("--buffer", "2M")
    control, dice = Control(weft), random.Random(1)
    for _ in range(scaled(60, 20000)):
        pool = Pool().fill(20, size=4096, state=rogue.WRITING).set(names_reserved=4096).send(weft)
        control.send("status")
        for _ in range(300):
            start, size = dice.choice(
                [(256, 20), (pool.slots, 2560), (pool.names, 4096), (pool.chunks, 4096)]
            )
            pool.memory[start + dice.randrange(size)] = dice.choice([0, 1, 2, 3, 10, 255])
        pool.memory.madvise(mmap.MADV_REMOVE, dice.choice([0, pool.names, pool.chunks]), 65536)
        assert "events" in control.receive()
    still_serves(weft)
    weft.dump()
    weft.run("dump", "-o", "all.pftrace")


def test_holes_in_a_pool_are_not_filled_at_the_daemons_cost(weft):
    weft.daemon()
    pool = Pool(1 << 30)
    pool.set(chunks_used=pool.count).set_states(pool.count, rogue.WRITING)
    before = os.fstat(pool.fd).st_blocks
    pool.send(weft)
    assert "corrupt" in refusals(weft)
    assert (os.fstat(pool.fd).st_blocks - before) * 512 <= 65536


@needs_root
def test_a_flood_of_empty_chunks_does_not_hold_up_a_request(weft):
    daemon = weft.daemon("--buffer", "4M")
    control, pools = Control(weft), [Pool(1 << 30, ALICE) for _ in range(2)]
    with stopped(daemon):
        for pool in pools:
            pool.fill(pool.count).set(triggers=1).send(weft)
        control.send("status")
    status = control.receive()
    assert 0 < status["events"]["emitted"] < pools[0].count
    assert "come late" in status["refused"][0]["why"]
    wait_until(lambda: weft.status()["events"]["emitted"] == 2 * pools[0].count)


def test_a_request_waits_for_all_the_events_of_the_daemons_own_user(weft):
    daemon = weft.daemon("--buffer", "4M")
    control, pool = Control(weft), Pool(1 << 30)
    with stopped(daemon):
        pool.fill(20000).send(weft)
        control.send("status")
    assert control.receive()["events"]["emitted"] == 20000


def test_a_flood_of_text_does_not_hold_up_a_request(weft):
    daemon = weft.daemon()
    control, lines = Control(weft), b"C|1|" + b"x" * 1000 + b"|1\n"
    with stopped(daemon):
        streams, sent = [], 0
        while sent < 64 << 20 and len(streams) < 500:
            streams.append(rogue.connect(weft, "clients/text.sock", socket.SOCK_STREAM))
            streams[-1].setblocking(False)
            with contextlib.suppress(BlockingIOError):
                while True:
                    sent += streams[-1].send(lines * 16)
        control.send("status")
    assert control.receive()["events"]["emitted"] < sent // len(lines)
    wait_until(lambda: weft.status()["events"]["emitted"] == sent // len(lines))


def test_a_flood_of_names_does_not_hold_up_a_dump(weft):
    weft.daemon()
    pool = Pool(1 << 30).fill(20000, size=8)
    for i in range(20000):  # each chunk ends in a gap
        struct.pack_into("QQ", pool.memory, pool.slots + 128 * i + 32, 1, 1)
    metadata = [(36, "", n, struct.pack("=BQ", 1, n)) for n in range(150000)]
    flows = [(7, n, n, b"") for n in range(150000)]
    pool.name(metadata + flows).send(weft)
    assert "past 1000 keys" in weft.run("dump", "-o", "all.json").stderr
    still_serves(weft)


def test_a_chunk_that_was_passed_over_just_before_a_crash_is_counted_once(weft):
    weft.daemon("--buffer", "256K")
    pool = Pool(64 << 20).fill(1000, size=8, first=2).send(weft)
    assert weft.status()["events"]["emitted"] == 1000
    # What the next daemon finds: the last one passed over is still full, and so is an older one.
    last_passed_over = 2 + (1000 - 512) - 1
    pool.fill(1000, size=8, state=0, first=2000)
    for slot, sequence in enumerate((1, last_passed_over)):
        struct.pack_into("Q", pool.memory, pool.slots + 128 * slot + 8, sequence)
    with stopped(weft.children[0]):
        pool.set_states(1000, rogue.FULL)
    assert weft.status()["events"]["emitted"] == 1999


def test_a_lingering_socket_does_not_hold_the_loop(weft):
    daemon = weft.daemon()
    with socket.create_server(("127.0.0.1", 0)) as server:
        stuck = socket.create_connection(server.getsockname())
        stuck.setblocking(False)
        with contextlib.suppress(BlockingIOError):
            while True:
                stuck.send(bytes(65536))
        stuck.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 3600))
        with stopped(daemon):  # so that its copy is the last
            peer = rogue.greet(weft, [stuck.fileno()])
            stuck.close()
        assert peer.recv(1) == b""
        still_serves(weft)


@needs_root
def test_a_file_of_a_stalled_mount_holds_neither_the_loop_nor_a_dump(weft):
    if not os.access("/dev/fuse", os.W_OK):
        pytest.skip("it needs /dev/fuse")
    daemon = weft.daemon()
    before, mock = descriptors(daemon), Path(__file__).with_name("stalled_mount.py")
    weft.puppet("instant early")
    events_socket = weft.dir / "clients/events.sock"
    sender = weft.spawn("unshare", "--mount", sys.executable, mock, events_socket, 20)
    assert sender.stdout.readline() == "sent\n"
    assert any("cannot be closed" in row["why"] for row in weft.status()["refused"])
    assert len(os.listdir(f"/proc/{daemon.pid}/task")) == 1 + 16
    daemon.send_signal(signal.SIGUSR1)
    wait_until(lambda: list(weft.dir.glob("dumps/*.pftrace")))
    sender.stdin.close()
    wait_until(lambda: descriptors(daemon) < before + 8)
    still_serves(weft)


def test_a_source_cannot_be_taken_over_or_revived_by_its_id(weft):
    weft.daemon()
    victim = weft.puppet("instant mine")
    pool = next(
        path for path in Path(f"/proc/{victim.pid}/fd").iterdir() if "memfd" in os.readlink(path)
    )
    with open(pool, "rb") as file:
        (pool_id,) = struct.unpack("8xQ", file.read(16))
    for alive in (True, False):
        wait_until(lambda: [row["alive"] for row in weft.status()["processes"]] == [alive])
        assert rogue.greet(weft, [], pool_id).recv(1) == b""
        assert Pool(pool_id=pool_id).fill(1).send(weft).socket.recv(1) == b""
        (row,) = weft.status()["processes"]
        assert (row["pid"], row["alive"], row["events"]["emitted"]) == (victim.pid, alive, 1)
        victim.exit()
    assert "another process's" in refusals(weft)


@needs_root
def test_connections_are_limited_for_each_user(weft):
    weft.daemon("--user-connections", "3", "--user-requests", "2")
    silent = [rogue.events_socket(weft, ALICE) for _ in range(4)]
    assert silent[3].recv(1) == b"" and "raise user-connections" in refusals(weft)
    still_serves(weft, **rogue.user(weft, BOB))
    held = [Control(weft, ALICE) for _ in range(2)]
    assert "user-requests" in weft.run("status", status=1, **rogue.user(weft, ALICE)).stderr
    del held, silent
    weft.status()
    still_serves(weft, **rogue.user(weft, ALICE))


@needs_root
def test_a_refused_program_is_taken_with_all_its_events_once_there_is_room(weft):
    weft.daemon("--user-connections", "1")
    first = weft.puppet("instant first", **rogue.user(weft, ALICE))
    weft.status()
    second = weft.puppet("instant early", **rogue.user(weft, ALICE))
    assert "raise user-connections" in refusals(weft)
    first.exit()

    def is_taken():
        second.do("instant later")
        return second.pid in [row["pid"] for row in weft.status()["processes"]]

    wait_until(is_taken, timeout_s=10)
    assert "early" in [event["name"] for event in weft.dump()["traceEvents"]]


@needs_root
def test_a_user_cannot_take_the_descriptors_of_others_or_of_admins(weft):
    weft.daemon(preexec_fn=limit_files(160))
    pools = [Pool(uid=ALICE).send(weft) for _ in range(60)]
    assert "short of descriptors" in refusals(weft)
    still_serves(weft, **rogue.user(weft, BOB))
    pools += [Pool().send(weft) for _ in range(60)]
    assert events(weft.dump(), "i", "healthy")


def test_running_out_of_descriptors_is_survived(weft):
    daemon = weft.daemon(preexec_fn=limit_files(64))
    held = [Control(weft) for _ in range(80)]
    wait_until(lambda: "cannot accept" in weft.log())
    assert "cannot copy the buffer" in held[0].ask("snapshot")["error"]
    del held
    wait_until(lambda: descriptors(daemon) < 30)
    weft.status()
    still_serves(weft)


def test_a_private_daemon_short_of_descriptors_loses_nothing(weft):
    script = "for i in $(seq 40); do puppet 'instant x' 'sleep 100' & done; wait"
    weft.run("record", "-o", "o.db", "--", "sh", "-c", script, preexec_fn=limit_files(80))
    assert weft.run("query", "o.db", "select count(*) from slice where name = 'x'").stdout.endswith(
        "\n40\n"
    )


def test_a_pool_past_the_memory_quota_waits_until_there_is_room(weft):
    config = weft.tmp / "weftd.conf"
    config.write_text("user-memory = 64K")
    daemon = weft.daemon("--config", config)
    pool = Pool(1 << 26).fill(1000, size=8).send(weft)
    assert "raise user-memory" in refusals(weft) and pool.full_chunks() == 1000
    config.write_text("")
    daemon.send_signal(signal.SIGHUP)
    wait_until(lambda: weft.status()["events"]["kept"] == 1000)


@needs_root
def test_names_of_several_users_leave_room_for_the_next(weft):
    weft.daemon("--buffer", "1M")
    pools = [
        Pool(uid=uid).set(names_reserved=16384, names_written=16384).send(weft)
        for uid in range(ALICE, ALICE + 5)
        for _ in range(16)
    ]
    problems = [row.get("problem", "") for row in weft.status()["processes"]]
    assert pools and any("names" in problem for problem in problems)
    still_serves(weft)


@needs_root
def test_snapshots_count_until_they_are_closed(weft):
    weft.daemon("--user-snapshots", "2")
    control = Control(weft, ALICE)
    first = control.ask("snapshot")["file"]
    assert "error" not in control.ask("capture")
    for request in ({"request": "snapshot"}, {"request": "cut", "go_on": True}):
        assert "raise user-snapshots" in control.ask(**request)["error"]
    assert "file" in Control(weft, BOB).ask("snapshot")
    with pytest.raises(OSError):
        os.write(first.fileno(), b"x")
    assert first.read(1)
    fcntl.flock(first, fcntl.LOCK_UN)  # claiming to have closed it gains nothing
    assert "file" in control.ask("cut", go_on=True)
    assert os.fstat(first.fileno()).st_size == 0


@needs_root
def test_a_users_requests_get_only_a_share_of_the_time(weft):
    weft.daemon()
    weft.puppet("spans 4000000", **rogue.user(weft, ALICE))
    control, bystander = Control(weft, ALICE), Control(weft, BOB)
    control.socket.settimeout(0.1)

    def is_held():
        with contextlib.suppress(TimeoutError):
            control.ask("snapshot")
            return False
        if "tenth of the daemon's time" in refusals(weft):
            return True
        wait_until(answered)

    def answered():
        with contextlib.suppress(TimeoutError):
            return control.receive()

    wait_until(is_held, 100)
    assert "file" in bystander.ask("snapshot")
    assert "file" in wait_until(answered)


@needs_root
def test_a_capture_stops_at_its_quota_and_counts_the_rest(weft):
    weft.daemon("--user-capture-size", "200K")
    control = Control(weft, ALICE)
    control.ask("capture")
    for _ in range(20):
        weft.call("puppet", "spans 10000", **rogue.user(weft, ALICE))
    reply = control.ask("cut")
    assert "user-capture-size" in reply["overflow"]
    assert os.fstat(reply["file"].fileno()).st_size < 300 << 10
    counts = weft.dump("--snapshot", stdin=reply["file"])["weft"]["events"]
    assert counts["kept"] + counts["lost"] == 400000 and counts["kept"]


def test_a_caller_that_never_reads_or_never_ends_its_line_holds_up_nobody(weft):
    weft.daemon()
    deaf, endless = Control(weft), Control(weft)
    deaf.socket.setblocking(False)
    with contextlib.suppress(BlockingIOError):
        for _ in range(100000):
            deaf.send("snapshot")
    endless.socket.sendall(b"[" * 16384)
    assert "longer than" in endless.receive()["error"]
    still_serves(weft)


def test_a_full_disk_is_survived(weft):
    if subprocess.run(["unshare", "-m", "true"], capture_output=True).returncode:
        pytest.skip("a private mount namespace needs CAP_SYS_ADMIN")
    script = """
        mkdir -p "$WEFT_DIR" && mount -t tmpfs -o size=4M,mode=755 small "$WEFT_DIR" || exit
        export TMPDIR="$WEFT_DIR"
        weftd 2>weftd.log & daemon=$!
        trap 'kill $daemon' EXIT
        until weft status >/dev/null 2>&1; do kill -0 $daemon || exit; sleep 0.01; done
        puppet 'spans 1000000'
        cat /dev/zero >"$WEFT_DIR/filler" 2>/dev/null
        kill -USR1 $daemon
        until grep -q 'No space' weftd.log; do sleep 0.01; done
        puppet 'instant after'
        TMPDIR=. weft dump -o after.json --categories app && weft status --json
    """
    status = weft.call("unshare", "-m", "sh", "-c", script).stdout
    assert '"after"' in (weft.tmp / "after.json").read_text()
    assert "No space left" in status and "2000001" in status

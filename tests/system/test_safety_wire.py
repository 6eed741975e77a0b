"""Programs built today work with every later daemon.

This client is version 1 of the protocol as bytes. It uses no header, and must never change: if a
test here fails, so would every program that has been linked with libweft.a."""

import fcntl
import os
import socket
import struct
import time

from harness import events

SIZE, STATES, SLOTS, NAMES, CHUNKS = 1 << 20, 256, 384, 0x10000, 0x40000
POOL_ID = 0x1122334455667788
ENTRIES = bytes.fromhex(
    # Id 1: a span at level info, db/query at a.c:7, with the key "rows".
    "30000000 01010000 00000000 00000000 07000000 00000000"
    "646200 717565727900 612e6300 00 726f777300 0000000000"
    # Id 7: a counter, mem/heap, in "B".
    "28000000 03010000 00000000 00000000 00000000 00000000"
    "6d656d00 6865617000 00 4200 00000000"
)
RECORDS = bytes.fromhex(
    "82010000 00000000 09000000 01 2a00000000000000 000000"  # at +0 begins id 1, with rows = 42
    "46070000 f4010000 0010000000000000"  # at +500, id 7 is 4096
    "d1070000"  # at +1000 the span ends
)


def read_state(weft):
    page = (weft.dir / "clients/state").read_bytes()
    (generation,) = struct.unpack_from("<I", page, 16)
    config = 128 + 8064 * (generation & 1)
    daemon_id, era, clock = struct.unpack_from("<QIB", page, config)
    assert page[:4] == b"weft" and len(page) >= 16256 and daemon_id and clock == 0
    assert page[config + 64:config + 67] == b"\x02\0\0"  # level info, and every category
    return era


def send_pool(weft, version):
    pool = os.memfd_create("old", os.MFD_ALLOW_SEALING)
    os.ftruncate(pool, SIZE)
    fcntl.fcntl(pool, fcntl.F_ADD_SEALS, 7)
    now_ns, pid = time.monotonic_ns(), os.getpid()
    body = bytes.fromhex("4a000000 00000000") + struct.pack("<Q", now_ns) + RECORDS
    header = struct.pack(
        "<4sIQQqqiiQIIIIIIQ", b"weft", version, POOL_ID, 1, time.time_ns(), now_ns, pid, 1,
        0, 1, len(ENTRIES), len(ENTRIES), 0, 0, 0, 1,
    )
    slot = struct.pack(
        "<IIQIiIBBHQQ64s", len(body), 3, 1, 1, pid, read_state(weft), 4, 250, 0, 0, 0, b"old thread"
    )
    parts = {0: header, 192: b"old program", STATES: b"\2", SLOTS: slot}
    parts |= {NAMES: ENTRIES, CHUNKS: body}
    for offset, data in parts.items():
        os.pwrite(pool, data, offset)
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as link:
        link.connect(str(weft.dir / "clients/events.sock"))
        socket.send_fds(link, [struct.pack("<4sIQ", b"weft", version, POOL_ID)], [pool])
    os.close(pool)


def test_a_client_of_version_1_is_understood(weft):
    weft.daemon("--clock", "clock_gettime")
    send_pool(weft, 1)
    trace = weft.dump()
    (span,), (counter,) = events(trace, "X"), events(trace, "C")
    assert (span["cat"], span["name"], span["args"]) == ("db", "query", {"rows": 42})
    assert abs(span["dur"] * 1000 - 1000) <= 1
    assert abs((counter["ts"] - span["ts"]) * 1000 - 500) <= 1
    assert counter["name"] == "heap" and list(counter["args"].values()) == [4096]
    assert {"old program", "old thread"} <= {e["args"].get("name") for e in events(trace, "M")}


def test_an_unknown_version_is_refused_and_shown(weft):
    weft.daemon("--clock", "clock_gettime")
    send_pool(weft, 999)
    assert "version 999" in weft.run("status").stdout and weft.status()["processes"] == []

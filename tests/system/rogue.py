"""A client of the test's own daemon that keeps to no rule, and the means to be another user.

The offsets are those of include/weft_wire.h, written out again so that a change to a released
layout fails here."""

import contextlib
import fcntl
import json
import mmap
import os
import random
import shutil
import socket
import struct

from harness import BUILD, PROGRAMS

MAGIC = 0x74666577
SEALS = fcntl.F_SEAL_SHRINK | fcntl.F_SEAL_GROW | fcntl.F_SEAL_SEAL
CHUNK = 32768
WRITING, FULL = 2, 3
FIELDS = {
    "pool_id": (8, "Q"),
    "lost": (48, "Q"),
    "chunks_used": (56, "I"),
    "names_reserved": (60, "I"),
    "names_written": (64, "I"),
    "hits_used": (68, "I"),
    "triggers": (76, "I"),
    "sequence": (80, "Q"),
    "hit_shards": (88, "I"),
}
ALICE, BOB, CAROL, ADMINS = 61001, 61002, 61003, 61100


@contextlib.contextmanager
def being(uid):
    """Sockets and files that are made inside belong to this user; None changes nothing."""
    before = os.geteuid()
    os.seteuid(before if uid is None else uid)
    try:
        yield
    finally:
        os.seteuid(before)


def user(weft, uid, groups=()):
    """Options that run a command as this user, in a folder of theirs."""
    programs, home = weft.base / "bin", weft.base / f"home-{uid}"
    if not programs.exists():
        # The build folder may be closed to other users.
        programs.mkdir(0o755)
        libraries = (BUILD / "client/.libs").glob("libweft.so.?")
        for path in (BUILD / "weft", BUILD / "weftd", PROGRAMS / "puppet", *libraries):
            shutil.copy(path, programs)
    home.mkdir(exist_ok=True)
    os.chown(home, uid, uid)
    env = {**weft.env, "PATH": f"{programs}:/usr/bin:/bin", "LD_LIBRARY_PATH": str(programs)}
    return {"user": uid, "group": uid, "extra_groups": groups, "cwd": home, "env": env}


def connect(weft, name, kind, uid=None):
    peer = socket.socket(socket.AF_UNIX, kind)
    with being(uid):
        peer.connect(str(weft.dir / name))
    peer.settimeout(60)
    return peer


def events_socket(weft, uid=None):
    return connect(weft, "clients/events.sock", socket.SOCK_SEQPACKET, uid)


def greet(weft, fds, pool_id=0, version=1, uid=None):
    peer = events_socket(weft, uid)
    with contextlib.suppress(BrokenPipeError, ConnectionResetError):
        socket.send_fds(peer, [struct.pack("IIQ", MAGIC, version, pool_id)], fds)
    return peer


def memfd(size, seals=SEALS, flags=0):
    fd = os.memfd_create("rogue", os.MFD_ALLOW_SEALING | flags)
    os.ftruncate(fd, size)
    fcntl.fcntl(fd, fcntl.F_ADD_SEALS, seals)
    return fd


class Pool:
    def __init__(self, size=1 << 20, uid=None, pool_id=None):
        self.uid, self.id = uid, pool_id or random.getrandbits(63)
        with being(uid):
            self.file = os.fdopen(memfd(size), "rb")
        self.fd = self.file.fileno()
        self.memory = mmap.mmap(self.fd, size)
        most, table = size // CHUNK, max(size // 64, 65536)
        self.slots = (256 + most + 127) & ~127
        self.names = (self.slots + most * 128 + 65535) & ~65535
        self.chunks = self.names + 3 * table
        self.count = (size - self.chunks) // CHUNK
        self.set(pool_id=self.id)

    def set(self, **fields):
        for name, value in fields.items():
            struct.pack_into(FIELDS[name][1], self.memory, FIELDS[name][0], value)
        return self

    def fill(self, count, size=CHUNK, events=1, state=FULL, first=1):
        """Claims chunks without writing a record, so that each is a hole."""
        for i in range(count):
            struct.pack_into("IIQ", self.memory, self.slots + 128 * i, size, events, first + i)
            struct.pack_into("QQ", self.memory, self.slots + 128 * i + 112, 0, 0)
        self.set(sequence=first + count, chunks_used=count)
        return self.set_states(count, state)

    def name(self, entries):
        """Fills the names table with (kind, category, name, what follows them)."""
        self.memory.seek(self.names)
        for kind, category, name, tail in entries:
            body = f"{category}\0{name}\0\0\0".encode() + tail
            size = (24 + len(body) + 7) & ~7
            self.memory.write((struct.pack("IB19x", size, kind) + body).ljust(size, b"\0"))
        size = self.memory.tell() - self.names
        return self.set(names_reserved=size, names_written=size)

    def set_states(self, count, state):
        self.memory.seek(256)
        self.memory.write(bytes([state]) * count)
        return self

    def full_chunks(self):
        self.memory.seek(256)
        return self.memory.read(self.count).count(FULL)

    def send(self, weft):
        self.socket = greet(weft, [self.fd], self.id, uid=self.uid)
        return self


class Control:
    def __init__(self, weft, uid=None):
        self.socket = connect(weft, "control.sock", socket.SOCK_STREAM, uid)

    def send(self, request, **fields):
        self.socket.sendall(json.dumps({"request": request, **fields}).encode() + b"\n")

    def receive(self):
        """The reply, with any file that came along under "file"."""
        line, files = b"", []
        while not line.endswith(b"\n"):
            data, fds, _, _ = socket.recv_fds(self.socket, 1 << 20, 1)
            assert data, "the daemon hung up"
            line += data
            files += [os.fdopen(fd, "rb") for fd in fds]
        return {**json.loads(line), **({"file": files[0]} if files else {})}

    def ask(self, request, **fields):
        self.send(request, **fields)
        return self.receive()


def refusals(weft, **options):
    return "\n".join(row["why"] for row in weft.status(**options)["refused"])

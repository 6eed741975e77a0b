"""Sends a file of a FUSE mount to the socket in argv[1], argv[2] times.

The mount never answers when another process closes the file.
Run it in a mount namespace of its own. It prints a line, and aborts the mount at the end of input.
"""

import ctypes
import os
import socket
import struct
import sys
import tempfile
import threading

LOOKUP, OPEN, FLUSH, INIT = 1, 14, 25, 26
FORGETS = (2, 42)
ENTRY = struct.pack("<4Q2I6Q10I", 2, 0, 60, 60, 0, 0, 2, *[0] * 8, 0o100644, 1, *[0] * 5)
REPLIES = {INIT: struct.pack("<II56x", 7, 26), LOOKUP: ENTRY, OPEN: bytes(16)}


def serve(device: int) -> None:
    while True:
        operation, unique, pid = struct.unpack_from("<4xIQ16xI", os.read(device, 1 << 20))
        if operation not in FORGETS and (operation != FLUSH or pid == os.getpid()):
            body = REPLIES.get(operation, b"")
            os.write(device, struct.pack("<IiQ", 16 + len(body), 0, unique) + body)


def main() -> None:
    folder, device = tempfile.mkdtemp(dir="."), os.open("/dev/fuse", os.O_RDWR)
    options = f"fd={device},rootmode=40000,user_id=0,group_id=0".encode()
    if ctypes.CDLL(None).mount(b"stalled", folder.encode(), b"fuse", 0, options):
        sys.exit("cannot mount")
    threading.Thread(target=serve, args=(device,), daemon=True).start()
    file = os.open(f"{folder}/file", os.O_RDWR)
    for _ in range(int(sys.argv[2])):
        with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as connection:
            connection.connect(sys.argv[1])
            socket.send_fds(connection, [b"hello"], [file])
    os.close(file)
    print("sent", flush=True)
    sys.stdin.read()
    os._exit(0)


main()

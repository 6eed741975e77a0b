"""The text socket: lines a second from one writer, and what a shell script pays for a mark."""

import json
import socket
import time

from run import Bench

MARKS = 1000


def emitted(bench: Bench) -> int:
    status = json.loads(bench.run("weft", "status", "--json").stdout)
    assert status["text"]["bad_lines"] == 0 and status["events"]["lost"] == 0
    return int(status["events"]["emitted"])


def lines_per_s(bench: Bench, pair: str, lines: int) -> float:
    """Until the daemon has taken the last one. `pair` is two lines, and may use %d."""
    block = "".join(pair.replace("%d", str(i % 50)) for i in range(5000)).encode()
    before = emitted(bench)
    with socket.socket(socket.AF_UNIX) as stream:
        stream.connect(str(bench.dir / "clients/text.sock"))
        start = time.perf_counter()
        for _ in range(lines // 10_000):
            stream.sendall(block)
        stream.sendall(b"@sync\n")
        stream.recv(256)
        seconds = time.perf_counter() - start
    assert emitted(bench) - before == lines
    return lines / seconds / 1e6


def measure(bench: Bench) -> None:
    bench.spawn("weftd")
    while not (bench.dir / "control.sock").exists():
        time.sleep(0.01)
    for name, pair, lines, target in (
        ("atrace markers", "B|100|request %d\nE|100\n", 5_000_000, 3),
        ("HiTrace markers", "B|100|H:request %d|I62|id=%d,path=/a\nE|100|I62\n", 5_000_000, 3),
        ("JSON", '{"ph":"B","cat":"db","name":"request %d"}\n{"ph":"E"}\n', 2_000_000, None),
    ):
        best = max(lines_per_s(bench, pair, lines) for _ in range(3))
        bench.record(f"text socket, {name}", best, "M lines/s", at_least=target)

    before = emitted(bench)
    cost = bench.run("sh", "-ec", f"for i in $(seq {MARKS}); do weft mark m; done")
    assert emitted(bench) - before == MARKS
    bench.record("weft mark, from a script", cost.wall_s / MARKS * 1e3, "ms")

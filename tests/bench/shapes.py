"""Traces that nothing was tuned to, made by real processes."""

from dataclasses import dataclass

from live import at_once
from run import Bench


@dataclass
class Shape:
    """`processes` run this form of events.c. The counts are enough to fill 64 MiB."""

    name: str
    form: str
    count: int
    threads: int = 1
    processes: int = 1

    def emit(self, bench: Bench, scale: float = 1) -> None:
        """Replaces what the running daemon holds."""
        bench.run("weft", "clear")
        for started in range(0, self.processes, 100):
            count = min(100, self.processes - started)
            at_once(bench, count, "events", self.form, int(self.count * scale), self.threads)


PLAIN = Shape("plain spans", "span", 400_000, threads=4, processes=4)
SHAPES = [
    Shape("1,000 threads", "span", 6000, threads=1000),
    Shape("2,000 processes", "span", 3000, processes=2000),
    Shape("100,000 names", "names", 3_000_000),
    Shape("arguments", "args", 2_000_000),
    Shape("long strings", "long_text", 100_000),
    Shape("deep nesting", "deep", 6_000_000),
    Shape("distinct paths", "tree", 6_000_000),
    Shape("async spans", "async", 5_000_000),
    Shape("50,000 open async spans", "waves", 5_000_000),
    Shape("flows", "flow", 5_000_000),
    Shape("chained requests", "request", 1_000_000),
    Shape("counters", "counter", 5_000_000),
    Shape("own times", "timed", 2_000_000),
]
# Each event of these needs a random one of more records than the cache holds. They show what that
# costs, and have no target.
SCATTERED = [
    Shape("100,000 names in random order", "shuffled", 3_000_000),
    Shape("50,000 open async spans that end at random", "crowd", 5_000_000),
]

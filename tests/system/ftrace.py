"""Makes kernel trace text, and asks `weft query` about files."""

import json


def line(tid, us, text, pid=None, cpu=0, comm="task"):
    """A line at 100 s plus `us`."""
    seconds = f"{100 + us // 10**6}.{us % 10**6:06}"
    return f"{comm:>16}-{tid:<5} ({pid or '-----':>5}) [{cpu:03}] .... {seconds}: {text}\n"


def mark(tid, us, payload, **columns):
    return line(tid, us, f"tracing_mark_write: {payload}", **columns)


def switch(us, previous, state, following, **columns):
    return line(
        previous,
        us,
        f"sched_switch: prev_comm=t {previous} prev_pid={previous} prev_prio=120 "
        f"prev_state={state} ==> next_comm=t {following} next_pid={following} next_prio=110",
        comm=f"t {previous}",
        **columns,
    )


def save(weft, *lines, name="in.txt"):
    path = weft.tmp / name
    path.write_text("# tracer: nop\n#\n" + "".join(lines))
    return path


def rows(weft, path, sql):
    return [tuple(r.values()) for r in json.loads(weft.run("query", "--json", path, sql).stdout)]


# A client in process 10 calls a server in process 20.
REQUEST = [
    mark(10, 0, "trace_event_clock_sync: realtime_ts=1700000000000", pid=10, comm="shop"),
    mark(11, 10, "B|10|H:[a1b2c,0,0]#load|C62|@cat=db,rows=3,sql=select a, b", comm="io 1"),
    mark(11, 20, "B|10|H:[a1b2c,3f,0]#C##call|I46", comm="io 1"),
    mark(20, 30, "B|20|H:[a1b2c,3f,0]#S##serve|M0562", comm="store"),
    mark(20, 40, "E|20|M0562", comm="store"),
    mark(11, 50, "E|10|I46", comm="io 1"),
    mark(11, 55, "S|10|H:upload|7|I62|disk|size=9", comm="io 1"),
    mark(11, 56, "G|10|gpu|draw|7", comm="io 1"),
    mark(11, 60, "C|10|H:depth|3|I62", comm="io 1"),
    mark(11, 70, "E|10|C62", comm="io 1"),
    mark(10, 75, "C|10|H:depth|0.5|I62", comm="shop"),
    mark(10, 80, "F|10|H:upload|7|I62", comm="shop"),
    mark(10, 81, "H|10|gpu|7", comm="shop"),
    mark(10, 90, "B|10|H:stuck|D62", comm="shop"),
    mark(20, 100, "C|20|H:depth|1|I62", comm="store"),
]

# Thread 31 runs, sleeps, is woken by 32, waits, and runs again.
KERNEL = [
    switch(0, 0, "R", 31),
    switch(10, 31, "D|K", 32, pid=30),
    line(32, 12, "irq_handler_entry: irq=7 name=eth 0", comm="t 32"),
    line(32, 13, "irq_handler_exit: irq=7 ret=unhandled", comm="t 32"),
    line(32, 14, "softirq_entry: vec=9 [action=RCU]", comm="t 32"),
    line(32, 16, "softirq_exit: vec=9 [action=RCU]", comm="t 32"),
    line(32, 20, "sched_waking: comm=t 31 pid=31 prio=110 target_cpu=000", comm="t 32"),
    line(32, 21, "sched_wakeup: comm=t 31 pid=31 prio=110 target_cpu=000", comm="t 32"),
    switch(25, 32, "R+", 31, pid=30),
    switch(40, 31, "S", 0, pid=30),
]

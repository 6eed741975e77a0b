"""Programs with no trace points: every function, and the calls of libc."""

import json
import platform
import re
import shutil
import socket
from collections import Counter

import pytest
from harness import BUILD, SOURCE, events, load_json, perfetto, wait_until

PROGRAMS = SOURCE / "tests/programs"
LIBS = BUILD / "client/.libs"


@pytest.fixture
def weft(weft):
    weft.allow_preloading()
    return weft


def need(program):
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")


def build(weft, compiler, source, *flags):
    need(compiler)
    weft.call(compiler, "-finstrument-functions", PROGRAMS / source, *flags)


def record(weft, *arguments, **options):
    done = weft.run("record", "-o", "out.json", *arguments, **options)
    return done, load_json(weft.tmp / "out.json")


def stacks(trace):
    """How often each path of calls occurs."""
    found, open_spans = Counter(), []
    for span in events(trace, "X"):
        if span.get("cat") == "function":
            while open_spans and open_spans[-1]["ts"] + open_spans[-1]["dur"] <= span["ts"]:
                open_spans.pop()
            open_spans.append(span)
            found[";".join(s["name"].split("(")[0] for s in open_spans)] += 1
    return found


@pytest.mark.parametrize("level", ["-O0", "-O2"])
@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_exceptions_and_longjmp_leave_the_stack_right(weft, compiler, level):
    build(weft, compiler, "unwinding.cc", level, "-o", "program")
    _, trace = record(weft, "--functions", "--", "./program")
    expected = {"main": 1, "main;inlined": 1, "main;inlined;after": 1, "main;after": 1}
    for outer in ("main;catcher", "main;jumper"):
        expected |= {outer: 1, f"{outer};after": 3}
        expected |= {outer + ";deep::fall" * depth: 3 for depth in (1, 2, 3)}
    assert stacks(trace) == expected
    assert events(trace, "X", "deep::fall(int, bool)")
    assert not any(trace["weft"]["repairs"].values())


@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_hardened_code_without_frame_pointers_is_traced(weft, level):
    is_arm = weft.call("cc", "-dumpmachine").stdout.startswith("aarch64")
    hardening = "-mbranch-protection=standard" if is_arm else "-fcf-protection"
    build(weft, "g++", "unwinding.cc", level, hardening, "-fomit-frame-pointer", "-o", "program")
    found = stacks(record(weft, "--functions", "--", "./program")[1])
    assert (found["main;catcher;after"], found["main;inlined;after"]) == (3, 1)


def test_plugins_at_one_address_keep_their_names_after_the_process_has_gone(weft):
    for name in ("first", "other"):
        build(weft, "g++", "unwinding.cc", f"-DPLUGIN={name}", "-shared", "-fPIC", f"-o{name}.so")
    link = [f"-L{LIBS}", "-lweft-functions", f"-Wl,-rpath,{LIBS}"]
    if "LD_LIBRARY_PATH" in weft.env:
        link.append("-Wl,-rpath-link,.")
    build(weft, "g++", "unwinding.cc", "-fPIE", "-pie", *link, "-o", "program")
    weft.daemon()
    weft.call("./program", "./first.so", "./other.so", "./first.so")
    found = stacks(weft.dump())
    assert (found["main;run_plugin;first"], found["main;run_plugin;other"]) == (2, 1)

    shutil.copy(weft.tmp / "first.so", weft.tmp / "other.so")
    assert "other.so have no name" in weft.run("dump", "-o", "dump.json").stderr
    names = {span["name"] for span in events(weft.dump(), "X")}
    assert "other()" not in names and any(name.startswith("other.so+0x") for name in names)


@pytest.mark.parametrize("language", ["c", "c++"])
def test_a_programs_own_spans_nest_among_its_functions(weft, language):
    (weft.tmp / "mixed").write_text("""
        #include <weft.h>
        static void leaf(void) {}
        int main(void) { WEFT_SCOPE("app", "own", WEFT_ARG("n", 1)); leaf(); return 0; }""")
    weft.call(
        "cc", "-finstrument-functions", f"-I{SOURCE}/include", "-x", language, "mixed",
        f"-L{LIBS}", "-lweft", "-fno-exceptions", "-Wl,--allow-shlib-undefined", "-o", "program",
    )
    weft.env.setdefault("LD_LIBRARY_PATH", str(LIBS))
    record(weft, "--functions", "--", "./program")
    rows = weft.run("query", "out.json", "select depth, name from slice order by ts").stdout
    assert rows.replace("()", "").splitlines()[1:] == ["0\tmain", "1\town", "2\tleaf"]


@pytest.mark.parametrize("options", [[], ["--rotate-size", "1M"]])
def test_record_says_which_functions_have_no_name(weft, options):
    build(weft, "g++", "unwinding.cc", "-s", "-o", "program")
    done = weft.run("record", *options, "--functions", "--", "./program")
    assert done.stderr.count("program have no name") == 1


def test_depth_and_duration_filters(weft):
    build(weft, "g++", "unwinding.cc", "-O2", "-o", "program")
    _, trace = record(weft, "--depth", "2", "--", "./program")
    called = ("catcher", "jumper", "inlined", "after")
    assert set(stacks(trace)) == {"main", *(f"main;{name}" for name in called)}
    _, trace = record(weft, "--min-duration", "250ms", "--", "./program", "slow")
    assert stacks(trace) == {"main": 1, "main;slow": 1}
    _, trace = record(weft, "--functions", "--", "./program", "recurse")
    assert (len(events(trace, "X", "recurse(int)")), stacks(trace)["main;after"]) == (199, 1)
    assert trace["weft"]["events"]["lost"] == 0


def test_a_third_party_library_is_traced_whole(weft):
    if weft.call("c++", "-E", PROGRAMS / "third_party.cc", status=None).returncode:
        pytest.skip("nlohmann-json3-dev is not installed")
    build(weft, "g++", "third_party.cc", "-o", "program")
    done = weft.run("record", "--functions", "-o", "out.pftrace", "--", "./program")
    assert done.stdout == weft.call("./program").stdout
    parses, names = perfetto(
        weft.tmp / "out.pftrace",
        "select depth, count(*) from slice where name glob '*json*::parse<char const*' group by 1",
        """select count(distinct name) > 500, sum(name glob '_Z*' or name glob '*+0x*' or dur < 0)
           from slice where category = 'function'""",
    )
    assert (parses, names) == ([["1", "3"]], [["1", "0"]])


@pytest.mark.parametrize("flags", ["-O0", "-O2 -D_FORTIFY_SOURCE=2 -D_FILE_OFFSET_BITS=64"])
def test_blocking_calls_get_spans_and_the_same_results(weft, flags):
    weft.call("cc", *flags.split(), PROGRAMS / "blocking.c", "-pthread", "-o", "program")
    done, trace = record(weft, "--libc", "--", "./program")
    assert done.stdout == "640 11 -1 9\n" == weft.call("./program").stdout
    fd = events(trace, "X", "open")[0]["args"]["result"]
    assert events(trace, "X", "write")[0]["args"] == {"fd": fd, "size": 11, "result": 11}
    assert events(trace, "X", "pread")[0]["args"] == {"fd": fd, "size": 100, "result": 11}
    assert events(trace, "X", "read")[0]["args"] == {"fd": 99, "size": 1, "errno": 9}
    assert [len(events(trace, "X", name)) for name in ("fsync", "poll", "usleep")] == [1, 1, 1]
    assert len(events(trace, "X", "pthread_mutex_lock")) == 1
    assert b"secret" not in (weft.tmp / "out.json").read_bytes()


def leave(weft, how):
    weft.call("cc", "-D_GNU_SOURCE", PROGRAMS / "leaving.c", "-pthread", "-o", "program")
    done, trace = record(weft, "--libc", "--", "./program", how)
    assert trace["weft"]["events"]["lost"] == 0 and not any(trace["weft"]["repairs"].values())
    return done.stdout, trace


def test_a_vforks_child_shares_memory_and_stays_off_its_parents_row(weft):
    said, trace = leave(weft, "children")
    assert said == "2\n" and not events(trace, "X", "fdatasync")
    forked, = events(trace, "X", "syncfs")
    assert [e["pid"] != forked["pid"] for e in events(trace, "X", "fsync")] == [True] * 102


def test_a_clone_that_runs_beside_its_parent_stays_off_its_row(weft):
    said, trace = leave(weft, "sharer")
    assert said == "2\n" and not events(trace, "X", "fdatasync")
    assert len(events(trace, "X", "fsync")) == 100


def test_vfork_returns_twice_and_a_later_fork_is_traced(weft):
    said, trace = leave(weft, "generations")
    assert said == "1 7\n" * 2 and len({e["pid"] for e in events(trace, "X", "fsync")}) == 2


def test_calls_that_a_signal_jumps_out_of_do_not_pile_up(weft):
    _, trace = leave(weft, "jumps")
    assert [e["args"]["finished"] for e in events(trace, "X", "write")] == [False] * 300
    assert weft.run("query", "out.json", "select max(depth) from slice").stdout.split()[-1] == "0"


def test_a_wrapped_call_is_still_a_cancellation_point(weft):
    said, trace = leave(weft, "cancels")
    assert said == "1 1\n" and events(trace, "X", "read")[0]["args"]["finished"] is False


def test_every_other_name_of_a_wrapped_call_is_wrapped(weft):
    def exported(library):
        listing = weft.call("nm", "-D", "--defined-only", library).stdout
        return {line.split()[-1].partition("@")[0] for line in listing.splitlines()}

    ours = exported(LIBS / "libweft-libc.so")
    libc = exported(weft.call("cc", "-print-file-name=libc.so.6").stdout.strip())
    forms = ("{}64", "__{}_chk", "__{}_2", "__{}64_chk", "__{}64_2")
    variants = {form.format(name) for name in ours for form in forms} & libc
    assert len(variants) > 10 and variants <= ours


@pytest.mark.skipif(platform.machine() != "x86_64", reason="only there has libc two versions")
@pytest.mark.parametrize("version, spans", [("2.2.5", 0), ("2.3.2", 1)])
def test_each_version_of_a_condition_variable_works(weft, version, spans):
    bind = "".join(f'__asm__(".symver pthread_cond_{name}, pthread_cond_{name}@GLIBC_{version}");'
                   for name in ("timedwait", "signal"))
    (weft.tmp / "old.c").write_text("#include <pthread.h>\n" + bind + """
        pthread_cond_t condition;
        pthread_mutex_t lock;
        int main(void) {
            pthread_mutex_lock(&lock);
            pthread_cond_timedwait(&condition, &lock, &(struct timespec){ 1 });
            return pthread_cond_signal(&condition);
        }""")
    weft.call("cc", "old.c", "-o", "program")
    _, trace = record(weft, "--libc", "--", "./program")
    assert len(events(trace, "X", "pthread_cond_timedwait")) == spans


def test_git_status_says_the_same(weft):
    need("git")
    weft.call("git", "init", "-q", "repo")
    for n in range(50):
        (weft.tmp / f"repo/{n}.txt").write_text(str(n))
    weft.call("sh", "-c", "cd repo && git add 1*.txt && echo more >>10.txt")
    command = ["sh", "-c", "cd repo && git status && true"]
    done, trace = record(weft, "--libc", "--", *command)
    assert done.stdout == weft.call(*command).stdout and "modified" in done.stdout
    assert events(trace, "X", "open") and events(trace, "X", "read")


def test_redis_gives_the_same_answers_and_its_fsync_is_easy_to_find(weft):
    need("redis-server")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    recorder = weft.spawn(
        "weft", "record", "--libc", "-o", "out.pftrace", "--", "redis-server",
        "--bind", "127.0.0.1", "--port", port, "--logfile", "redis.log",
        "--appendonly", "yes", "--appendfsync", "always",
    )

    def ask(*words):
        return weft.call("redis-cli", "-p", port, *words, status=None).stdout.strip()

    try:
        wait_until(lambda: ask("ping") == "PONG")
        weft.call("redis-benchmark", "-p", port, "-t", "incr", "-n", 500, "-c", 10, "-q")
        assert ask("get", "counter:__rand_int__") == "500"
        weft.call("redis-benchmark", "-p", port, "-t", "set", "-n", 1, "-c", 1, "-d", 64 << 20)
    finally:
        ask("shutdown", "nosave")
    assert recorder.wait(60) == 0

    spans = json.loads(weft.run("report", "out.pftrace", "--json").stdout)["spans"]
    counts = {span["name"]: span["count"] for span in spans}
    assert counts["read"] >= 500 and counts["epoll_wait"] >= 50 and counts["fdatasync"] >= 50
    slowest = weft.run(
        "query", "out.pftrace",
        "select ts = (select min(ts) from slice where name = 'fdatasync' and ts > (select ts from"
        " slice where name = 'write' order by dur desc limit 1)) from slice"
        " where name = 'fdatasync' order by dur desc",
    )
    assert "1" in slowest.stdout.split()[-counts["fdatasync"]:][:10]
    assert re.search("fdatasync", weft.run("report", "out.pftrace").stdout)

"""The Python module's trace points."""

import importlib.util
import re
from collections import Counter
from pathlib import Path

import pytest
from harness import SOURCE, events, load_json, perfetto, wait_until
from python_harness import NATIVE, args_of, names, parents, python, record, rows, write

ARROWS = """select a.name, b.name from flow
    join slice a on a.id = slice_out join slice b on b.id = slice_in order by 1, 2"""


def test_every_kind_of_event_is_recorded(weft):
    trace = record(weft, """
        import logging, pickle, weft.log
        db = pickle.loads(pickle.dumps(weft.Category("db")))
        weft.metadata(job="train")
        with db.span("query", category="books", level=3, name="n") as span:
            db.flow_out(("job", 1))
            span.set(rows=2)
        with weft.span("take", _category="net"):
            db.flow_in(("job", 1))
        weft.instant("hidden", _level="debug")
        assert db.enabled() and not weft.enabled("db", _level="DEBUG")
        for n in range(3):
            weft.step("loop", n)
            weft.counter("heap", n + 0.5, _unit="bytes")
            weft.hit("hot", 2)
        weft.async_begin("request", "a")
        weft.async_end("request", "a", status=200)
        weft.complete("gemm", weft.now(), 5000, _track=weft.Track("stream 7", "GPU 0"))
        weft.instant("everyone", _scope="host")
        weft.trigger("late")
        logging.getLogger("app").addHandler(weft.log.Handler())
        logging.getLogger("app").warning("disk %d%% full\\nsoon", 93)
    """)
    assert args_of(trace, "X", "query") == [dict(category="books", level=3, name="n", rows=2)]
    assert [e["cat"] for e in events(trace, "X") if e["name"] in ("query", "take")] == ["db", "net"]
    assert not events(trace, "i", "hidden") and events(trace, "i", "everyone")[0]["s"] == "g"
    assert args_of(trace, "i", "trigger") == [{"reason": "late"}]
    logged = args_of(trace, "i", "disk 93% full")[0]
    assert (logged["level"], logged["logger"], logged["details"]) == ("WARNING", "app", "soon")
    assert trace["job"] == "train" and "GPU 0" in names(trace, "process")
    arrows, counts, spans = perfetto(
        weft.tmp / "out.json", ARROWS, "select value from counter order by ts",
        "select name from slice where name in ('request', 'ProfilerStep#1') or dur = 5000"
        " and name = 'gemm' order by 1",
    )
    assert arrows == [["query", "take"]]
    assert [float(value) for value, in counts] == [0.5, 1.5, 2.5]
    assert spans == [["ProfilerStep#1"], ["gemm"], ["request"]]


def test_any_value_is_safe(weft):
    trace = record(weft, """
        import fractions, pathlib, weft
        class Hostile:
            def __repr__(self): raise ValueError
            def __float__(self): raise ValueError
        class Endless:
            def __repr__(self): return repr(self)
        cycle = []
        cycle.append(cycle)
        with weft.span("values", top=2**64 - 1, big=-2**70, huge=10**9000, lone="a\\ud800",
                       none=None, hostile=Hostile(), endless=Endless(), path=pathlib.Path("/a"),
                       half=fractions.Fraction(1, 2), long="é" * 10**6, cycle=cycle, yes=True,
                       many=list(range(10**5)), **{"k\\udc80": 1}):
            pass
        weft.instant("wide", **{f"k{i}": Hostile() for i in range(200)})
        for _ in range(3):
            weft.instant("n\\udc80")
            weft.instant(7)
        weft.flow_out(Hostile()), weft.flow_in(Hostile())
    """)
    found = args_of(trace, "X", "values")[0]
    assert found.pop("long").endswith("é…") and found.pop("huge").startswith("0x")
    assert len(found.pop("many")) < 100 and found.pop("cycle").startswith("[[")
    assert int(found.pop("top")) == 2**64 - 1
    assert found == {
        "big": str(-2**70), "lone": "a\\ud800", "yes": True, "none": "None", "hostile": "Hostile",
        "endless": "Endless", "path": "/a", "half": 0.5, "k\\udc80": 1,
    }
    assert len(args_of(trace, "i", "wide")[0]) == 63
    assert len(events(trace, "i", "n\\udc80")) == len(events(trace, "i", "7")) == 3


def test_no_event_imports_a_module(weft):
    """It would wait for ever if a fork, or the exit, had stopped a thread in the same import."""
    program = write(weft, """
        import sys, weft
        class Odd:
            def __str__(self): raise ValueError
            def __float__(self): return 1.5
        def steps():
            with weft.span("a", items=[1], odd=Odd()): yield weft.flow_out((1, "é"))
        before = set(sys.modules)
        list(steps()), weft.counter("b", Odd())
        print(set(sys.modules) - before)
    """)
    folder = weft.call(*python("-c", "import weft; print(weft.__path__[0])")).stdout.strip()
    command = python("-S", program, PYTHONPATH=Path(folder).parent)
    assert weft.run("record", "-o", "out.json", "--", *command).stdout == "set()\n"


MISUSE = """
    import weft
    span = weft.span("once")
    for mistake in (
        "weft.span('a', 1)", "weft.span().__enter__()", "weft.span('a', _level='loud')",
        "weft.span('a', _at=1)", "weft.counter('a', 'b')", "weft.instant('a', _track='t')",
        "weft.instant('a', _scope='all')", "weft.hit('a', -1)", "weft.span('a')(int)",
        "with span:\\n with span: pass", "weft.flow_in()",
    ):
        try:
            exec(mistake)
        except (TypeError, ValueError, RuntimeError) as error:
            print(error)
"""


def test_a_mistake_raises_alike_whether_or_not_it_is_recorded(weft):
    command = python(write(weft, MISUSE))
    alone = weft.call(*command)
    assert (alone.stdout.count("\n"), alone.stderr) == (11, "")
    assert weft.run("record", "-o", "out.json", "--", *command).stdout == alone.stdout


@pytest.mark.parametrize("error", ["KeyboardInterrupt", "TimeoutError"])
def test_a_signals_exception_is_not_swallowed_with_a_value(weft, error):
    record(weft, f"""
        import signal, time, weft
        class Slow:
            def __str__(self): signal.raise_signal(signal.SIGALRM)
        def interrupt(*_): raise {error}
        signal.signal(signal.SIGALRM, interrupt)
        try:
            weft.instant("a", value=Slow())
            for _ in range(100): time.sleep(0.01)
        except {error}:
            pass
        else:
            raise SystemExit(1)
    """)


def test_decorators_keep_the_function_and_note_exceptions(weft):
    trace = record(weft, """
        import asyncio, inspect, weft
        class Shop:
            @weft.span
            def sell(self, item): "Sells."; raise KeyError(item)
            @weft.span(kind="class")
            @classmethod
            def make(cls): return cls()
        @weft.span("echo")
        def echo(): return (yield (yield 1))
        @weft.span
        async def stream():
            try: yield (yield 1)
            except KeyError: yield "caught"
        @weft.span
        async def main():
            items = stream()
            assert [await anext(items), await items.asend(2)] == [1, 2]
            assert await items.athrow(KeyError()) == "caught"
            await items.aclose()
            return 5
        try: Shop.make().sell("hat")
        except KeyError: pass
        items = echo()
        assert [next(items), items.send(2)] == [1, 2] and asyncio.run(main()) == 5
        items.close()
        assert Shop.sell.__doc__ == "Sells." and inspect.isgeneratorfunction(echo)
        assert inspect.iscoroutinefunction(main) and inspect.isasyncgenfunction(stream)
    """)
    assert args_of(trace, "X", "Shop.sell") == [{"exception": "KeyError: 'hat'"}]
    assert args_of(trace, "X", "Shop.make") == [{"kind": "class"}]
    assert [e["name"] for e in events(trace, "e")] == ["stream", "main", "echo"]
    assert "GeneratorExit" not in str(trace)


def test_a_decorated_function_takes_its_arguments_as_before(weft):
    source = """
        import functools, inspect, pickle, weft
        def every(a, b=2, /, c=3, *rest, d, e=5, **others): return a, b, c, rest, d, e, others
        def named(*, function, wrapper=1): return function, wrapper
        def clashing(_weft_function, é=0): return _weft_function, é
        def captured(a, b=[]): return (lambda: (a, b))()
        def outcome(function, args, keywords):
            try: return function(*args, **keywords)
            except TypeError as error: return str(error)
        for function in every, named, clashing, captured, lambda: 1, functools.partial(every, 1):
            traced = weft.span("f")(function)
            assert inspect.isfunction(traced)
            assert inspect.signature(traced) == inspect.signature(function)
            for count in range(6):
                for keys in "", "d", "a d", "c d e x", "function", "é":
                    given = range(count), dict.fromkeys(keys.split(), 9)
                    assert outcome(traced, *given) == outcome(function, *given)
        @weft.span
        def pickled(): pass
        assert pickle.loads(pickle.dumps(pickled)) is pickled
    """
    assert len(events(record(weft, source), "X", "f")) > 20
    weft.call(*python("program.py"))


def test_a_span_made_while_off_is_recorded_once_it_is_on(weft):
    weft.daemon("--paused")
    weft.call(*python(write(weft, """
        import functools, subprocess, weft
        db, kept, cached = weft.Category("db"), [], functools.lru_cache(weft.span)
        def work(n):
            with weft.span("bare"), db.span("method"), weft.span("keywords", n=n): pass
            with weft.span("named") as span: kept.append(span)
            kept.append(weft.span("stored"))
            with cached(f"cached {n}"): pass
            try:
                with weft.span("raises"): raise KeyError
            except KeyError: return True
        assert all(map(work, range(200)))
        subprocess.run(["weft", "start"], check=True)
        with kept[-1], kept[-2]: work(199)
    """)))
    assert sorted(e["name"] for e in events(weft.dump(), "X")) == [
        "bare", "cached 199", "keywords", "method", "named", "named", "raises", "stored",
    ]


def test_compiled_code_below_a_bare_with_gets_a_real_span(weft):
    # As with mypyc and Cython, there is no frame between each `with` and its call of span().
    weft.call(*python(write(weft, """
        import contextlib, functools, itertools, operator, weft
        kept = []
        spans = map(kept.append, map(weft.span, itertools.repeat("inner")))
        managers = map(contextlib.nullcontext, spans)
        take = functools.partial(next, managers)
        def work():
            with operator.call(next, managers), operator.call(take): pass
        for _ in range(200): work()
        assert {type(span) for span in kept} == {weft.Span}
    """)))


def test_a_span_that_is_off_makes_no_object(weft):
    done = weft.call(*python(write(weft, """
        import sys, weft
        name, db = "".join("a name"), weft.Category("db")
        def holders():
            with weft.span(name), db.span(name): return sys.getrefcount(name)
        counts = [holders() for _ in range(200)]
        print(counts[0] - counts[-1])
    """)))
    assert done.stdout == "2\n"


@pytest.mark.parametrize("first", ["", "import weft"])
def test_a_subinterpreter_is_refused_and_the_main_one_still_works(weft, first):
    if weft.call(*python("-c", "import _testcapi"), status=None).returncode:
        pytest.skip("this Python has no _testcapi, to start a subinterpreter with")
    trace = record(weft, f"""
        {first}
        import _testcapi
        _testcapi.run_in_subinterp(
            "try: import weft\\n"
            "except ImportError as error: open('said', 'w').write(str(error))")
        import weft
        weft.instant("main")
    """)
    assert "interpreter" in (weft.tmp / "said").read_text() and events(trace, "i", "main")


def test_spans_of_tasks_never_cross(weft):
    record(weft, """
        import asyncio, contextlib, weft
        @contextlib.asynccontextmanager
        async def wrapped(name):
            with weft.span(name): yield
        def helper(i):
            with weft.span(f"helper {i}", _category="other"): weft.instant(f"mark {i}")
        async def work(i):
            with weft.span(f"outer {i}"):
                await asyncio.sleep(0)
                async with weft.span(f"inner {i}"), wrapped(f"wrapped {i}"):
                    for _ in range(i % 5 + 1): await asyncio.sleep(0)
                    helper(i)
                weft.flow_out(0) if i == 0 else i == 4 and weft.flow_in(0)
        async def main(): await asyncio.gather(*map(work, range(50)))
        with weft.span("run"): asyncio.run(main())
    """)
    order = ["outer", "inner", "wrapped", "helper", "mark"]
    pairs = {(f"{b} {i}", f"{a} {i}") for a, b in zip(order, order[1:]) for i in range(50)}
    assert set(parents(weft)) >= pairs | {(f"outer {i}", "") for i in range(50)}
    weft.run("convert", "out.json", "-o", "out.pftrace")
    arrows, depths = perfetto(
        weft.tmp / "out.pftrace", ARROWS,
        "select distinct depth from slice where name glob 'helper*'",
    )
    assert (arrows, depths) == ([["outer 0", "outer 4"]], [["3"]])


def test_only_a_span_that_yields_leaves_its_thread(weft):
    trace = record(weft, """
        import contextlib, weft
        @contextlib.contextmanager
        def wrapped(name):
            with weft.span(name): yield
        def load(name):
            with weft.span(f"load {name}"): pass
        def produce(name):
            with weft.span(f"prepare {name}"): pass
            with wrapped(f"produce {name}"):
                yield
                load(name)
                yield
        class Pause:
            def __await__(self): yield
        async def by_hand(name):
            with weft.span(name):
                await Pause()
                load(name)
        with wrapped("outer"), contextlib.ExitStack() as stack:
            stack.enter_context(weft.span("stacked"))
            sources = [produce("a"), produce("b"), by_hand("c"), by_hand("d")]
            for source in sources * 3:
                with weft.span("pull"), contextlib.suppress(StopIteration, RuntimeError):
                    source.send(None)
    """)
    assert set(parents(weft)) == {
        ("outer", ""), ("stacked", "outer"), ("pull", "stacked"), ("c", ""), ("d", ""),
        ("prepare a", "pull"), ("prepare b", "pull"), ("produce a", ""), ("produce b", ""),
        ("load a", "produce a"), ("load b", "produce b"), ("load c", "c"), ("load d", "d"),
    }
    assert not any(args_of(trace, "X", None))


def test_spans_of_greenlets_never_cross(weft):
    # The Python that runs the tests lends its copy, in case the other has none.
    if spec := importlib.util.find_spec("greenlet"):
        (weft.tmp / "spare").mkdir()
        (weft.tmp / "spare/greenlet").symlink_to(Path(spec.origin).parent)
    start = "import sys; sys.path.append('spare'); import greenlet"
    if weft.call(*python("-c", start), status=None).returncode:
        pytest.skip("greenlet is not installed")
    record(weft, f"""
        {start}, weft
        def work(name):
            with weft.span(name):
                greenlet.getcurrent().parent.switch()
                with weft.span("in " + name): pass
        a, b = greenlet.greenlet(work), greenlet.greenlet(work)
        with weft.span("start"): a.switch("a"), b.switch("b")
        with weft.span("finish"): a.switch(), b.switch()
    """)
    assert set(parents(weft)) == {
        ("start", ""), ("a", ""), ("b", ""), ("finish", ""), ("in a", "a"), ("in b", "b"),
    }


def test_a_chain_follows_its_context_and_no_other(weft):
    record(weft, """
        import asyncio, weft
        def work(name):
            with weft.span(name): pass
        async def serve(i, header):
            with weft.chain(header):
                await asyncio.sleep(0)
                with weft.span(f"{i} serve"): await asyncio.to_thread(work, f"{i} thread")
        async def request(i):
            with weft.chain() as chain, weft.span(f"{i} request"):
                await asyncio.sleep(0)
                assert weft.current_chain() == chain == weft.Chain(bytes(chain))
                await asyncio.create_task(serve(i, weft.chain_child().traceparent))
            assert not weft.current_chain() and not weft.Chain("junk")
        async def bystander():
            for _ in range(9):
                work("none")
                await asyncio.sleep(0)
        async def main(): await asyncio.gather(request(0), request(1), bystander())
        asyncio.run(main())
    """)
    weft.run("convert", "out.json", "-o", "out.pftrace")
    arrows, chains = perfetto(
        weft.tmp / "out.pftrace", ARROWS,
        "select group_concat(substr(name, 1, 1), '') from slice"
        " group by extract_arg(arg_set_id, 'debug.chain_id') order by 1",
    )
    assert arrows == [["0 request", "0 serve"], ["1 request", "1 serve"]]
    assert chains == [["000"], ["111"], ["n" * 9]]


BESIDE_C = f"""
    import asyncio, ctypes, sys
    native = ctypes.CDLL({str(NATIVE)!r})
    import weft
    @ctypes.CFUNCTYPE(None)
    def callback():
        with weft.span("callback"): pass
    @weft.span("decorated")
    def decorated(): native.call_in_span(callback)
    async def task():
        with weft.chain(): decorated()
    with weft.chain(), weft.span("python"):
        native.call_in_span(callback)
    asyncio.run(task())
"""


def check_beside_c(weft, **variables):
    trace = record(weft, BESIDE_C, **variables)
    assert parents(weft)[:3] == [("python", ""), ("native", "python"), ("callback", "native")]
    chains = Counter(e["args"]["chain_id"] for e in events(trace, "X") + events(trace, "b"))
    assert list(chains.values()) == [3, 3]


def test_c_code_shares_nesting_and_chains(weft):
    check_beside_c(weft)


def test_children_and_threads_need_no_set_up(weft):
    trace = record(weft, """
        import multiprocessing, threading, weft
        def work(name):
            with weft.span(name): pass
        def renamed():
            weft.thread_name("chosen")
            work("renamed")
        if __name__ == "__main__":
            with weft.span("parent"):
                for method in ("fork", "spawn", "forkserver"):
                    context = multiprocessing.get_context(method)
                    child = context.Process(target=work, args=[method], name=f"by {method}")
                    child.start(), child.join()
            threading.Thread(target=work, args=["thread"], name="loader").start()
            threading.Thread(target=renamed, name="ignored").start()
    """)
    assert len(events(trace, "X")) == 6 and len({e["pid"] for e in events(trace, "X")}) == 4
    assert names(trace, "process") >= {"by fork", "by spawn", "by forkserver"}
    assert names(trace, "thread") >= {"loader", "chosen"}


def test_a_child_forked_in_a_task_has_its_own_thread_row(weft):
    trace = record(weft, """
        import asyncio, multiprocessing, weft
        def work():
            with weft.span("child"): pass
        def steps():
            with weft.span("generator"):
                child = multiprocessing.get_context("fork").Process(target=work)
                yield child.start(), child.join()
        @weft.span
        async def main(): list(steps())
        asyncio.run(main())
    """)
    assert len(events(trace, "X", "child")) == 1


def test_endless_names_stay_in_bounded_memory(weft):
    weft.daemon("--buffer", "8M")
    done = weft.call(*python(write(weft, """
        import tracemalloc, weft
        def flood(start):
            for i in range(start, start + 10_000):
                for _ in range(2):
                    with weft.span(f"name {i}", _category=f"category {i % 2}", value=[i]): pass
                weft.instant("a", _category=f"category {i}" if i % 2 else "steady")
                weft.instant(f"name {i}"), weft.instant(f"name {i}")
            return tracemalloc.get_traced_memory()[0]
        tracemalloc.start()
        print(flood(0), flood(10_000))
        weft.instant("last")
    """)))
    first, second = map(int, done.stdout.split())
    assert second - first < 500_000 and second < 8_000_000
    assert events(weft.dump(), "i", "last")


def test_a_trigger_sees_a_slow_span_in_a_task(weft):
    weft.daemon("--dump-dir", weft.tmp / "dumps")
    weft.run("trigger", "add", "slow", "--span=request", "--longer-than=20ms", "--after=0s")
    weft.call(*python(write(weft, """
        import asyncio, weft
        asyncio.run(weft.span("request")(asyncio.sleep)(0.05))
    """)))
    wait_until(lambda: list((weft.tmp / "dumps").glob("*slow*")))


def test_the_examples_in_the_manual_run(weft):
    examples = re.findall(r"```python\n(.*?)```", (SOURCE / "docs/python.md").read_text(), re.S)
    assert len(examples) >= 3
    for example in examples:
        record(weft, example)
        assert int(rows(weft, "select count(*) from slice")[0][0]) > 0
        assert "truncated" not in str(load_json(weft.tmp / "out.json"))

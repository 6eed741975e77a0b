"""`python -m weft`."""

import pytest
from harness import events, load_json
from python_harness import NATIVE, names, parents, python, write


def trace_calls(weft, *program, status=0):
    command = python("-m", "weft", "-o", "out.json", "--kernel=none", *program)
    done = weft.call(*command, status=status)
    return load_json(weft.tmp / "out.json"), done


def test_calls_generators_and_coroutines_nest(weft):
    trace, done = trace_calls(weft, write(weft, """
        import contextlib, time, weft
        def leaf(): time.sleep(0)
        def numbers():
            yield leaf()
            yield leaf()
        class Pause:
            def __await__(self): yield
        async def waiter():
            await Pause()
            leaf()
        def fails(): raise KeyError
        @contextlib.contextmanager
        def wrapped():
            with weft.span("wrapped"): yield
        def main():
            for _ in numbers(): pass
            coroutine = waiter()
            for _ in range(2):
                with contextlib.suppress(StopIteration): coroutine.send(None)
            with contextlib.suppress(KeyError): fails()
            with weft.span("own"), wrapped(): leaf()
        main()
    """))
    found = parents(weft)
    assert [parent for name, parent in found if name == "leaf"] == [
        "numbers", "numbers", "waiter", "own",
    ]
    assert found.count(("numbers", "main")) == 3 and found.count(("waiter", "coroutine.send")) == 2
    assert {("time.sleep", "leaf"), ("fails", "main"), ("own", "main")} <= set(found)
    assert events(trace, "b", "wrapped")[0]["ts"] < events(trace, "X", "leaf")[-1]["ts"]
    assert events(trace, "X", "leaf")[-1]["ts"] < events(trace, "e", "wrapped")[0]["ts"]
    assert not [e for e in events(trace, "X") if e.get("args")] and "repair" not in done.stderr


def test_c_functions_are_named_and_end_however_they_are_called(weft):
    trace_calls(weft, write(weft, """
        import collections
        class Items(list): pass
        def after(): pass
        def main():
            items = Items()
            items.append(1), list.append(items, 2), (bound := items.append)(3), items.append(*[4])
            for fails in "int.from_bytes()", "list.pop([])", "list.pop(1)", "divmod(1, 0)":
                try: eval(fails)
                except Exception: after()
            collections.OrderedDict.fromkeys("a"), sorted([1], key=lambda x: after())
        main()
    """))
    found = parents(weft)
    assert found.count(("list.append", "main")) == 4 and found.count(("after", "main")) == 4
    assert {("OrderedDict.fromkeys", "main"), ("main.<locals>.<lambda>", "sorted")} <= set(found)


def test_calls_are_traced_again_after_another_profiler(weft):
    trace, _ = trace_calls(weft, write(weft, """
        import sys
        def work(): pass
        before = sys.getprofile()
        sys.setprofile(lambda *_: None)
        sys.setprofile(before)
        work(), work()
    """))
    assert events(trace, "X", "work")


def test_a_program_ends_cleanly_while_threads_and_finalisers_still_run(weft):
    trace, done = trace_calls(weft, write(weft, """
        import atexit, os, threading, time, weft
        class Late:
            def __del__(self, span=weft.span, write=os.write):
                with span("late", value=[1]): write(1, b"late")
        def spin():
            while True:
                with weft.span("spin"): time.sleep(0.001)
        def leaving(): pass
        os.late = Late()
        threading.local().late = Late()
        atexit.register(leaving)
        threading.Thread(target=spin, daemon=True).start()
    """))
    assert events(trace, "X", "leaving") and "Exception" not in done.stderr
    begun = events(trace, "X", "late") + events(trace, "b", "late")
    assert len(begun) >= done.stdout.count("late") > 0


def test_a_finaliser_of_an_ended_thread_leaves_the_next_threads_calls_right(weft):
    trace, _ = trace_calls(weft, write(weft, """
        import _thread, itertools, operator, sys, threading, time
        local, done = threading.local(), threading.Semaphore(0)
        class Late:
            def __del__(self): pass
        def work():
            local.late = Late()
            time.sleep(0.02)
        def start():
            if hook := threading.getprofile(): sys.setprofile(hook)
            work(), done.release()
        for _ in range(3):
            # Called from C, so that no event comes between one thread's last and the next's first.
            begin = _thread.start_new_thread, start, ()
            steps = begin, (time.sleep, 0.05), begin, (time.sleep, 0.01)
            list(itertools.starmap(operator.call, steps))
            done.acquire(), done.acquire(), time.sleep(0.01)
    """))
    assert [e.get("args") for e in events(trace, "X", "work")] == [None] * 6


def test_two_threads_may_meet_a_function_at_once(weft):
    trace, _ = trace_calls(weft, write(weft, """
        import contextvars, threading
        from weft import _support
        describe, current_task = _support.describe_code, _support.current_task
        using, described, inside = threading.Event(), threading.Event(), contextvars.ContextVar("")
        def run(): pass
        def other(): inside.set(True), contextvars.copy_context().run(run)
        thread = threading.Thread(target=other)
        def slow_describe(code):
            if code is run.__code__ and not inside.get(False):
                thread.start(), using.wait(30)
            return describe(code)
        def slow_current_task():
            if inside.get(False): using.set(), described.wait(30)
            return current_task()
        _support.describe_code, _support.current_task = slow_describe, slow_current_task
        run()
        assert using.is_set()
        described.set(), thread.join()
    """))
    assert len(events(trace, "X", "run")) == 2


def test_c_code_still_shares_the_chain(weft):
    trace, _ = trace_calls(weft, write(weft, f"""
        import ctypes, weft
        native = ctypes.CDLL({str(NATIVE)!r})
        with weft.chain(): native.call_in_span(ctypes.CFUNCTYPE(None)(print))
    """))
    assert "chain_id" in events(trace, "X", "native")[0]["args"]


def test_recursion_past_the_limit_is_counted_and_harms_nothing(weft):
    trace, done = trace_calls(weft, write(weft, """
        import sys
        sys.setrecursionlimit(50_000)
        def down(n): return n and down(n - 1)
        def after(): pass
        def main(): down(30_000), after()
        main()
    """))
    assert 240 < len(events(trace, "X", "down")) < 250 and "lost" in done.stderr
    assert ("after", "main") in parents(weft)


def test_threads_and_children_are_traced(weft):
    trace, _ = trace_calls(weft, "--categories=*,-python.builtin", write(weft, """
        import multiprocessing, subprocess, sys, threading
        def work(): pass
        if __name__ == "__main__":
            for method in ("fork", "spawn"):
                child = multiprocessing.get_context(method).Process(target=work, name=method)
                child.start(), child.join()
            subprocess.run([sys.executable, "-c", "def work(): pass\\nwork()"], check=True)
            threading.Thread(target=work, name="loader").start()
    """))
    assert len({e["pid"] for e in events(trace, "X", "work")}) == 4
    assert names(trace, "process") >= {"program.py", "fork", "spawn"}
    assert "loader" in names(trace, "thread")
    assert {e["cat"] for e in events(trace, "X")} == {"python.call"}


@pytest.mark.parametrize("program", [["shown.py"], ["-m", "shown"]])
def test_a_program_runs_as_it_would_alone(weft, program):
    write(weft, """
        import sys
        print(sys.argv, sys.path[0], __name__, __file__, sorted(globals()))
        def fails(): raise KeyError("on purpose")
        fails()
    """, "shown.py")
    alone = weft.call(*python(*program, "-o", "x"), status=1)
    trace, traced = trace_calls(weft, *program, "-o", "x", status=1)
    assert traced.stdout == alone.stdout and events(trace, "X", "fails")
    assert alone.stderr[alone.stderr.index("shown.py") :] in traced.stderr
    assert "weft/__main__" not in traced.stderr


def test_without_a_file_it_needs_a_daemon(weft):
    command = python("-m", "weft", write(weft, "def work(): print('ran')\nwork()"))
    refused = weft.call(*command, status=3)
    assert "-o FILE" in refused.stderr and not refused.stdout
    assert "No such file" in weft.call(*python("-m", "weft", "absent.py"), status=2).stderr
    weft.daemon()
    assert weft.call(*command).stdout == "ran\n"
    assert len(events(weft.dump(), "X", "work")) == 1

"""weft mark, span and counter, as scripts use them."""

import os
import signal
import subprocess

import pytest
from harness import events, load_json, perfetto, scaled, wait_until


def script(weft, text, shell="sh", **options):
    """Runs it to its end, and returns its pid."""
    (weft.tmp / "script").write_text(text + "\n")
    child = weft.spawn(shell, "-e", "script", **options)
    assert child.wait(120) == 0
    return child.pid


def span(trace, name):
    (found,) = events(trace, "X", name)
    return found


def inside(inner, outer):
    end = inner["ts"] + inner.get("dur", 0)
    return inner["tid"] == outer["tid"] and outer["ts"] <= inner["ts"] <= end <= (
        outer["ts"] + outer["dur"]
    )


@pytest.mark.parametrize("shell", ["sh", "bash"])
def test_marks_land_on_the_script_and_cost_one_process(weft, shell):
    weft.daemon()
    count = scaled(20, 10_000)
    pid = script(
        weft,
        f"""
        weft mark 'a "b"|c' n=3 v=1.10 ok=true text='x,y=z
'
        (weft mark m; (weft mark m; true); true)
        x=$(weft mark m; true)
        seq {count} | while read -r _; do weft mark m; done
        weft counter level -2.5
        weft counter level '  7'
        """,
        shell,
    )
    trace = weft.dump()
    assert [(e["pid"], e["tid"]) for e in events(trace, "i", "m")] == [(pid, pid)] * (count + 3)
    args = events(trace, "i", 'a "b"|c')[0]["args"]
    assert args == {"n": 3, "v": "1.10", "ok": True, "text": "x,y=z\n"}
    assert [list(e["args"].values()) for e in events(trace, "C", "level")] == [[-2.5], [7]]
    assert [p["pid"] for p in weft.status()["processes"]] == [pid]


def test_spans_nest_through_other_programs(weft):
    weft.daemon()
    pid = script(weft, "weft span a k=1 -- sh -c 'weft span b -- env weft mark m; false' || true")
    trace = weft.dump()
    a, b = span(trace, "a"), span(trace, "b")
    assert (a["pid"], a["tid"], a["args"]) == (pid, pid, {"k": 1, "exit_status": 1})
    assert inside(b, a) and inside(events(trace, "i", "m")[0], b)


def test_jobs_that_overlap_keep_their_own_ends(weft):
    weft.daemon()
    pid = script(
        weft,
        """
        mkfifo up go
        weft span a -- sh -c 'echo > up; read x < go; exit 4' & a=$!
        read x < up
        weft span b -- sh -c 'echo > go; while kill -0 $0; do sleep 0.01; done 2>&-' $a &
        wait
        """,
    )
    trace = weft.dump()
    a, b = span(trace, "a"), span(trace, "b")
    assert a["pid"] == b["pid"] == pid and a["tid"] != b["tid"]
    assert a["ts"] < b["ts"] < a["ts"] + a["dur"] < b["ts"] + b["dur"]
    assert (a["args"], b["args"]) == ({"exit_status": 4}, {"exit_status": 0})
    weft.run("dump", "-o", "out.pftrace")
    (rows,) = perfetto(weft.tmp / "out.pftrace", "select name, depth from slice order by ts")
    assert rows == [["a", "0"], ["b", "0"]]


def test_a_background_job_that_outlives_its_span_appears_once(weft):
    weft.daemon()
    script(
        weft,
        """
        mkfifo up go
        weft span outer -- sh -c 'weft span job -- sh -c "echo > up; read x < go" & read x < up'
        echo > go
        """,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    wait_until(lambda: not weft.status()["text"]["connections"])
    trace = weft.dump()
    outer, (job,) = span(trace, "outer"), events(trace, "X", "job")
    assert job["args"] == {"exit_status": 0}
    assert job["ts"] < outer["ts"] + outer["dur"] < job["ts"] + job["dur"]


@pytest.mark.parametrize("shell", ["sh", "bash"])
def test_a_job_of_a_job_appears_once_and_what_it_waits_for_nests(weft, shell):
    weft.daemon()
    (weft.tmp / "outer").write_text(
        """
        weft span waited -- weft span deeper -- cat
        { weft span first -- true; weft span job -- sh -c 'echo > up; read x < go'; } &
        read x < up
        """
    )
    script(weft, f"mkfifo up go; weft span outer -- {shell} outer & wait; echo > go", shell)
    wait_until(lambda: not weft.status()["text"]["connections"])
    trace = weft.dump()
    outer, job, waited = (span(trace, name) for name in ("outer", "job", "waited"))
    assert job["args"] == {"exit_status": 0}
    assert job["ts"] < outer["ts"] + outer["dur"] < job["ts"] + job["dur"]
    assert inside(waited, outer) and inside(span(trace, "deeper"), waited)


def test_a_span_that_outlives_another_unforeseen_is_drawn_whole(weft):
    weft.daemon()
    script(
        weft,
        """
        mkfifo up go
        job='weft span job -- sh -c "echo > up; read x < go" < script'
        weft span outer -- sh -c "$job & read x < up" &
        wait
        echo > go
        """,
    )
    wait_until(lambda: not weft.status()["text"]["connections"])
    trace = weft.dump()
    outer = span(trace, "outer")
    cut, whole = sorted(events(trace, "X", "job"), key=lambda e: e["dur"])
    assert inside(cut, outer) and cut["args"] == {"truncated": True}
    assert whole["ts"] < outer["ts"] + outer["dur"] < whole["ts"] + whole["dur"]


def test_a_span_shows_while_it_runs_and_outlasts_a_restart(weft):
    daemon = weft.daemon()
    child = weft.spawn("weft", "span", "long", "--", "sh", "-c", "echo; read x; exit 7")
    child.stdout.readline()
    assert span(weft.dump(), "long")["args"] == {"finished": False}
    daemon.terminate()
    daemon.wait()
    weft.daemon()
    child.stdin.close()
    assert child.wait() == 7
    assert span(weft.dump(), "long")["args"] == {"exit_status": 7}


def test_a_killed_span_ends_unfinished(weft):
    weft.daemon()
    weft.run("span", "killed", "--", "sh", "-c", "kill -9 $PPID", status=-signal.SIGKILL)
    weft.run("mark", "later")
    trace = weft.dump()
    killed = span(trace, "killed")
    assert killed["args"] == {"finished": False}
    assert killed["ts"] + killed["dur"] <= events(trace, "i", "later")[0]["ts"]


def test_with_no_daemon_a_span_only_runs_its_command(weft):
    done = weft.run("span", "a", "--", "sh", "-c", "cat; exit 5", input="in", status=5)
    assert (done.stdout, done.stderr) == ("in", "")
    weft.run("span", "a", "--", "sh", "-c", "kill $$", status=143)
    weft.run("span", "a", "--", "./absent", status=127)
    assert "weft start" in weft.run("mark", "a", status=3).stderr


@pytest.mark.parametrize(
    "words", ["mark", "mark a b", "span a", "span a true", "counter a", "counter a nan"]
)
def test_mistakes_are_bad_usage(weft, words):
    assert weft.run(*words.split(), status=2).stderr


def test_they_work_under_record_and_obey_its_categories(weft):
    text = "weft span -c db a -- weft mark b; weft mark -c db --level debug c; weft mark -c db d"
    weft.run("record", "-o", "out.json", "--categories", "db", "--", "sh", "-c", text + "; true")
    trace = load_json(weft.tmp / "out.json")
    kept = [e["name"] for e in trace["traceEvents"] if e.get("cat") in ("db", "shell")]
    assert kept == ["a", "d"]


def test_a_script_in_a_pid_namespace_is_one_process(weft):
    unshare = ["unshare", "--user", "--map-root-user", "--pid", "--fork"]
    if subprocess.run([*unshare, "true"], capture_output=True).returncode:
        pytest.skip("this user cannot make a pid namespace")
    weft.daemon()
    weft.call(*unshare, "sh", "-c", "weft mark a; (weft mark b; true); true")
    (process,) = weft.status()["processes"]
    assert process["name"] == "sh" and process["pid"] > 1 and process["events"]["kept"] == 2


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can change its user")
def test_a_mark_never_lands_on_another_users_process(weft):
    weft.daemon()
    program = weft.base / "weft"
    weft.call("sh", "-c", 'cp "$(command -v weft)" "$0"', program)
    for name in "ab":
        weft.call(program, "mark", name, user=65534, cwd="/")
    (process,) = weft.status()["processes"]
    assert (process["uid"], process["pid"], process["events"]["kept"]) == (65534, 0, 2)
    assert len(events(weft.dump(), "i", "b")) == 1

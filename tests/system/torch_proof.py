"""docs/examples/dataloader.py on the real PyTorch, for `make check-torch`."""

import json
import os
import subprocess

import pytest
from harness import SOURCE, events, load_json, perfetto

EXAMPLE = SOURCE / "docs/examples/dataloader.py"


@pytest.fixture(scope="module")
def python():
    """WEFT_PYTHON may name one that has both torch and weft."""
    install = [SOURCE / "tests/tools/conda-python", "pytorch-cpu"]
    return os.environ.get("WEFT_PYTHON") or subprocess.check_output(install, text=True).strip()


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_each_batch_has_an_arrow_to_the_step_that_waited(weft, python, start):
    weft.run("record", "-o", "out.pftrace", "--", python, EXAMPLE, "--start", start)
    arrows, = perfetto(weft.tmp / "out.pftrace", """
        select process.name, extract_arg(batch.arg_set_id, 'debug.first'),
            extract_arg(step.arg_set_id, 'debug.number')
        from flow join slice batch on batch.id = slice_out
        join thread_track on thread_track.id = batch.track_id
        join thread using (utid) join process using (upid)
        join slice wait on wait.id = slice_in join slice step on step.id = wait.parent_id
        order by 3
    """)
    assert arrows == [[f"worker {n % 3}", str(4 * n), str(n)] for n in range(24)]


def test_explain_finds_the_slow_read(weft, python):
    weft.run("record", "-o", "out.pftrace", "--", python, EXAMPLE)
    explained = json.loads(weft.run("explain", "out.pftrace", "--span", "step", "--json").stdout)
    assert (explained["path"][0]["process"], explained["path"][0]["name"]) == ("worker 0", "read")


def test_a_killed_worker_shows_its_last_sample(weft, python):
    done = weft.run("record", "-o", "out.json", "--", python, EXAMPLE, "--kill-at", 30, status=1)
    trace = load_json(weft.tmp / "out.json")
    fatal, = [e for e in events(trace, "X", "sample") if e["args"]["index"] == 30]
    assert fatal["args"]["finished"] is False
    own = [e["args"]["index"] for e in events(trace, "X", "sample") if e["pid"] == fatal["pid"]]
    assert own == [4, 5, 6, 7, 16, 17, 18, 19, 28, 29, 30]
    # Which error that is depends on timing: one that names the worker, or a broken connection if
    # the trainer was just fetching an earlier batch from it.
    assert events(trace, "X", "step")[-1]["args"]["exception"] in done.stderr


def test_convert_lines_it_up_with_torchs_own_trace(weft, python):
    weft.run("record", "-o", "out.pftrace", "--", python, EXAMPLE, "--profile", "torch.json")
    weft.run("convert", "out.pftrace", "torch.json", "-o", "both.pftrace")
    inside, = perfetto(weft.tmp / "both.pftrace", """
        select ours.name, count(*) from slice ours join slice theirs
        on theirs.ts >= ours.ts - 20000 and theirs.ts + theirs.dur <= ours.ts + ours.dur + 20000
        where ours.name = 'learn' and theirs.name glob 'Optimizer.step*'
            or ours.name = 'wait for batch' and theirs.name glob 'enumerate(DataLoader)*'
        group by 1 order by 1
    """)
    assert inside == [["learn", "24"], ["wait for batch", "24"]]

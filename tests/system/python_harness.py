"""Runs Python programs with the built weft module.

WEFT_PYTHON names another interpreter to test, in which the module has been installed.
"""

import functools
import os
import re
import subprocess
import textwrap

import pytest
from harness import BUILD, events, load_json

NATIVE = BUILD / "tests/programs/.libs/native.so"


def setting(name):
    return re.search(rf"^{name} = ?(.*)", (BUILD / "Makefile").read_text(), re.MULTILINE)[1]


def output(*command):
    return subprocess.check_output(command, text=True).strip()


@functools.cache
def interpreter():
    """Past any wrapper script."""
    if not (BUILD / "python").exists():
        pytest.skip("configure left out the Python module")
    chosen = os.environ.get("WEFT_PYTHON", setting("PYTHON"))
    return output(chosen, "-c", "import sys; print(sys.executable)")


@functools.cache
def environment():
    """Python is not built with the sanitizers, and frees little when it exits."""
    values = {"PYTHONDONTWRITEBYTECODE": "1"}
    if "WEFT_PYTHON" not in os.environ:
        values["PYTHONPATH"] = str(BUILD / "python")
    if setting("SANITIZER_FLAGS"):
        values["LD_PRELOAD"] = output(*setting("CC").split(), "-print-file-name=libasan.so")
        values["ASAN_OPTIONS"] = "detect_leaks=0:quarantine_size_mb=4"
        values["PYTHONMALLOC"] = "malloc"
    return values


def python(*arguments, executable=None, **variables):
    """A command that runs Python."""
    settings = [f"{key}={value}" for key, value in {**environment(), **variables}.items()]
    return ["env", *settings, executable or interpreter(), *arguments]


def write(weft, source, name="program.py"):
    (weft.tmp / name).write_text(textwrap.dedent(source))
    return name


def record(weft, source, *options, **variables):
    """Runs a program under `weft record`. Returns its trace, which is also out.json."""
    command = python(write(weft, source), **variables)
    done = weft.run("record", "-o", "out.json", "--kernel=none", *options, "--", *command)
    assert not re.search("Traceback|Warning|warning|repair", done.stderr), done.stderr
    return load_json(weft.tmp / "out.json")


def args_of(trace, phase, name):
    return [event.get("args", {}) for event in events(trace, phase, name)]


def rows(weft, sql):
    lines = weft.run("query", "out.json", sql).stdout.splitlines()[1:]
    return [tuple(line.split("\t")) for line in lines]


def parents(weft):
    """Each span or instant in out.json with its parent, or with an empty string."""
    return rows(
        weft,
        "select s.name, coalesce(p.name, '') from slice s left join slice p on p.id = s.parent_id"
        " order by s.ts",
    )


def names(trace, kind):
    """The names of processes or threads."""
    return {event["args"]["name"] for event in events(trace, "M", f"{kind}_name")}

"""Runs the built programs and reads what they write. WEFT_BUILD names the build folder."""

import contextlib
import gzip
import json
import os
import select
import shutil
import signal
import subprocess
import tempfile
import time
from decimal import Decimal
from pathlib import Path

import pytest

SOURCE = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("WEFT_BUILD", SOURCE / "build")).resolve()
PROGRAMS = BUILD / "tests" / "programs"
SAMPLES = SOURCE.parent / "shared/samples"
SOAK = bool(os.environ.get("WEFT_SOAK"))
TIMEOUT_S = 900 if SOAK else 120
NOBODY = 65534

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="it needs root")


def scaled(quick, long):
    """How often to repeat: `quick` in `make check`, `long` in `make soak`."""
    return long if SOAK else quick


def wait_until(condition, timeout_s=30):
    """Returns the first true value of condition()."""
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.01)
    return value


def load_json(path):
    """Parses strictly, keeping fractions exact."""

    def refuse(constant):
        raise ValueError(f"{constant} is not JSON")

    data = Path(path).read_bytes()
    if data[:2] == b"\x1f\x8b":
        data = gzip.decompress(data)
    return json.loads(data.decode(), parse_float=Decimal, parse_constant=refuse)


def events(trace, phase, name=None):
    """The events of one phase, and perhaps of one name, in a loaded Chrome trace."""
    return [e for e in trace["traceEvents"] if e["ph"] == phase and name in (None, e.get("name"))]


def perfetto(path, *queries, strict=True):
    """Loads a file into the real Perfetto. Returns each query's rows, as lists of strings."""
    if not (shutil.which("node") and shutil.which("micromamba")):
        pytest.skip("the real Perfetto needs Node and micromamba")
    mark = "--next--"
    command = [SOURCE / "tests/tools/perfetto-sql", path, "--no-header"]
    command += ["--strict"] if strict else []
    for query in queries:
        command += [f"select '{mark}'", query]
    done = subprocess.run(["node", *command], capture_output=True, timeout=TIMEOUT_S)
    output = done.stdout.decode(errors="replace")
    assert done.returncode == 0, output[-2000:] + done.stderr.decode(errors="replace")
    return [
        [line.split("\t") for line in part.split("\n")[:-1]]
        for part in output.split(mark + "\n")[1:]
    ]


def dump_writers(child):
    """Stops a daemon and kills its dumps, which would outlive it. Returns their pidfds."""
    if "weftd" not in Path(f"/proc/{child.pid}/comm").read_text():
        return []
    child.send_signal(signal.SIGSTOP)
    found = []
    for pid in Path(f"/proc/{child.pid}/task/{child.pid}/children").read_text().split():
        with contextlib.suppress(ProcessLookupError):
            found.append(os.pidfd_open(int(pid)))
            signal.pidfd_send_signal(found[-1], signal.SIGKILL)
    return found


class Puppet:
    """A traced process that does as it is told; tests/programs/puppet.c lists the commands."""

    def __init__(self, process):
        self.process, self.pid = process, process.pid

    def do(self, *lines):
        """Returns once every line has been carried out."""
        for line in lines:
            print(line, file=self.process.stdin, flush=True)
            assert self.process.stdout.readline() == "ok\n", line
        return self

    def exit(self):
        self.process.stdin.close()
        assert self.process.wait(TIMEOUT_S) == 0


class Weft:
    """One test's runtime directory, and the processes that it started."""

    def __init__(self, tmp_path):
        self.tmp = tmp_path
        # Not below tmp_path: other users must reach it, and a socket's path must be short.
        self.base = Path(tempfile.mkdtemp(prefix="weft-test-"))
        self.base.chmod(0o755)
        self.dir = self.base / "run"
        self.env = {
            **os.environ,
            "WEFT_DIR": str(self.dir),
            "XDG_STATE_HOME": str(tmp_path / "state"),
            "XDG_CONFIG_HOME": str(tmp_path / "config"),
            "PATH": f"{BUILD}:{PROGRAMS}:{os.environ['PATH']}",
        }
        self.children = []
        # What `weft record` is given, so that counts are the program's own; None for its default.
        self.kernel = "none"

    def _options(self, options):
        return {"env": self.env, "cwd": self.tmp, "text": True, "errors": "replace", **options}

    def _words(self, command):
        words = [str(word) for word in command]
        for i in range(len(words) - 1):
            if self.kernel and Path(words[i]).name == "weft" and words[i + 1] == "record":
                return [*words[: i + 2], "--kernel", self.kernel, *words[i + 2:]]
        return words

    def call(self, *command, status=0, **options):
        """Runs a command to its end and checks its exit status, unless that is None."""
        done = subprocess.run(
            self._words(command),
            **self._options({"capture_output": True, "timeout": TIMEOUT_S, **options}),
        )
        assert status in (None, done.returncode), f"exit {done.returncode}: {done.stderr}"
        return done

    def run(self, *arguments, **options):
        """Runs `weft`."""
        return self.call("weft", *arguments, **options)

    def spawn(self, *command, **options):
        """Starts a command with pipes for input and output. It is killed when the test ends."""
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        child = subprocess.Popen(self._words(command), **self._options({**pipes, **options}))
        self.children.append(child)
        return child

    def daemon(self, *arguments, **options):
        """Starts weftd and returns once it is recording. Its log is tmp/weftd.log."""
        with open(self.tmp / "weftd.log", "a") as log:
            child = self.spawn("weftd", *arguments, **{"stderr": log, **options})

        def answers():
            assert child.poll() is None, self.log()
            return self.run("status", status=None).returncode == 0

        wait_until(answers)
        return child

    def allow_preloading(self):
        """A library with sanitizers cannot be preloaded into programs without them."""
        if "asan" in self.call("objdump", "-p", BUILD / "client/.libs/libweft.so").stdout:
            self.call(
                "cc", "-O1", "-shared", "-fPIC", "-D_GNU_SOURCE", f"-I{SOURCE}/include",
                *SOURCE.glob("client/*.c"), f"-Wl,--version-script={SOURCE}/client/libweft.map",
                "-o", "libweft.so.0",
            )
            self.env["LD_LIBRARY_PATH"] = str(self.tmp)

    def log(self):
        return (self.tmp / "weftd.log").read_text(errors="replace")

    def puppet(self, *lines, **options):
        """Starts tests/programs/puppet and has it carry out these lines."""
        return Puppet(self.spawn("puppet", **options)).do(*lines)

    def status(self, **options):
        return json.loads(self.run("status", "--json", **options).stdout)

    def dump(self, *arguments, **options):
        """The daemon's buffer, as a loaded Chrome trace."""
        self.run("dump", "-o", "dump.json", *arguments, **options)
        return load_json(self.tmp / "dump.json")

    def close(self):
        for child in reversed(self.children):
            writers = dump_writers(child) if child.poll() is None else []
            child.kill()
            child.wait()
            for writer in writers:
                assert select.select([writer], [], [], TIMEOUT_S)[0]
                os.close(writer)
            for pipe in (child.stdout, child.stderr):
                if pipe:
                    pipe.close()
        shutil.rmtree(self.base)

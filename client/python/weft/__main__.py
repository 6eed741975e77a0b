"""`python -m weft`: runs a program with a span for every function call."""

import builtins
import io
import os
import pkgutil
import runpy
import shutil
import sys
from importlib.machinery import SourceFileLoader
from types import ModuleType, TracebackType
from typing import NoReturn

from . import _calls, enabled, process_name

USAGE = """\
Usage: python -m weft [-o FILE [OPTION...]] SCRIPT [ARG...]
       python -m weft [-o FILE [OPTION...]] -m MODULE [ARG...]

Runs a Python program with a span for every function call, in its threads and children too.
The spans go to the running daemon. With -o, `weft record` writes them to FILE instead.

  -o, --output FILE    record into FILE; its extension chooses the format
  --categories LIST    with -o, such as '*,-python.builtin' to leave out calls to C functions
  --level LEVEL        with -o, as for `weft record`; so are --format and --kernel
  -h, --help           show this

Example:
  python -m weft -o out.pftrace train.py --epochs 1
"""
RECORD_OPTIONS = ("--output", "--categories", "--level", "--format", "--kernel")
FAILED, BAD_USAGE, NO_DAEMON = 1, 2, 3


def fail(status: int, message: str) -> NoReturn:
    print(f"weft: {message}", file=sys.stderr)
    sys.exit(status)


def parse(words: list[str]) -> tuple[dict[str, str], list[str]]:
    """Returns the options for `weft record`, and the program. argparse would take its options."""
    options = {}
    while words and words[0].startswith("-") and not words[0].startswith("-m"):
        word = words.pop(0)
        if word == "--":
            break
        if word in ("-h", "--help"):
            print(USAGE, end="")
            sys.exit()
        name, equals, value = word.partition("=")
        if word.startswith("-o"):
            name, equals, value = "--output", word[2:], word[2:]
        if name not in RECORD_OPTIONS:
            fail(BAD_USAGE, f"unknown option '{word}' (see 'python -m weft --help')")
        if not equals and not words:
            fail(BAD_USAGE, f"{word} needs a value")
        options[name] = value if equals else words.pop(0)
    if words and words[0].startswith("-m") and words[0] != "-m":
        words[:1] = ["-m", words[0][2:]]
    if words in ([], ["-m"]):
        fail(BAD_USAGE, "nothing to run (give a script, or -m and a module)")
    if options and "--output" not in options:
        fail(BAD_USAGE, f"{min(options)} needs -o (for a running daemon, see 'weft start')")
    if words[0] != "-m" and not os.path.exists(words[0]):
        fail(BAD_USAGE, f"cannot open {words[0]!r}: No such file or directory")
    return options, words


def record(options: dict[str, str], program: list[str]) -> NoReturn:
    weft = shutil.which("weft")
    if not weft:
        fail(FAILED, "-o needs the 'weft' command (install weft, and put it on PATH)")
    python = [sys.executable, *sys.orig_argv[1 : len(sys.orig_argv) - len(sys.argv) + 1]]
    flags = [f"{name}={value}" for name, value in options.items()]
    os.execv(weft, [weft, "record", *flags, "--", *python, *program])


def new_main() -> ModuleType:
    """It stays for good, as exit handlers and pickle expect."""
    main = sys.modules["__main__"] = ModuleType("__main__")
    vars(main).update(__builtins__=builtins)
    if sys.version_info < (3, 14):
        main.__annotations__ = {}
    return main


def run_module(name: str, sets_argv: bool) -> None:
    new_main()
    _calls.start()
    # The interpreter's own -m: runpy's public functions put the old __main__ back.
    getattr(runpy, "_run_module_as_main")(name, sets_argv)


def run_script(path: str) -> None:
    path = os.path.abspath(path)
    is_package = pkgutil.get_importer(path) is not None
    if not getattr(sys.flags, "safe_path"):
        del sys.path[0]
        sys.path[:0] = [] if is_package else [os.path.dirname(os.path.realpath(path))]
    if is_package:
        sys.path.insert(0, path)
        return run_module("__main__", False)
    with io.open_code(path) as file:
        code = compile(file.read(), path, "exec", dont_inherit=True)
    scope = vars(new_main())
    scope.update(__file__=path, __cached__=None, __loader__=SourceFileLoader("__main__", path))
    _calls.start()
    exec(code, scope)


def hide_own_frames() -> None:
    """Has the traceback start where it would without weft."""
    hook = sys.excepthook

    def show(kind: type[BaseException], error: BaseException, at: TracebackType | None) -> None:
        while at and (at.tb_frame.f_globals is globals() or at.tb_frame.f_globals is vars(runpy)):
            at = at.tb_next
        hook(kind, error.with_traceback(at), at)

    sys.excepthook = show


def main() -> None:
    options, program = parse(sys.argv[1:])
    if options:
        record(options, program)
    if not enabled("weft"):
        fail(NO_DAEMON, "nothing is recording (give -o FILE, or run 'weft start' first)")
    _calls.pass_on()
    is_module = program[0] == "-m"
    process_name(os.path.basename(os.path.normpath(program[is_module])))
    sys.argv[:] = [program[0], *program[1 + is_module :]]
    try:
        if is_module:
            run_module(program[1], True)
        else:
            run_script(program[0])
    except BaseException:
        hide_own_frames()
        raise


if __name__ == "__main__":
    this_module = sys.modules["__main__"]  # It has to outlive its place there.
    main()

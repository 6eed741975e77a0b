"""What the extension asks of Python.

No function here may import: an event would wait for ever on the import lock of a thread that a
fork or the interpreter's exit has stopped.
"""

from __future__ import annotations

import _signal  # type: ignore[import]  # `signal` would bring `enum` along
import _thread
import dis
import numbers
import os
import reprlib
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType
    from typing import Any

TEXT_MAX = 4100
HERE = os.path.dirname(__file__) + os.sep
STAYS, YIELDS, UNKNOWN = range(3)  # enum block, in place.c


async def ready(value: object) -> object:
    return value


def text_of(value: object) -> str:
    """Takes no longer for a huge container than for a small one."""
    if isinstance(value, (bytes, bytearray)):
        return repr(value[:TEXT_MAX])
    if type(value) in (list, tuple, set, frozenset, dict):
        brief = reprlib.Repr()
        brief.maxlevel, brief.maxstring, brief.maxother = 3, 200, 200
        brief.maxlist = brief.maxtuple = brief.maxset = brief.maxfrozenset = brief.maxdict = 16
        return brief.repr(value)
    if isinstance(value, int) and value.bit_length() > 2000:
        return hex(value)
    return str(value)


def exception_text(error: BaseException) -> str:
    message = str(error)
    return f"{type(error).__qualname__}: {message}" if message else type(error).__qualname__


def is_interruption(error: BaseException) -> bool:
    """Was it raised by a signal handler, and so meant for the program?"""
    handlers = (_signal.getsignal(number) for number in _signal.valid_signals())
    codes = {getattr(getattr(handler, "func", handler), "__code__", None) for handler in handlers}
    at = error.__traceback__
    while at and at.tb_frame.f_code not in codes:
        at = at.tb_next
    return at is not None


def number_of(value: object) -> int | float | None:
    """For the scalars of NumPy and the like."""
    if isinstance(value, numbers.Integral):
        return int(value)
    return float(value) if isinstance(value, numbers.Real) else None


def quantity_of(value: Any) -> int | float:
    """A number that fits in 64 bits."""
    number = number_of(value)
    return number if isinstance(number, int) and number.bit_length() < 64 else float(value)


def identity_of(value: object) -> int | bytes:
    """The same in every process."""
    if isinstance(value, bytes):
        return value
    if isinstance(value, tuple):
        return repr([identity_of(part) for part in value]).encode()
    number = None if isinstance(value, str) else number_of(value)
    return number if isinstance(number, int) else str(value).encode(errors="backslashreplace")


def names() -> tuple[str | None, str | None]:
    """Of this thread and this process, where Python has better ones than the kernel."""
    # current_thread() would make an object for a thread that C started, and never free it.
    thread = getattr(sys.modules.get("threading"), "_active", {}).get(_thread.get_ident())
    process = getattr(sys.modules.get("multiprocessing.process"), "_current_process", None)
    return (
        thread.name if thread and not thread.name.startswith(("MainThread", "Dummy-")) else None,
        process.name if process and process.name != "MainProcess" else None,
    )


def _greenlet() -> object:
    """The running one, unless that is the thread's first."""
    getcurrent = getattr(sys.modules.get("greenlet"), "getcurrent", None)
    running = getcurrent() if getcurrent else None
    return running if running is not None and running.parent is not None else None


def in_greenlet() -> bool:
    return _greenlet() is not None


def current_task() -> int:
    asyncio = sys.modules.get("_asyncio") and sys.modules.get("asyncio")
    loop = asyncio._get_running_loop() if asyncio and hasattr(asyncio, "current_task") else None
    task = asyncio.current_task(loop) if asyncio and loop else None
    task = _greenlet() if task is None else task
    return 0 if task is None else id(task)


def block_at(code: CodeType, offset: int) -> int:
    """Is the instruction at `offset` entering a `with` block, and does that block yield?"""
    bytecode: Any = dis.Bytecode(code)
    steps = list(bytecode)

    def handlers(at: int) -> list[int]:
        """Where an exception at this offset may go, innermost first."""
        found: list[int] = []
        while entry := next((e for e in bytecode.exception_entries if e.start <= at < e.end), None):
            if entry.target in found:
                break
            found.append(at := entry.target)
        return found

    body = handlers(next(step.offset for step in steps if step.offset > offset))
    if not body or body[0] in handlers(offset):
        return UNKNOWN
    if [step.opname for step in steps if step.offset >= body[0]][1] != "WITH_EXCEPT_START":
        return UNKNOWN
    for before, step in zip(steps, steps[1:]):
        awaits = before.opname == "SEND" and code.co_flags & 0x200  # in an async generator
        if step.opname == "YIELD_VALUE" and not awaits and body[0] in handlers(step.offset):
            return YIELDS
    return STAYS


def _description(name: str, file: str = "", line: int = 0) -> tuple[bytes, bytes, int]:
    name, file = name.replace("\0", " "), file.replace("\0", " ")
    return name.encode(errors="backslashreplace"), file.encode(errors="backslashreplace"), line


def describe_code(code: CodeType) -> tuple[bytes, bytes, int]:
    """No name means that it is not to be traced."""
    name, file = code.co_qualname, code.co_filename
    if name == "<module>":
        stem = os.path.basename(file.removesuffix(os.sep + "__init__.py"))
        name = f"<module {stem}>"
    return _description("" if file.startswith(HERE) else name, file, code.co_firstlineno)


def describe_builtin(function: Any) -> tuple[bytes, bytes, int]:
    name, module = function.__name__, getattr(function, "__module__", None)
    if not module:
        home = getattr(function, "__objclass__", None) or _home(function.__self__, name)
        module = "weft" if home.__module__ == "weft" else home.__name__
    if module in ("weft", "weft._weft"):
        return _description("")
    return _description(name if module == "builtins" else f"{module}.{name}")


def _home(owner: object, name: str) -> type:
    """The class that defines a method, since all its subclasses share one trace point."""
    classes = (owner.__mro__ if isinstance(owner, type) else ()) + type(owner).__mro__
    return next((c for c in classes if _defines(c, name)), type(owner))


def _defines(cls: type, name: str) -> bool:
    return type(vars(cls).get(name)).__name__ in ("method_descriptor", "classmethod_descriptor")

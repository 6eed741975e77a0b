"""Starts the tracing of every call, in this process and in the Pythons that it starts."""

import os
import sys
import threading

from . import _weft

STARTUP = os.path.join(os.path.dirname(os.path.abspath(__file__)), "_startup")
EVENTS = ("PY_START PY_RESUME PY_THROW", "PY_RETURN PY_YIELD PY_UNWIND", "CALL", "C_RETURN C_RAISE")


def pass_on() -> None:
    """Has each new Python import _startup/sitecustomize.py."""
    inherited = os.environ.get("PYTHONPATH", "")
    if STARTUP not in inherited.split(os.pathsep):
        os.environ["PYTHONPATH"] = STARTUP + (os.pathsep + inherited if inherited else "")


if sys.version_info < (3, 12):

    def start() -> None:
        threading.setprofile(_weft.trace_calls)
        _weft.trace_calls()

else:

    def start() -> None:
        monitoring = sys.monitoring
        # First the ids that are not set aside for debuggers, coverage, profilers and optimisers.
        ids = [n for n in (4, 3, 5, 2, 1, 0) if monitoring.get_tool(n) in (None, "weft")]
        if monitoring.get_tool(tool := ids[0]):
            return
        monitoring.use_tool_id(tool, "weft")
        wanted = 0
        for names, callback in zip(EVENTS, _weft.call_monitors()):
            for name in names.split():
                event = getattr(monitoring.events, name)
                monitoring.register_callback(tool, event, callback)
                wanted |= event
        monitoring.set_events(tool, wanted)

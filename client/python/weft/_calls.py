"""Starts the tracing of every call, in this process and in the Pythons that it starts."""

import os
import threading

from . import _weft

STARTUP = os.path.join(os.path.dirname(os.path.abspath(__file__)), "_startup")


def pass_on() -> None:
    """Has each new Python import _startup/sitecustomize.py."""
    inherited = os.environ.get("PYTHONPATH", "")
    if STARTUP not in inherited.split(os.pathsep):
        os.environ["PYTHONPATH"] = STARTUP + (os.pathsep + inherited if inherited else "")


def start() -> None:
    threading.setprofile(_weft.trace_calls)
    _weft.trace_calls()

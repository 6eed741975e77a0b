"""Trace points for weft, the system-wide tracer. There is nothing to set up or flush.

    with weft.span("decode", path=path):
        ...

A keyword is an argument of the event, but for the options `_category`, `_level`, `_at`, `_track`,
`_scope` and `_unit`.
"""

import sys

from . import _weft
from ._chain import Chain, chain, chain_child, current_chain
from ._weft import (
    Category,
    Span,
    Track,
    feature,
    hit,
    metadata,
    now,
    process_name,
    step,
    thread_name,
    trigger,
)

# A later interpreter gets a copy of the extension, and does not start it again.
_weft.require_main_interpreter()
if not getattr(sys, "_is_gil_enabled", lambda: True)():
    raise ImportError("weft needs the GIL (run Python without PYTHON_GIL=0 and -X gil=0)")

_default = Category("python")
span = _default.span
instant = _default.instant
counter = _default.counter
complete = _default.complete
async_begin = _default.async_begin
async_end = _default.async_end
flow_out = _default.flow_out
flow_step = _default.flow_step
flow_in = _default.flow_in
enabled = _default.enabled

__all__ = [
    "Category", "Chain", "Span", "Track", "async_begin", "async_end", "chain", "chain_child",
    "complete", "counter", "current_chain", "enabled", "feature", "flow_in", "flow_out",
    "flow_step", "hit", "instant", "metadata", "now", "process_name", "span", "step",
    "thread_name", "trigger",
]

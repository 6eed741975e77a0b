"""Traces a Python that descends from `python -m weft`, which put this folder on PYTHONPATH."""

import importlib
import importlib.util
import os
import sys

HERE = os.path.dirname(os.path.abspath(__file__))


def run_the_hidden_one() -> None:
    """The installation may have a sitecustomize of its own."""
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != HERE]
    this = sys.modules.pop(__name__)
    try:
        if importlib.util.find_spec(__name__):
            importlib.import_module(__name__)
    finally:
        sys.modules.setdefault(__name__, this)


def start() -> None:
    """By its path, because this Python may not have weft among its own packages."""
    source = os.path.join(os.path.dirname(HERE), "__init__.py")
    spec = importlib.util.spec_from_file_location("weft", source)
    assert spec and spec.loader
    try:
        if "weft" not in sys.modules:
            sys.modules["weft"] = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(sys.modules["weft"])
        importlib.import_module("weft._calls").start()
    except (ImportError, SyntaxError) as error:
        for name in [name for name in sys.modules if name.partition(".")[0] == "weft"]:
            del sys.modules[name]
        print(f"weft: not tracing {sys.executable}, which cannot load this build of the module: "
              f"{error}", file=sys.stderr)


try:
    run_the_hidden_one()
finally:
    start()

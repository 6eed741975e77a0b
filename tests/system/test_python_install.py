"""The Python module as pip builds it."""

import shutil
import sys

from harness import SOURCE, events
from python_harness import record
from test_python import check_beside_c


def test_a_wheel_from_a_source_archive_needs_no_libweft_but_shares_one(weft):
    tree = weft.tmp / "tree"
    for folder in ("client", "include"):
        shutil.copytree(SOURCE / folder, tree / folder, copy_function=shutil.copyfile)
    shutil.copyfile(SOURCE / "configure.ac", tree / "configure.ac")
    weft.call("chmod", "-R", "u+w", tree)
    archive = f"from setuptools import build_meta; build_meta.build_sdist({str(weft.tmp)!r})"
    weft.call(sys.executable, "-c", archive, cwd=tree / "client/python")
    shutil.rmtree(tree)

    # pip makes a wheel, and installs that.
    weft.call(
        sys.executable, "-m", "pip", "install", "--no-index", "--no-build-isolation",
        "--no-cache-dir", "--target", "site", *weft.tmp.glob("weft-*.tar.gz"),
        env={**weft.env, "CFLAGS": "-g0"},
    )
    assert {"py.typed", "_weft.pyi"} <= {path.name for path in weft.tmp.glob("site/weft/*")}

    installed = {"executable": sys.executable, "PYTHONPATH": weft.tmp / "site"}
    trace = record(weft, """
        import weft
        weft.instant("mapped", own="site/weft/libweft.so.0" in open("/proc/self/maps").read())
    """, **installed)
    assert events(trace, "i", "mapped")[0]["args"] == {"own": True}
    check_beside_c(weft, **installed)

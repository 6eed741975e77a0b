"""Triggers on traced functions, whose names are read from files."""

import pytest
from harness import BUILD, NOBODY, events, needs_root
from triggering import add, content, dumps, fired

CALLS = """
#include <signal.h>
#include <stdio.h>
#include <unistd.h>
void nap(int ms) { usleep(ms * 1000); }
void other(void) { usleep(50000); }
void crash(void) { raise(SIGKILL); }
void outer(void) { crash(); }
int main(void) { other(); nap(50); nap(0); puts("ok"); fflush(stdout); getchar(); outer(); }
"""


def test_a_rule_matches_traced_functions_by_name(weft):
    weft.allow_preloading()
    weft.call("cc", "-finstrument-functions", "-xc", "-", "-o", "calls", input=CALLS)
    weft.daemon()
    add(weft, "slow", "--span", "na*", "--longer-than", "45ms")
    add(weft, "hang", "--span", "main", "--open-for", "10ms")
    add(weft, "death", "--span", "outer", "--dies")
    add(weft, "innermost", "--dies")
    add(weft, "never", "--span", "absent", "--longer-than", "1ms")
    (library,) = BUILD.glob("client/**/libweft-functions.so")
    calls = weft.spawn("./calls", env={**weft.env, "LD_PRELOAD": str(library)})
    assert calls.stdout.readline() == "ok\n"
    calls.stdin.close()
    found = {dump["rule"]: dump for dump in dumps(weft, 4)}
    spans = {"slow": "nap", "hang": "main", "death": "outer", "innermost": "crash"}
    assert {rule: dump["span"] for rule, dump in found.items()} == spans
    assert events(content(weft, found["slow"]), "X", "nap")
    assert fired(weft) == {**dict.fromkeys(spans, 1), "never": 0}


def test_a_function_is_not_named_from_a_file_that_has_replaced_one_with_no_build_id(weft):
    weft.allow_preloading()
    build = ["cc", "-finstrument-functions", "-xc", "-", "-o", "calls"]
    weft.call(*build, "-Wl,--build-id=none", input=CALLS)
    weft.daemon()
    (library,) = BUILD.glob("client/**/libweft-functions.so")
    weft.call("./calls", env={**weft.env, "LD_PRELOAD": str(library)}, input="", status=-9)
    assert events(weft.dump(), "X", "nap")
    weft.call(*build, "-Wl,--build-id", input=CALLS)
    names = [span["name"] for span in events(weft.dump(), "X") if span.get("cat") == "function"]
    assert names and all("+0x" in name for name in names)


@needs_root
@pytest.mark.parametrize("build_id", ["none", "sha1"])
def test_a_dump_names_functions_only_from_files_that_their_user_can_read(weft, build_id):
    weft.allow_preloading()
    folder = weft.base / "folder"
    folder.mkdir()
    flags = ["-finstrument-functions", f"-Wl,--build-id={build_id}"]
    weft.call("cc", *flags, "-xc", "-", "-o", folder / "calls", input=CALLS)
    libraries = [*BUILD.glob("client/**/libweft-functions.so"), *BUILD.glob("client/.libs/*.so.0")]
    weft.call("cp", *libraries, weft.base)
    weft.call("cp", *weft.tmp.glob("libweft.so.0"), BUILD / "weft", weft.base)
    env = {
        **weft.env,
        "LD_LIBRARY_PATH": str(weft.base),
        "LD_PRELOAD": str(weft.base / "libweft-functions.so"),
    }
    weft.daemon()
    add(weft, "death", "--dies")

    def names(count, user, file_mode, folder_mode):
        weft.run("clear")
        (folder / "calls").chmod(file_mode)
        folder.chmod(0o755)
        calls = weft.spawn(folder / "calls", env=env, user=user, cwd="/")
        assert calls.stdout.readline() == "ok\n"
        folder.chmod(folder_mode)
        calls.stdin.close()
        dump = dumps(weft, count)[-1]
        spans = [s for s in events(content(weft, dump), "X") if s.get("cat") == "function"]
        return {dump["span"]}, {span["name"] for span in spans}

    assert all("crash" in found for found in names(1, 0, 0o711, 0o700))
    for found in names(2, NOBODY, 0o711, 0o755):
        assert found and all("+0x" in name for name in found)
    assert "crash" not in names(3, NOBODY, 0o755, 0o700)[1]
    assert "crash" in names(4, NOBODY, 0o755, 0o755)[1]

"""<weft.h> and libweft, as a program's build sees them."""

import re
import shutil

import pytest
from harness import BUILD, SOURCE, events, load_json

LIBS = BUILD / "client/.libs"
STRICT = ["-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Wconversion", "-Werror"]
SANITIZED = "-fsanitize" in re.search("SANITIZER_FLAGS =.*", (BUILD / "Makefile").read_text())[0]
SANITIZE = ["-fsanitize=address,undefined"] if SANITIZED else []


def compile_showcase(weft, compiler, standard, *more):
    if not shutil.which(compiler):
        pytest.skip(f"{compiler} is not installed")
    language = "c++" if "++" in standard else "c"
    weft.call(
        compiler, f"-std={standard}", *STRICT, "-O2", "-D_POSIX_C_SOURCE=200809L", "-pthread",
        f"-I{SOURCE}/include", "-x", language, SOURCE / "tests/programs/showcase.c", "-x", "none",
        *more,
    )


@pytest.mark.parametrize("flag", ["-DWEFT_DISABLE", "-O0"])
@pytest.mark.parametrize(
    "compiler, standard",
    [("gcc", "c11"), ("clang", "c11"), ("g++", "c++11"), ("clang++", "c++11"), ("g++", "c++20")],
)
def test_the_header_compiles_without_a_warning(weft, compiler, standard, flag):
    compile_showcase(weft, compiler, standard, flag, "-c", "-o", "showcase.o")
    needs_library = "weft_" in weft.call("nm", "--undefined-only", "showcase.o").stdout
    assert needs_library == (flag != "-DWEFT_DISABLE")


@pytest.mark.parametrize("point", ['WEFT_FLOW_OUT("a", %s)', 'WEFT_COUNTER("a", "b", %s)'])
@pytest.mark.parametrize(
    "name, parameter, compiles",
    [
        ("id.c", "char *id", False),
        ("id.c", "void *id", True),
        ("id.cc", "const char *id", False),
        ("id.cc", "std::string id", False),
        ("id.cc", "std::atomic<long> &id", True),
    ],
)
def test_text_is_never_taken_for_its_address(weft, point, name, parameter, compiles):
    headers = "#include <atomic>\n#include <string>\n" if name.endswith("cc") else ""
    body = f"#include <weft.h>\nvoid f({parameter}) {{ {point % 'id'}; }}\n"
    (weft.tmp / name).write_text(headers + body)
    done = weft.call("cc", "-fsyntax-only", f"-I{SOURCE}/include", name, status=int(not compiles))

    assert ("pass its hash" in done.stderr) != compiles


def test_cxx_temporaries_are_safe_with_the_static_library(weft):
    compile_showcase(weft, "g++", "c++11", *SANITIZE, LIBS / "libweft.a", "-o", "static")
    weft.run("record", "-o", "out.json", "--", "./static")
    trace = load_json(weft.tmp / "out.json")
    assert events(trace, "i", "temporary")[0]["args"] == {"a": "a" * 40, "b": "b"}
    typed = events(trace, "X", "typed")[0]["args"]
    assert (typed["bool"], typed["enum"], typed["bits"], typed["text"]) == (True, 1, 5, "text")


def test_chains_and_hits_keep_errno_where_getcpu_is_forbidden(weft):
    (weft.tmp / "chain.c").write_text("""
        #include <errno.h>
        #include <pthread.h>
        #include <weft.h>
        int sched_getcpu(void) { errno = EPERM; return -1; }
        static void hit(void) { WEFT_HIT("hot"); }
        static void *work(void *result) {
            errno = EDOM;
            hit();
            return weft_chain_begin().low && errno == EDOM ? NULL : result;
        }
        int main(void) {
            pthread_t thread;
            void *failed = work(&thread);
            return failed || pthread_create(&thread, NULL, work, &thread) ||
                   pthread_join(thread, &failed) || failed;
        }""")
    weft.call("cc", *SANITIZE, f"-I{SOURCE}/include", "chain.c", LIBS / "libweft.a", "-o", "chain")
    weft.run("record", "-o", "out.json", "--", "./chain")


def test_the_library_exports_only_its_interface_and_needs_only_libc(weft):
    listing = weft.call("nm", "-D", "--defined-only", LIBS / "libweft.so").stdout
    exported = {line.split()[-1] for line in listing.splitlines() if "asan" not in line}
    headers = "".join((SOURCE / "include" / h).read_text() for h in ("weft.h", "weft_site.h"))
    declared = {*re.findall(r"WEFT_API \w+ (weft_\w+)", headers), "weft_generation"}
    assert exported == {"WEFT_1", *(f"{name}@@WEFT_1" for name in declared)}

    needed = re.findall(r"NEEDED +(\S+)", weft.call("objdump", "-p", LIBS / "libweft.so").stdout)
    assert [name for name in needed if not re.search("san|^ld-", name)] == ["libc.so.6"]


def test_without_a_daemon_a_program_is_left_alone(weft):
    done = weft.call("showcase")
    assert (done.stdout.count("\n"), done.stderr) == (1, "")
    assert not weft.dir.exists()

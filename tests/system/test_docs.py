"""The manual: its examples run, its links lead somewhere, and it leaves out nothing."""

import os
import re
import select
import shlex
import shutil
import subprocess

import pytest
from harness import BUILD, PROGRAMS, SOURCE, Weft, load_json, wait_until
from python_harness import python, setting

DOCS = SOURCE / "docs"
PAGES = [SOURCE / "README.md", *sorted(DOCS.glob("*.md"))]
LIBS = BUILD / "client/.libs"
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)

# Only a line that starts so is run: the others build weft or change the system.
RUNNABLE = re.compile(r"(weft|c\+\+|python3|zcat|\./server)( |$)")
# These need a browser or a collector, or wait for what never comes. They are only parsed.
UNRUNNABLE = re.compile(r"weft (view|send) |--start |--iterations |http\.server")

TRACES = """out.pftrace trace.pftrace main.pftrace branch.pftrace a.pftrace b.pftrace trace.json
    huge.json torch.json pytorch.json pytorch.json.gz old.json.gz""".split()
FILES = {
    "Makefile": "all:\n",
    "server.cc": "int main() {}\n",
    "train.py": "print('trained')\n",
    "dataloader.py": "import weft\nwith weft.span('step'): pass\n",
    "spool/job": "",
    "status": "what the stand-in for git prints\n",
    "token.txt": "Authorization: none\n",
}


def blocks(*languages):
    """A parameter for each example in these languages."""
    return [
        pytest.param(match[2], id=f"{page.stem}-{number}")
        for page in PAGES
        for number, match in enumerate(FENCE.finditer(page.read_text()))
        if match[1] in languages
    ]


def lines_of(block):
    return block.replace("\\\n", "").splitlines()


def need(program):
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")


def is_left_out(line):
    """Without libcurl there is no `weft send`."""
    config = (BUILD / "config.h").read_text()
    return line.startswith("weft send") and "#define HAVE_CURL" not in config


def write_program(path, *command):
    path.write_text(f'#!/bin/sh\nexec {shlex.join(map(str, command))} "$@"\n')
    path.chmod(0o755)


def check_parses(weft, line, **options):
    """--help comes last, so every option and value before it has been accepted."""
    words = shlex.split(line.replace("4711", str(os.getpid())), comments=True)
    end = min([i for i, word in enumerate(words) if word in ("--", "|", "&&")] + [len(words)])
    if words[1] in ("span", "counter"):  # Their options end at the name.
        end = 2
    assert "Usage" in weft.call(*words[:end], "--help", **options).stdout, line


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    instance = Weft(tmp_path_factory.mktemp("docs"))
    yield instance
    instance.close()


@pytest.fixture(scope="module")
def helps(shared):
    """Each command's --help."""
    names = re.findall(r"^  (\S+)  ", shared.run("--help").stdout, re.MULTILINE)
    assert len(names) > 20
    commands = [f"weft {name}" for name in names] + ["weftd"]
    return {command: shared.call(*command.split(), "--help").stdout for command in commands}


def options_in(text):
    return re.findall(r"^  (?:-.,|   ) (--[\w-]+)", text, re.MULTILINE)


@pytest.fixture(scope="module")
def stand_ins(shared):
    """A folder with the files and programs that the examples name."""
    folder = shared.tmp / "stand-ins"
    (folder / "spool").mkdir(parents=True)
    for name, text in FILES.items():
        (folder / name).write_text(text)
    write_program(folder / "server", PROGRAMS / "puppet", "begin request", "hit 1 hot", "end")
    write_program(folder / "shop", BUILD / "docs/examples/shop")
    write_program(folder / "git", "cat")
    shared.run("record", "-o", "first.pftrace", "--", "./server", cwd=folder)
    for name in TRACES:
        shared.run("convert", "first.pftrace", "-o", name, cwd=folder)
    shared.run("convert", "first.pftrace", "-o", "capture.ftrace", "--format", "txt", cwd=folder)
    return folder


@pytest.mark.parametrize("block", blocks("sh"))
def test_shell_examples_run(weft, stand_ins, block):
    shutil.copytree(stand_ins, weft.tmp, dirs_exist_ok=True)
    script = []
    for line in lines_of(block):
        lacks_rights = "--kernel" in line and os.geteuid() != 0
        if RUNNABLE.match(line) and not UNRUNNABLE.search(line) and not lacks_rights:
            script.append(line.replace("--duration 5s", "--duration 50ms"))
        elif re.match("weftd? ", line) and not is_left_out(line):
            check_parses(weft, line)
    weft.call("bash", "-n", "-c", block)
    if not script:
        return
    if "python3" in block:
        write_program(weft.tmp / "python3", *python())
    if re.search("--libc|--functions", block):
        weft.allow_preloading()
    weft.env["PATH"] = f"{weft.tmp}:{weft.env['PATH']}"
    weft.daemon()
    weft.puppet("begin request", "end", "counter 1")
    weft.call("bash", "-e", "-o", "pipefail", "-c", "\n".join(script))


def test_the_demo_answers_the_readmes_question(weft):
    weft.kernel = None
    weft.run("record", "-o", "demo.pftrace", "--", BUILD / "docs/examples/shop")
    (question,) = re.findall(r"`build/(weft explain [^`]*)`", PAGES[0].read_text())
    assert "critical path" in weft.call(*shlex.split(question)).stdout


def test_the_examples_of_help_and_of_transcripts_parse(shared, helps, stand_ins):
    lines = [line for text in helps.values() for line in lines_of(text.partition("Example:")[2])]
    for page in PAGES:
        lines += re.findall(r"^\$ (weft .*)", page.read_text(), re.MULTILINE)
    for line in filter(None, lines):
        check_parses(shared, line, cwd=stand_ins)


@pytest.mark.parametrize("block", blocks("c"))
def test_c_examples_compile_and_run(weft, block):
    if "main(" not in block:
        block = f"""#include <weft.h>
            int main(void) {{
                const char *method_name = "m", *bytes = "b";
                unsigned calls = 2, size = 1;
                WEFT_FUNCTION("app");
                {block}
            }}"""
    (weft.tmp / "example.c").write_text(block)
    weft.call(
        "cc", "-std=c11", "-Wall", "-Wextra", "-Werror", *setting("SANITIZER_FLAGS").split(),
        f"-I{SOURCE}/include", "example.c", f"-L{LIBS}", f"-Wl,-rpath,{LIBS}", "-lweft",
    )
    weft.run("record", "-o", "out.json", "--", "./a.out")
    assert load_json(weft.tmp / "out.json")["weft"]["events"]["kept"] > 0


@pytest.mark.parametrize("block", blocks("ini"))
def test_config_examples_are_accepted(weft, block):
    (weft.tmp / "weftd.conf").write_text(block)
    weft.call("weftd", "--config", "weftd.conf", "--check-config")


def test_commands_named_in_the_text_have_the_options_named_with_them(helps):
    checked = 0
    for page in PAGES:
        text = FENCE.sub("", page.read_text())
        for command, rest in re.findall(r"`(weftd|weft [a-z]+) ([^`]*)`", text):
            named = re.findall(r"--(?!snapshot)[\w-]+", rest.partition(" -- ")[0])
            if not named or is_left_out(command):
                continue
            assert set(named) <= set(options_in(helps[command])), f"{page.name}: {command} {rest}"
            checked += len(named)
    assert checked > 10


def anchors(page):
    headings = re.findall(r"^#+ (.*)", FENCE.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_resolve_and_the_readme_leads_to_every_page():
    listed = set()
    for page in PAGES:
        text = re.sub(r"`[^`]*`", "", FENCE.sub("", page.read_text()))
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
            target = (page.parent / path).resolve() if path else page
            assert target.exists(), f"{page.name}: {path}"
            assert not anchor or anchor in anchors(target), f"{page.name}: {path}#{anchor}"
            listed |= {target} if page == PAGES[0] else set()
    assert set(PAGES[1:]) <= listed


def words_of(man_page):
    text = (DOCS / man_page).read_text().replace("\\-", "-")
    return set(re.findall(r"[\w-]+", re.sub(r"\\f.", " ", text)))


def test_the_man_pages_have_every_command_and_option_and_no_other(helps):
    commands = {command: text for command, text in helps.items() if command != "weftd"}
    options = {option for text in commands.values() for option in options_in(text)}
    words = words_of("weft.1")
    assert {command.split()[1] for command in commands} <= words
    assert options - words == set()
    if not is_left_out("weft send"):
        assert {word for word in words if re.match(r"--\w", word)} - options == {"--version"}
    words = words_of("weftd.8") | {"--" + key for key in words_of("weftd.conf.5")}
    assert set(options_in(helps["weftd"])) - words == set()


def test_the_librarys_man_page_has_every_public_name():
    header = (SOURCE / "include/weft.h").read_text()
    names = set(re.findall(r"#define (WEFT_\w*[A-Z])\b", header))
    names |= set(re.findall(r"^WEFT_(?:API|INLINE_) \w+ (weft_\w+)", header, re.MULTILINE))
    behind_macros = {"WEFT_H", "weft_metadata", "weft_scope_end", "weft_site_chain_child"}
    assert len(names) > 40 and names - words_of("weft.3") == behind_macros


def test_the_man_pages_are_well_formed():
    need("mandoc")
    command = ["mandoc", "-T", "lint", "-W", "warning", *DOCS.glob("*.[1-8]")]
    done = subprocess.run(command, capture_output=True, text=True)
    # The date is that of the release, which a builder's clock may not have reached.
    assert [line for line in done.stdout.splitlines() if "date in the future" not in line] == []
    assert len(command) == 9 and not done.stderr


COMPLETIONS = {
    "weft expl": "weft explain",
    "weft dump --max-s": "weft dump --max-size",
    "weft record --dur": "weft record --duration",
    "weft start --level cri": "weft start --level critical",
    "weft start --level=cri": "weft start --level=critical",
    "weft start --kernel sched,sta": "weft start --kernel sched,stacks",
    "weft dump --format fol": "weft dump --format folded",
    "weft counters --format t": "weft counters --format text",
    "weft top --sort p9": "weft top --sort p99",
    "weft help expl": "weft help explain",
    "weft --ver": "weft --version",
    "weft trigger remove sl": "weft trigger remove slow",
    "weftd --clock c": "weftd --clock clock_gettime",
    "weft trigger rem": "weft trigger remove",
    "weft report uniq": "weft report unique.json",
    "weft record -- pupp": "weft record -- puppet",
    "weftd --user-cap": "weftd --user-capture-size",
}
SHELLS = {
    "bash": (["--norc", "-i"], f". {DOCS}/completion/weftd"),
    "zsh": (["-f", "-i"], f"fpath=({DOCS}/completion $fpath); autoload compinit; compinit -u -D"),
}


@pytest.mark.parametrize("shell", SHELLS)
def test_the_tab_key_completes(weft, shell):
    need(shell)
    (weft.tmp / "unique.json").touch()
    weft.daemon()
    weft.run("trigger", "add", "slow", "--longer-than", "1s")
    flags, setup = SHELLS[shell]
    weft.env |= {"TERM": "xterm", "HOME": str(weft.tmp), "INPUTRC": os.devnull}
    keyboard, terminal = os.openpty()
    ends = {"stdin": terminal, "stdout": terminal, "stderr": terminal}
    weft.spawn("setsid", "--ctty", shell, *flags, **ends)
    os.close(terminal)

    def enter(keys):
        """Returns at the next prompt, when the line editor has the terminal again."""
        os.write(keyboard, keys.encode() + b"\n")
        shown = b""
        while not re.search(rb"ready>.*\x1b\[\?2004h|\x1b\[\?2004h.*ready>", shown, re.DOTALL):
            assert select.select([keyboard], [], [], 30)[0], shown
            shown = (shown + os.read(keyboard, 4096)).rpartition(b"\x1b[?2004l")[2]

    enter(f"set -o emacs; {setup}; PS1=rea''dy'>'")
    for typed in COMPLETIONS:
        # Ctrl-A goes to the start of the line, which then prints itself.
        enter(f"{typed}\t\x01>>completed echo ")
    completed = weft.tmp / "completed"
    wait_until(lambda: completed.exists() and completed.read_text().count("\n") == len(COMPLETIONS))
    os.close(keyboard)
    assert completed.read_text().splitlines() == list(COMPLETIONS.values())

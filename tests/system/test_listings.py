"""What `weft dumps` lists, and how the counts of events in different places relate."""

import json
import re
import signal

from ftrace import KERNEL, REQUEST, save
from harness import wait_until


def test_dumps_are_listed_by_their_time_with_whole_paths(weft):
    (weft.tmp / "weftd.conf").write_text("[capture]\nduration = 1s\n")
    daemon = weft.daemon("--config", "weftd.conf", "--dump-dir", "dd")
    weft.puppet("spans 3")
    daemon.send_signal(signal.SIGUSR2)
    wait_until(lambda: "recording for" in weft.log())
    daemon.send_signal(signal.SIGUSR1)

    def listed():
        return json.loads(weft.run("dumps", "--json").stdout)["dumps"]

    wait_until(lambda: len(listed()) == 2)
    first, second = listed()
    assert first["file"].endswith("-capture.pftrace")
    assert first["path"] == str(weft.tmp.resolve() / "dd" / first["file"])
    text = weft.run("dumps").stdout
    assert text.index(first["path"]) < text.index(second["path"])
    assert "Ctrl-C" not in weft.log()


def test_a_report_counts_the_events_that_its_file_was_said_to_have(weft):
    path = save(weft, *REQUEST, *KERNEL)

    def written(name, *options):
        said = weft.run("convert", path, "-o", name, *options).stderr
        return re.search(r"(\d+) events from", said)[1]

    for options in ([], ["--last", "25us"], ["--pid", 20]):
        count = written("out.pftrace", *options)
        assert written("out.folded", *options) == written("out.db", *options) == count
        for arguments in (["out.pftrace"], ["out.db"], [path, *options]):
            text = weft.run("report", *arguments).stdout
            assert f"Events: {count} in this report" in text and "Whole recording" in text
            assert ("left out by filters" in text) == bool(options)
            answer = json.loads(weft.run("report", "--json", *arguments).stdout)
            assert answer["totals"]["events"] == int(count)

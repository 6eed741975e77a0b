"""From the C API, through the daemon, into files that the real Perfetto reads rightly."""

import pytest
from harness import events, load_json, perfetto, scaled
from safety import SANITIZED, instants, needs_namespaces

BIG_ID = 2**53 + 1
YEAR_S = 365 * 86400


@pytest.mark.soak
def test_a_large_dump_streams_out_and_can_be_cut_down(weft):
    spans = scaled(250_000, 5_000_000)
    weft.daemon("--buffer", "128M")
    quiet = weft.puppet("numbered 10")
    weft.call("puppet", f"spans {spans}")
    size = {}
    for name in ("big.pftrace", "big.json"):
        done = weft.call("guest-plain", "peak_of", "weft", "dump", "-o", name)
        assert SANITIZED or int(done.stdout) < 64 << 10
        size[name] = (weft.tmp / name).stat().st_size
    assert size["big.pftrace"] * 4 <= size["big.json"]
    assert ("256" in done.stderr or "large" in done.stderr) == (size["big.json"] > 256 << 20)
    (weft.tmp / "big.json").unlink()

    for command in (["dump"], ["convert", "big.pftrace"]):
        weft.run(*command, "-o", "one.json", "--pid", quiet.pid)
        trace = load_json(weft.tmp / "one.json")
        assert (len(instants(trace)), events(trace, "X")) == (10, [])
        weft.run(*command, "-o", "small.pftrace", "--max-size", "100K")
        assert 50_000 < (weft.tmp / "small.pftrace").stat().st_size <= 100 << 10
    quiet.do("sleep 300", "instant recent")
    weft.run("stop")
    assert events(weft.dump("--last", "250ms"), "X") == []
    (weft.tmp / "big.pftrace").unlink()


def with_decimal_commas(weft):
    if weft.call("localedef", "-i", "de_DE", "-f", "ISO-8859-1", "./de", status=None).returncode:
        pytest.skip("a locale with a decimal comma cannot be built")
    env = {**weft.env, "LOCPATH": str(weft.tmp), "LC_ALL": "de"}
    assert weft.call("env", "printf", "%.1f", "1", env=env).stdout == "1,0"
    return env


@needs_namespaces("--time")
@pytest.mark.parametrize("name", ["out.pftrace", "out.json"])
def test_awkward_text_close_times_overlaps_and_flows_reach_perfetto(weft, name):
    aged = ["unshare", "--time", "--fork", f"--monotonic={YEAR_S}", f"--boottime={YEAR_S}"]
    record = ["weft", "record", "-o", name, "--", "guest", "awkward"]
    weft.call(*aged, *record, env=with_decimal_commas(weft))
    prefix = "args" if name.endswith("json") else "debug"

    def arg(key):
        return f"extract_arg(arg_set_id, '{prefix}.{key}')"

    text, labels, counter, nested, requests, arrows = perfetto(
        weft.tmp / name,
        f"select unicode(substr({arg('bytes')}, 34)), length({arg('bytes')}), {arg('half')}, "
        f"replace({arg('huge')}, '€', ''), {arg('nan')} is not 0 from slice where name = 'values'",
        "select hex(name) from process where name like '\"p%' union all "
        "select hex(name) from thread where name like '\"t%'",
        "select value from counter",
        f"select ts - min(ts) over (), dur, depth, {arg('id')} from slice where name = 'nested'",
        f"select count(*), sum(dur = {arg('lasts')}), max(depth) < 50 and count(distinct track_id) "
        "<= 50 from slice where name = 'request'",
        "select a.name, b.name from flow join slice a on a.id = slice_out "
        "join slice b on b.id = slice_in order by 1",
    )
    assert text == [[str(ord('"')), "255", "0.5", "…", "1"]]
    assert labels == [[f'"{c}\\\x1b[31m\ufffd'.encode().hex().upper()] for c in "pt"]
    assert counter == [["1.5"]]
    assert nested == [[str(n) for n in (i, 100 - 2 * i, i, BIG_ID + i)] for i in range(10)]
    assert requests == [["10000", "10000", "1"]]
    assert arrows == [
        ["bare", "bare"], ["client", "proxy"], ["producer", "consumer"], ["proxy", "server"]
    ]
    if name.endswith("json"):
        repairs = load_json(weft.tmp / name)["weft"]["repairs"]
        assert (repairs["stray_ends"], repairs["nonfinite_counters"]) == (1, 2)


def test_a_programs_name_cannot_reach_the_terminal(weft):
    weft.daemon()
    weft.call("guest", "awkward")
    printed = weft.run("status").stdout + weft.run("query", "select name from process").stdout
    assert "[31m" in printed and "\x1b" not in printed


def test_an_overwritten_origin_gives_no_false_arrow(weft):
    weft.daemon("--buffer", "256K")
    weft.puppet("begin unrelated", "flow_out 1", "end")
    weft.puppet("begin origin", "flow_out 1", "end", "spans 100000")
    weft.puppet("begin target", "flow_in 1", "end")
    trace = weft.dump()
    assert events(trace, "X", "unrelated") and not events(trace, "X", "origin")
    assert events(trace, "X", "target") and events(trace, "f") == []

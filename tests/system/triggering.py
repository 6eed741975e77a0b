"""What the tests of triggers share: adding rules, and reading their dumps."""

import json

from harness import Puppet, events, load_json, wait_until

AT_ONCE = ["--after", "0s", "--cooldown", "0s"]


def add(weft, name, *options):
    weft.run("trigger", "add", name, *AT_ONCE, *options)


def rules(weft):
    """Listing them also judges all that has happened."""
    return {r["name"]: r for r in json.loads(weft.run("trigger", "--json").stdout)["triggers"]}


def fired(weft):
    return {name: rule["fired"] for name, rule in rules(weft).items()}


def listed(weft):
    return json.loads(weft.run("dumps", "--json").stdout)["dumps"]


def dumps(weft, count):
    return wait_until(lambda: len(found := listed(weft)) == count and found)


def content(weft, dump):
    weft.run("convert", dump["path"], "-o", "dump.json")
    return load_json(weft.tmp / "dump.json")


def mark(trace):
    (found,) = [e for e in events(trace, "i") if e["name"].startswith("trigger ")]
    assert found["cat"] == "weft"
    return found


def instants(trace):
    return [e["name"] for e in events(trace, "i") if e.get("cat") == "app"]


def program(weft, *lines):
    return Puppet(weft.spawn("incidents")).do(*lines)


def restart(weft, daemon, *options):
    daemon.terminate()
    assert daemon.wait() == 0
    return weft.daemon(*options)

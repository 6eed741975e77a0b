"""What holds for every command of `weft`."""

import re


def test_every_command_has_help_with_an_example(weft):
    listing = weft.run("--help").stdout
    assert "Example" in listing
    for command in re.findall(r"^  (\S+)  ", listing, re.MULTILINE):
        assert f"weft {command}" in weft.run(command, "--help").stdout.partition("Example")[2]


def test_an_unknown_command_is_a_usage_error(weft):
    assert "unknown command 'frobnicate'" in weft.run("frobnicate", status=2).stderr

"""`weft view` hands one file to one viewer."""

import json
import os
import socket
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest
from harness import wait_until


@pytest.fixture
def traced(weft):
    spans = [{"ph": "X", "name": "s", "pid": pid, "tid": pid, "ts": 1, "dur": 1} for pid in (1, 2)]
    (weft.tmp / "my trace#1.json").write_text(json.dumps(spans))
    weft.run("convert", "my trace#1.json", "-o", "in.pftrace")
    return weft


def view(weft, *arguments):
    child = weft.spawn("weft", "view", "--port", 0, "--no-open", *arguments)
    ui, address = child.stdout.readline().strip().split("#!/?url=")
    assert ui == "https://ui.perfetto.dev/"
    return child, urlsplit(address)


def fetch(address, path=None, method="GET"):
    connection = HTTPConnection(address.hostname, address.port, timeout=60)
    connection.request(method, path or address.path)
    response = connection.getresponse()
    body = response.read()
    connection.close()
    return response, body


def test_only_the_secret_path_gives_the_file_and_then_it_ends(traced):
    original = traced.tmp / "in.pftrace"
    original.write_bytes(original.read_bytes() + b"\x0a\x03\xb2\x02\x00" * 1_000_000)
    child, address = view(traced, "in.pftrace")
    assert address.hostname == "127.0.0.1"
    with socket.create_connection((address.hostname, address.port)):  # It never speaks.
        for path in ("/", "/in.pftrace", address.path + "x"):
            assert fetch(address, path)[0].status == 404
        assert fetch(address, method="HEAD")[0].status == 200
        response, body = fetch(address)
    assert response.getheader("Access-Control-Allow-Origin") == "https://ui.perfetto.dev"
    assert body == original.read_bytes() and child.wait() == 0


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to be a second user")
def test_another_user_who_has_the_address_is_refused_unless_they_typed_sudo(traced):
    def status_for_guest(address):
        os.seteuid(54321)
        try:
            connection = socket.socket()
        finally:
            os.seteuid(0)
        with connection:
            connection.connect((address.hostname, address.port))
            connection.sendall(f"GET {address.path} HTTP/1.1\r\n\r\n".encode())
            return int(connection.makefile("rb").read().split()[1])

    traced.env.pop("SUDO_UID", None)
    _, address = view(traced, "in.pftrace")
    assert status_for_guest(address) == 404 and fetch(address)[0].status == 200
    traced.env["SUDO_UID"] = "54321"
    assert status_for_guest(view(traced, "in.pftrace")[1]) == 200


@pytest.mark.parametrize("name", ["my trace#1.json", "in.pftrace"])
def test_other_formats_and_filters_are_converted(traced, name):
    _, address = view(traced, name, "--pid", 2, "--keep")
    (traced.tmp / "got").write_bytes(fetch(address)[1])
    assert traced.run("query", "got", "select pid from slice").stdout == "pid\n2\n"
    assert fetch(address)[1] == (traced.tmp / "got").read_bytes()


def test_the_browser_gets_the_address(traced):
    browser, told = traced.tmp / "browser", traced.tmp / "told"
    browser.write_text('#!/bin/sh\necho "$1" > part && mv part told\n')
    browser.chmod(0o755)
    traced.env["BROWSER"] = str(browser)
    child = traced.spawn("weft", "view", "in.pftrace", "--port", 0)
    wait_until(told.exists)
    assert told.read_text() == child.stdout.readline()


def test_a_taken_port_is_explained(traced):
    _, address = view(traced, "in.pftrace")
    done = traced.run("view", "in.pftrace", "--no-open", "--port", address.port, status=1)
    assert "stop the other" in done.stderr


def test_with_no_file_it_shows_the_buffer(weft):
    weft.daemon()
    weft.run("mark", "deploy")
    wait_until(lambda: "deploy" in weft.run("dump", "-o", "-", "--format", "json").stdout)
    _, address = view(weft)
    (weft.tmp / "got").write_bytes(fetch(address)[1])
    assert "deploy" in weft.run("query", "got", "select name from slice").stdout

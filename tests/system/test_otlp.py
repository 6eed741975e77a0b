"""OTLP files and posts, decoded with OpenTelemetry's own definitions."""

import base64
import json
import shutil
import ssl
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from harness import BUILD, SOURCE
from protobuf import message

BASE_NS = 1700000000000000000
TRACE = "4bf92f3577b34da6a3ce929d0e0e4736"


def decode(*paths):
    """The spans in these requests, each with its resource's attributes as "resource"."""
    if not shutil.which("micromamba"):
        pytest.skip("OpenTelemetry's definitions need micromamba")
    lines = subprocess.check_output([SOURCE / "tests/tools/otlp-json", *paths]).splitlines()
    spans = []
    for group in (group for line in lines for group in json.loads(line)["resourceSpans"]):
        for span in group["scopeSpans"][0]["spans"]:
            for key in ("traceId", "spanId", "parentSpanId"):
                span[key] = base64.b64decode(span.get(key, "")).hex()
            spans.append({**span, "resource": attributes(group["resource"])})
    return spans


def attributes(owner):
    pairs = {pair["key"]: pair["value"] for pair in owner["attributes"]}
    assert len(pairs) == len(owner["attributes"])
    return pairs


def span(name, ts, dur, pid=1, ids=None, **args):
    if ids:
        args.update(zip(("chain_id", "span_id", "parent_span_id"), ids))
    return {"ph": "X", "name": name, "pid": pid, "tid": pid, "ts": ts, "dur": dur, "args": args}


def write(weft, trace_events):
    document = {"baseTimeNanoseconds": BASE_NS, "traceEvents": trace_events}
    (weft.tmp / "in.json").write_text(json.dumps(document))


def test_a_chain_becomes_one_tree_across_processes(weft):
    write(
        weft,
        [
            {"ph": "M", "name": "process_name", "pid": 2, "args": {"name": "db"}},
            span("loop", 0, 200),
            span("request", 1.001, 99, ids=(TRACE, "a", "0"), n=-1, big=2**63, r=0.5, ok=True),
            span("parse", 2, 3, ids=(TRACE, "a", "0")),
            {"ph": "i", "name": "retry", "pid": 1, "tid": 1, "ts": 7, "args": {"try": 2}},
            span("call", 10, 50, ids=(TRACE, "b", "a")),
            span("serve", 20, 30, pid=2, ids=(TRACE, "b", "a")),
            span("unchained", 21, 1, pid=2),
            span("later", 150, 1, pid=2, ids=(TRACE, "c", "a")),
            span("hitrace root", 300, 10, ids=("5", "0", "0")),
            span("hitrace child", 302, 1, pid=2, ids=("5", "7", "0")),
            {"ph": "i", "name": "alone", "pid": 1, "tid": 1, "ts": 400},
            {"ph": "C", "name": "heap", "pid": 1, "ts": 401, "args": {"bytes": 2}},
        ],
    )
    assert "1 left out" in weft.run("convert", "in.json", "-o", "out.otlp").stderr
    spans = {span["name"]: span for span in decode(weft.tmp / "out.otlp")}
    names = {span["spanId"]: name for name, span in spans.items()}
    assert len(names) == len(spans) and "0" * 16 not in names
    assert {name: names.get(span["parentSpanId"]) for name, span in spans.items()} == {
        "loop": None,
        "request": None,
        "parse": "request",
        "call": "request",
        "serve": "call",
        "unchained": "serve",
        "later": "request",
        "hitrace root": None,
        "hitrace child": "hitrace root",
        "alone": None,
    }
    assert sum(span["traceId"] == TRACE for span in spans.values()) == 6
    request = spans["request"]
    assert request["spanId"] == "000000000000000a"
    assert int(request["startTimeUnixNano"]) == BASE_NS + 1001
    assert int(request["endTimeUnixNano"]) == BASE_NS + 100001
    assert attributes(request) == {
        "thread.id": {"intValue": "1"},
        "n": {"intValue": "-1"},
        "big": {"stringValue": str(2**63)},
        "r": {"doubleValue": 0.5},
        "ok": {"boolValue": True},
    }
    assert [attributes(event) for event in request["events"]] == [{"try": {"intValue": "2"}}]
    assert spans["serve"]["resource"]["service.name"] == {"stringValue": "db"}
    assert "it is OTLP" in weft.run("convert", "out.otlp", "-o", "x.json", status=1).stderr


def test_arrows_that_are_left_out_are_told(weft):
    ends = [{"flow_out": True, **span("a", 1, 1)}, {"flow_in": True, **span("b", 3, 1)}]
    write(weft, ends)
    assert "arrows" not in weft.run("convert", "in.json", "-o", "out.otlp").stderr
    write(weft, [{**end, "bind_id": 1} for end in ends])
    assert "arrows are left out" in weft.run("convert", "in.json", "-o", "out.otlp").stderr


class Collector(BaseHTTPRequestHandler):
    """Gives the server's `replies` in turn, and then success. None hangs up."""

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.posts.append((time.monotonic(), self.path, self.headers, body))
        reply = self.server.replies.pop(0) if self.server.replies else (200, {}, b"")
        if reply:
            status, headers, content = reply
            self.send_response(status)
            for name, value in {**headers, "Content-Length": len(content)}.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(content)

    def log_message(self, *_):
        pass


def accept(server):
    peer, address = server.socket.accept()
    return server.tls.wrap_socket(peer, server_side=True) if server.tls else peer, address


@pytest.fixture
def collector(weft):
    if "#define HAVE_CURL" not in (BUILD / "config.h").read_text():
        pytest.skip("built without libcurl")
    server = HTTPServer(("127.0.0.1", 0), Collector)
    weft.env = {name: value for name, value in weft.env.items() if not name.startswith("OTEL_")}
    server.posts, server.replies = [], []
    server.url = f"http://127.0.0.1:{server.server_port}"
    server.send = lambda *more, **options: weft.run(
        "send", "in.json", "--endpoint", server.url, *more, **options
    )
    weft.env["no_proxy"] = "*"
    write(weft, [span("a", 1, 1), span("b", 3, 1)])
    server.tls = None
    server.get_request = lambda: accept(server)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


def test_every_span_is_posted_once_in_batches(weft, collector):
    write(weft, [span(f"s{i}", 2 * i, 1, pid=1 + i % 3, text="x" * 1000) for i in range(2500)])
    (weft.tmp / "secret").write_bytes(b"\xef\xbb\xbfAuthorization: Bearer t\r\n\r\n")
    assert "sent 2,500 spans" in collector.send("-H", "X-Team: a", "-H", "@secret").stderr
    assert len(collector.posts) == 4 and max(len(post[3]) for post in collector.posts) < 2**20
    for i, (_, path, headers, body) in enumerate(collector.posts):
        assert (path, headers["Content-Type"]) == ("/v1/traces", "application/x-protobuf")
        assert (headers["X-Team"], headers["Authorization"]) == ("a", "Bearer t")
        (weft.tmp / f"{i}.bin").write_bytes(body)
    names = [span["name"] for span in decode(*weft.tmp.glob("*.bin"))]
    assert sorted(names) == sorted(f"s{i}" for i in range(2500))


def test_a_busy_or_vanishing_server_gets_the_same_batch_again(collector):
    collector.replies += [(429, {"Retry-After": 1}, b""), None]
    assert "sent 2 spans" in collector.send().stderr
    times, _, _, bodies = zip(*collector.posts)
    assert len(bodies) == 3 and len(set(bodies)) == 1 and times[1] - times[0] >= 1


@pytest.mark.parametrize(
    "reply, said",
    [
        ((400, {}, message({2: "bad \x1b[2J"})), "status 400: bad \\x1b[2J"),
        ((500, {}, b"<html>"), "status 500 ("),
        ((200, {"Content-Type": "text/HTML; charset=utf-8"}, b"<p>Log in"), "200: a web page"),
        ((413, {}, b""), "requests of 1 MiB"),
        ((401, {}, b""), "--header"),
        ((307, {"Location": "/elsewhere"}, b""), "status 307"),
        ((503, {"Retry-After": 3600}, b""), "try again later"),
        ((200, {}, message({1: {1: 1, 2: "too old"}})), "rejected 1 spans"),
    ],
)
def test_a_refusal_fails_without_a_retry(collector, reply, said):
    collector.replies.append(reply)
    assert said in collector.send(status=1).stderr and len(collector.posts) == 1


def test_a_path_is_kept_and_a_password_is_not_printed(collector):
    collector.url = collector.url.replace("//", "//me:hunter2@") + "/custom?key=hunter2"
    assert "hunter2" not in collector.send().stderr
    assert collector.posts[0][1] == "/custom?key=hunter2"


def test_the_environment_names_a_collector_whose_token_goes_to_no_other(weft, collector):
    assert "--endpoint" in weft.run("send", "in.json", status=2).stderr
    weft.env["OTEL_EXPORTER_OTLP_ENDPOINT"] = f"{collector.url}/base/"
    weft.env["OTEL_EXPORTER_OTLP_HEADERS"] = "Authorization=Basic%20YQ==, X-Team = a%2Cb,"
    weft.run("send", "in.json")
    collector.send()
    weft.env["OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"] = collector.url
    weft.run("send", "in.json")
    assert [(p[1], p[2]["Authorization"], p[2]["X-Team"]) for p in collector.posts] == [
        ("/base/v1/traces", "Basic YQ==", "a,b"),
        ("/v1/traces", None, None),
        ("/", "Basic YQ==", "a,b"),
    ]
    for headers in ("token", "a=b%0D%0AHost: c", "a=b%00"):
        weft.env["OTEL_EXPORTER_OTLP_TRACES_HEADERS"] = headers
        assert "malformed" in weft.run("send", "in.json", status=2).stderr
    weft.env["OTEL_EXPORTER_OTLP_PROTOCOL"] = "grpc"
    assert "gRPC" in weft.run("send", "in.json", status=2).stderr and len(collector.posts) == 3


def certify(weft, name, *options):
    """Makes NAME.pem and NAME.key."""
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes"]
    files = ["-keyout", f"{name}.key", "-out", f"{name}.pem"]
    command = ["openssl", "req", "-x509", "-subj", f"/CN={name}", *key, *files, *options]
    subprocess.run(command, cwd=weft.tmp, check=True, capture_output=True)
    return weft.tmp / f"{name}.pem", weft.tmp / f"{name}.key"


def test_https_posts_only_to_a_server_that_proves_its_name(weft, collector):
    def serve_as(address):
        names = ["-addext", f"subjectAltName=IP:{address}"]
        collector.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        collector.tls.load_cert_chain(*certify(weft, "server", *signed, *names))

    authority, _ = certify(weft, "ca")
    signed = ["-CA", "ca.pem", "-CAkey", "ca.key"]
    collector.url = collector.url.replace("http", "https")
    serve_as("127.0.0.2")
    assert "127.0.0.1" in collector.send("--ca-cert", "ca.pem", status=1).stderr
    serve_as("127.0.0.1")
    assert "--ca-cert" in collector.send(status=1).stderr and not collector.posts
    assert "sent 2 spans" in collector.send("--ca-cert", "ca.pem").stderr

    certify(weft, "client", *signed)
    collector.tls.load_verify_locations(authority)
    collector.tls.verify_mode = ssl.CERT_REQUIRED
    collector.send("--ca-cert", "ca.pem", "--timeout", "200ms", status=1)
    collector.send("--ca-cert=ca.pem", "--client-cert=client.pem", "--client-key=client.key")
    settings = {"ENDPOINT": collector.url, "CERTIFICATE": "ca.pem"}
    settings.update(CLIENT_CERTIFICATE="client.pem", CLIENT_KEY="client.key")
    weft.env.update({f"OTEL_EXPORTER_OTLP_{name}": value for name, value in settings.items()})
    weft.run("send", "in.json")
    assert len(collector.posts) == 3 and len({post[3] for post in collector.posts}) == 1


def test_only_http_endpoints_are_taken(weft, collector):
    collector.url = f"file://{weft.tmp}/posted"
    assert "not an HTTP URL" in collector.send(status=2).stderr


@pytest.mark.parametrize("program", ["weft", "weftd"])
def test_no_program_loads_libcurl_to_start(weft, program):
    libraries = weft.call("ldd", BUILD / program).stdout
    assert "libc.so" in libraries and "libcurl" not in libraries

import io
import json
import re
import socket

import openapi_spec_validator
import pytest
import requests
from google.protobuf import descriptor_pb2
from PIL import Image

from acugen.wire.media import FrameReader
from tests.support import PATIENCE, compile_proto

PROTOBUF, JSON = "application/vnd.google.protobuf", "application/json"
FORM = {"Content-Type": "application/x-www-form-urlencoded"}  # what a bare curl sends


def picture(kind):
    file = io.BytesIO()
    Image.new("RGB", (4, 2)).save(file, kind)
    return file.getvalue()


@pytest.mark.parametrize(
    ("content_type", "accept", "answer_type"),
    [
        (PROTOBUF, None, PROTOBUF),
        ("application/x-protobuf", "*/*", "application/x-protobuf"),
        (PROTOBUF, "application/json; charset=utf-8", JSON),
        ("Application/JSON; charset=utf-8", "text/html, */*;q=0.8", JSON),
        (JSON, f"{JSON};q=0.5, {PROTOBUF}", PROTOBUF),
        (None, None, JSON),
    ],
)
def test_formats_are_chosen_separately(server, content_type, accept, answer_type):
    body = b"\x08\x01\x10\x02" if "protobuf" in str(content_type) else b'\xef\xbb\xbf{"x": 1,\r\n"y": 2}'
    answer = server.post("add", data=body, headers={"Content-Type": content_type, "Accept": accept})
    assert answer.headers["Content-Type"] == answer_type
    assert answer.content == (b'{"value":"3"}' if answer_type == JSON else b"\x08\x03")


def test_zero_is_kept_and_an_omitted_field_takes_its_default(server):
    assert server.post("options", json={"threshold": 0, "flip": False}).json() == {"value": "0.0 False"}
    assert server.post("options", json={}).json() == {"value": "0.5 True"}


def test_plain_bodies(server):
    jpeg = picture("JPEG")
    echoed = server.post("repeat", data=jpeg, headers=FORM)
    assert echoed.content == jpeg
    assert echoed.headers["Content-Type"] == "image/jpeg"
    page = server.post("repeat?times=2", data=b"<html>", headers={"Accept": "text/html"})
    assert page.content == b"<html><html>"
    assert page.headers["Content-Type"] == "application/octet-stream"
    assert server.post("repeat", data=b"a", headers={"Accept": JSON}).json() == {"value": "YQ=="}
    assert server.post("größe", data=iter([b"ab", b"c"]), headers=FORM).json() == {"value": "3"}
    turned = Image.open(io.BytesIO(server.post("turn", data=jpeg, headers={"Content-Type": "image/jpeg"}).content))
    assert turned.format == "PNG"
    assert turned.size == (2, 4)


@pytest.mark.parametrize(
    ("path", "request_options", "status", "detail"),
    [
        ("best", {"json": {"boxes": [{}, {}, {"score": "high"}]}}, 400, "boxes[2].score: expected a number"),
        ("best", {"json": {}}, 400, "there are no boxes"),
        ("add", {"data": b"\xff\xff", "headers": {"Content-Type": PROTOBUF}}, 400, "not protobuf for AddIn"),
        ("add", {"data": b"{", "headers": {"Content-Type": JSON}}, 400, "not valid JSON"),
        ("turn", {"data": b"text"}, 400, "picture: expected a picture"),
        ("repeat?time=2", {"data": b"a"}, 400, "time: unknown field"),
        ("count", {"json": {"to": -1}}, 400, "too low"),
        ("nothing", {}, 404, "the methods are add, options"),
        ("add", {"data": b"{}", "headers": FORM}, 415, "send application/json"),
        ("turn", {"files": {"picture": b""}}, 415, "or the file itself as the body"),
        ("add", {"json": {}, "headers": {"Accept": "text/html"}}, 415, "accept application/json"),
        ("add", {"json": {}, "headers": {"Content-Encoding": "gzip"}}, 415, "compressed"),
    ],
)
def test_a_bad_request_gets_a_problem(server, path, request_options, status, detail):
    answer = server.post(path, **request_options)
    assert answer.status_code == status
    assert answer.headers["Content-Type"] == "application/problem+json"
    assert detail in answer.json()["detail"]


def test_a_wrong_verb(server):
    answer = server.get("/model/methods/add")
    assert answer.status_code == 405
    assert answer.headers["Allow"] == "POST"
    assert answer.json()["status"] == 405


@pytest.mark.parametrize(
    ("method", "logged"),
    [("fail", "KeyError: 'a secret'"), ("misfit", r"value\[0\].score: expected a number"), ("leave", "SystemExit")],
)
def test_a_failure_is_logged_under_an_id_that_the_caller_gets(server, method, logged):
    answer = server.post(method)
    detail = answer.json()["detail"]
    assert answer.status_code == 500
    assert "secret" not in detail
    assert detail.endswith(answer.headers["X-Request-Id"])
    server.wait_for(f"(?s)request {answer.headers['X-Request-Id']}.*{logged}")


def test_a_cut_upload_never_reaches_the_function(server):
    with socket.create_connection(("127.0.0.1", server.port), PATIENCE) as connection:
        connection.sendall(b"POST /model/methods/repeat HTTP/1.1\r\nHost: x\r\nContent-Length: 9\r\n\r\nabc")
        connection.shutdown(socket.SHUT_WR)
        assert not connection.recv(1000).startswith(b"HTTP/1.1 200")
    assert server.post("add", json={}).ok


def test_streams(server):
    lines = server.post("count", json={"to": 2, "thenFail": True})
    *items, failure = map(json.loads, lines.text.splitlines())
    assert lines.headers["Content-Type"] == "application/x-ndjson"
    assert items == [{"value": "0"}, {"value": "1"}]
    assert failure["@error"]["status"] == 500
    frames = server.post("count", json={"to": 2}, headers={"Accept": PROTOBUF})
    assert FrameReader().feed(frames.content) == [b"", b"\x08\x01"]


def test_artifacts_agree(server):
    descriptor = descriptor_pb2.FileDescriptorSet.FromString(server.get("/model/artifacts/descriptor").content)
    assert compile_proto(server.get("/model/artifacts/protobuf").text) == descriptor.file[0]
    assert server.get("/model/artifacts/metadata").json()["methods"]["add"]["input"]["name"] == "AddIn"
    openapi_spec_validator.validate(server.get("/openapi.json").json())
    assert "add(x: int, y: int) -> int" in server.get("/").text
    assert [server.get(f"/health/{probe}").json()["status"] for probe in ("live", "ready")] == ["live", "ready"]


def test_request_ids_and_timing(server):
    ours = server.post("add", json={}, headers={"X-Request-Id": "trace-1"})
    assert ours.headers["X-Request-Id"] == "trace-1"
    assert re.fullmatch(r"queue;dur=[\d.]+, compute;dur=[\d.]+", ours.headers["Server-Timing"])
    odd = server.post("add", json={}, headers={"X-Request-Id": '"quoted" words'})
    assert re.fullmatch("[0-9a-f]{16}", odd.headers["X-Request-Id"])


def test_cors_is_off_by_default(server):
    asked = {"Origin": "https://example.org", "Access-Control-Request-Method": "POST"}
    answer = requests.options(f"{server.http}/model/methods/add", headers=asked, timeout=PATIENCE)
    assert "Access-Control-Allow-Origin" not in answer.headers


def test_a_body_that_no_route_reads_ends_the_connection(server):
    answers = [requests.post(f"{server.http}/nowhere", data=b"unread"), server.get("/openapi.json")]
    assert [each.headers.get("Connection") for each in answers] == ["close", None]

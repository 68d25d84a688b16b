"""A model answers the calls that were recorded from Acumos as Acumos did.

Each folder in cases/ holds an Acumos script, model.py, and what acumos 1.0.1 and acumos-model-runner 0.2.6 made of it
on Python 3.8: expected.proto and metadata.json from a dump under the folder's name, and calls.json from the runner.
In a call, bodies are base64, `note` says what it probes, and `compare` says what must match besides the status.
"""

import base64
import contextlib
import http.client
import json
from pathlib import Path

import pytest
from google.protobuf import descriptor_pool, message_factory

from tests.support import PATIENCE, compile_proto, serving

CASES = sorted(Path(__file__).with_name("cases").iterdir())


def outline(text):
    """What a client depends on in a .proto file: the package, comments and order are left out."""

    def short(name):
        return name.rpartition(".")[2]

    def members(message):
        fields = {(each.name, each.number, each.type, each.label, short(each.type_name)) for each in message.field}
        return fields, {nested.name: members(nested) for nested in message.nested_type}

    file = compile_proto(text)
    rpcs = [rpc for service in file.service for rpc in service.method]
    return {
        "messages": {message.name: members(message) for message in file.message_type},
        "enums": {enum.name: {(value.name, value.number) for value in enum.value} for enum in file.enum_type},
        "rpcs": {(rpc.name, short(rpc.input_type), short(rpc.output_type)) for rpc in rpcs},
    }


def cut_to(recorded, ours):
    """Ours without the keys that Acumos did not have, at any depth."""
    if isinstance(recorded, dict) and isinstance(ours, dict):
        return {key: cut_to(recorded[key], value) for key, value in ours.items() if key in recorded}
    return ours


def check_metadata(ours, recorded):
    assert cut_to(recorded["methods"], ours["methods"]) == recorded["methods"]


def canonical_response(body, contract, method):
    """The message written anew, because a map's entries may come in any order."""
    pool = descriptor_pool.DescriptorPool()
    pool.Add(contract)
    rpc = pool.FindServiceByName(f"{contract.package}.Model").methods_by_name[method]
    return message_factory.GetMessageClass(rpc.output_type).FromString(body).SerializeToString(deterministic=True)


def check_body(body, call, contract):
    recorded = base64.b64decode(call["response_body_base64"])
    match call["compare"]:
        case "json":
            assert json.loads(body) == json.loads(recorded)
        case "protobuf":
            method = call["path"].rpartition("/")[2]
            assert canonical_response(body, contract, method) == canonical_response(recorded, contract, method)
        case "proto-text":
            assert outline(body.decode()) == outline(recorded.decode())
        case "metadata":
            check_metadata(json.loads(body), json.loads(recorded))
        case _:
            assert body == recorded


def replay(call, server, contract):
    # Not requests, which would add an Accept header to the calls that probe its absence.
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", server.port, timeout=PATIENCE)) as connection:
        sent = base64.b64decode(call["request_body_base64"])
        connection.request(call["method"], call["path"], sent, call["request_headers"])
        answer = connection.getresponse()
        body = answer.read()

    if call["compare"] == "quirk":  # Acumos refused a reasonable request, which we may serve
        assert answer.status in (call["status"], 200), body
        return
    assert answer.status == call["status"], body
    if call["compare"] != "status":
        media_type = answer.getheader("Content-Type", "").partition(";")[0]
        assert media_type == call["response_content_type"].partition(";")[0]
        check_body(body, call, contract)


@pytest.fixture(scope="module", params=CASES, ids=lambda case: case.name)
def case(request):
    return request.param


@pytest.fixture(scope="module")
def server(case):
    with serving(case / "model.py") as running:
        yield running


def test_calls(case, server):
    contract = compile_proto((case / "expected.proto").read_text("utf-8"))
    for number, call in enumerate(json.loads((case / "calls.json").read_bytes())):
        try:
            replay(call, server, contract)
        except Exception as error:
            error.add_note(f"Call {number}: {call['method']} {call['path']} {call['note']}")
            raise


def test_contract(case, server):
    assert outline(server.get("/model/artifacts/protobuf").text) == outline(
        (case / "expected.proto").read_text("utf-8")
    )


def test_metadata(case, server):
    check_metadata(server.get("/model/artifacts/metadata").json(), json.loads((case / "metadata.json").read_bytes()))

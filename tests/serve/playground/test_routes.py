"""What the server sends for the playground, with no browser."""

import json
import re
from pathlib import Path

import pytest

from acugen.serve import playground
from tests.serve.playground.visitor import KEY
from tests.support import serving, write_model

BROWSER = {"Accept": "text/html,application/xhtml+xml,*/*;q=0.8"}
KEYED = {"x-api-key": KEY}
FILES = [file for file in Path(playground.__file__).parent.iterdir() if file.suffix in (".css", ".js", ".svg")]


def test_the_page_and_its_files_need_no_key_and_tell_nothing_of_the_model(zoo):
    for path in ("/", *(f"/playground/{file.name}" for file in FILES)):
        answer = zoo.get(path, headers=BROWSER)
        assert answer.status_code == 200
        assert "checkout" not in answer.text
        assert zoo.get(path, headers=BROWSER | {"If-None-Match": answer.headers["ETag"]}).status_code == 304


@pytest.mark.parametrize("path", ["/playground/contract.json", "/openapi.json", "/metrics", "/playground/routes.py"])
def test_all_else_stays_behind_the_key(zoo, path):
    assert zoo.get(path, headers=BROWSER).status_code == 401
    assert zoo.get(path, headers=KEYED).status_code == (404 if path.endswith(".py") else 200)


@pytest.mark.parametrize("accept", ["*/*", "text/plain", "application/json", "text/html;q=0.5, text/plain"])
def test_only_a_caller_that_asks_for_html_gets_it(zoo, accept):
    assert zoo.get("/", headers={"Accept": accept}).status_code == 401
    answer = zoo.get("/", headers={"Accept": accept} | KEYED)
    assert answer.text.startswith("Model zoo\n  checkout(order: Order) -> Receipt")
    assert answer.headers["Vary"] == "Accept"


def test_the_policy_allows_nothing_from_elsewhere_and_no_markup_from_strings(zoo):
    policy = zoo.get("/", headers=BROWSER).headers["Content-Security-Policy"]
    directives = dict(each.split(" ", 1) for each in policy.split("; "))
    sources = {source for listed in directives.values() for source in listed.split() if "sha256-" not in source}
    assert sources == {"'none'", "'self'", "blob:", "'script'"}
    assert directives["default-src"] == "'none'"
    assert directives["require-trusted-types-for"] == "'script'"


def test_every_example_in_the_openapi_document_is_a_request_that_works(zoo):
    sent = {}
    for path, operations in zoo.get("/openapi.json", headers=KEYED).json()["paths"].items():
        method = operations["post"]["operationId"]
        for example in operations["post"]["requestBody"]["content"]["application/json"].get("examples", {}).values():
            assert zoo.post(method, json=example["value"], headers=KEYED).status_code == 200, path
            sent.setdefault(method, []).append(example["value"])
    assert sent["numbers"] == [{"big": "9223372036854775807", "huge": "18446744073709551615", "ratio": "NaN"}]
    assert [order["address"]["streetName"] for order in sent["checkout"]] == ["Canal Street", "Mill Lane"]
    assert re.match("iVBOR", sent["invert"][0]["image"])
    assert "say" not in sent


def test_defaults_are_recovered_where_the_contract_spells_them_out(zoo):
    contract = zoo.get("/playground/contract.json", headers=KEYED).json()
    records = [*(method["request"] for method in contract["methods"]), contract["definitions"]["Item"]]
    fields = [field for record in records for field in record["fields"] if not field["isRequired"]]
    defaults = {field["name"]: json.loads(field["default"] or "null") for field in fields}
    wanted = {"top_k": "3", "mode": "plain", "size": "MEDIUM", "extras": {}, "limit": None, "lambda_": []}
    assert defaults.items() >= (wanted | {"pair": {"item1": "a", "item2": 1.5}}).items()


def test_a_grpc_port_is_offered_only_to_a_caller_that_reaches_the_server_itself(zoo):
    def offered(**headers):
        return zoo.get("/playground/contract.json", headers=KEYED | headers).json()["grpc"]

    assert offered() == {"port": int(zoo.target.rpartition(":")[2]), "tls": False}
    assert offered(**{"X-Forwarded-Prefix": "/models/zoo"}) is None


def test_code_for_a_hub_sends_a_token_though_the_model_itself_wants_none(super_resolution):
    def needs_key(**headers):
        return super_resolution.get("/playground/contract.json", headers=headers).json()["needsKey"]

    assert needs_key() is False
    assert needs_key(**{"X-Forwarded-Prefix": "/models/zoo"}) is True


def test_no_ui_leaves_the_listing_and_the_examples(tmp_path):
    source = """
    def double(x: float) -> float:
        return 2 * x
    model = acugen.Model(double, examples={"double": [{"x": 4.5}]})
    """
    with serving(write_model(tmp_path, source), "--no-ui") as server:
        assert server.get("/", headers=BROWSER).text.startswith("Model demo")
        assert {server.get(f"/playground/{name}").status_code for name in ("main.js", "contract.json")} == {404}
        assert '{"value": {"x": 4.5}}' in server.get("/openapi.json").text

"""The routes under /api: those that push, list and download models, and those that start runs and read them."""

import io
import json
import mimetypes
import zipfile
from collections.abc import Iterable
from typing import Any
from urllib.parse import urlencode

from flask import Blueprint, Response, g, jsonify, request, send_file, url_for

from acugen.hub.errors import Conflict
from acugen.hub.manifest import DIGEST, FILES_MISSING, Manifest
from acugen.hub.state import HubState
from acugen.hub.store import Run, Version
from acugen.hub.web.request import body_chunks, json_object, require_push
from acugen.serve import parsers
from acugen.serve.artifacts import PROTO
from acugen.serve.http.problems import problem
from acugen.wire import media
from acugen.wire.errors import BadInput, TooLarge
from acugen.wire.storage import dump_contract

_LARGEST_MANIFEST = 16 * 2**20
_RUNS_LISTED = 100
_POLL_SECONDS = 25  # below the time after which proxies give up
_RUN_PARAMETERS = ("model", "method", "wait")
_RUN_FIELDS = (
    *("id", "model", "model_id", "method", "state", "caller", "attempts", "created", "started", "finished"),
    *("compute_seconds", "preview", "result_type", "result_size", "error", "error_status", "traceback"),
)
_SUFFIXES = {media.NDJSON: ".ndjson", media.PROTOBUF: ".pb", media.DELIMITED: ".pb"}


def model_routes(hub: HubState) -> Blueprint:
    routes, catalogue, max_upload = Blueprint("models", __name__), hub.catalogue, hub.settings.max_upload

    def summary(version: Version) -> dict[str, Any]:
        return {
            "id": version.id,
            "name": version.name,
            "version": version.number,
            "pushed": version.pushed,
            "pushed_by": version.pushed_by,
            "doc": version.contract.doc,
            "methods": [method.name for method in version.contract.methods],
            "state": hub.fleet.state(version),
            "url": url_for("proxy.forward", reference=version.id, _external=True),
        }

    @routes.get("/api/token")
    def token() -> Response:
        return jsonify(name=g.token.name, may_push=g.token.may_push)

    @routes.get("/api/models")
    def search() -> Response:
        return jsonify(models=list(map(summary, catalogue.search(request.args.get("q", "")))))

    @routes.get("/api/models/<reference>")
    def describe(reference: str) -> Response:
        version = catalogue.find(reference)
        manifest, failure = version.manifest, hub.fleet.failures.get(version.id)
        return jsonify(
            **summary(version),
            failure=failure and str(failure),
            size=manifest.size,
            requirements=manifest.requirements,
            variant=manifest.variant,
            min_gpu_memory=manifest.min_gpu_memory,
            versions=[{"id": each.id, "version": each.number} for each in catalogue.versions(version.name)],
            contract=dump_contract(version.contract),
        )

    @routes.post("/api/models")
    def push() -> tuple[Response, int]:
        """Every check comes before the answer that asks for files, so a refused push uploads nothing."""
        require_push(g.token)
        data = json_object(_LARGEST_MANIFEST, "for a manifest")
        manifest = Manifest.from_upload(data)
        if manifest.size > max_upload:
            raise TooLarge(f"the model has {manifest.size} bytes, over the limit of {max_upload} (--max-upload)")
        outcome = catalogue.add(manifest, g.token.name, allow_breaking=data.get("allow_breaking") is True)
        if isinstance(outcome, Version):
            return jsonify(summary(outcome)), 201
        answer = jsonify(**problem(FILES_MISSING, "PUT each missing file to /api/files/<sha256>"), missing=outcome)
        answer.content_type = media.PROBLEM
        return answer, FILES_MISSING

    @routes.put("/api/files/<digest>")
    def upload(digest: str) -> tuple[str, int]:
        require_push(g.token)
        if not DIGEST.fullmatch(digest):
            raise BadInput("a file is named by its SHA-256, in lower-case hexadecimal")
        catalogue.blobs.add(digest, body_chunks(max_upload, "--max-upload"))
        return "", 204

    @routes.get("/api/models/<reference>/model.proto")
    def proto(reference: str) -> Response:
        return send_file(catalogue.file(catalogue.find(reference), PROTO), media.TEXT, True, PROTO)

    @routes.get("/api/models/<reference>/client.zip")
    def client(reference: str) -> Response:
        version, content = catalogue.find(reference), io.BytesIO()
        with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
            for name in version.manifest.files:
                if name.startswith("client/"):
                    archive.writestr(name, catalogue.file(version, name).read_bytes())
        content.seek(0)
        return send_file(content, "application/zip", True, f"{version.name}-{version.number}-client.zip")

    @routes.get("/api/models/<reference>/image.tar")
    def image(reference: str) -> Response:
        version = catalogue.find(reference)
        return send_file(hub.cache.image(version), "application/x-tar", True, f"{version.name}-{version.number}.tar")

    return routes


def run_routes(hub: HubState) -> Blueprint:
    routes, records, catalogue = Blueprint("runs", __name__), hub.records, hub.catalogue
    max_body = hub.settings.serving.max_body

    def accept(model: str, method: str, kind: str, query: str, body: Iterable[bytes]) -> Run:
        version = catalogue.find(model)
        version.method(method)
        hub.queue.check_room(version)
        hub.queue.submit(run := records.add(version, method, kind, query, body, g.token.name))
        return run

    def accept_described() -> tuple[Run, object]:
        given = json_object(max_body, "--max-body")
        model, method = given.get("model"), given.get("method")
        if not (isinstance(model, str) and isinstance(method, str)) or given.keys() - {*_RUN_PARAMETERS, "inputs"}:
            raise BadInput('send {"model": "...", "method": "...", "inputs": {...}}, and at most "wait" besides')
        if not isinstance(wait := given.get("wait", _asks_to_wait(default=True)), bool):
            raise BadInput("wait: expected true or false")
        inputs, raw = given.get("inputs", {}), catalogue.find(model).method(method).raw_request
        if raw and raw.media_type == media.TEXT and isinstance(inputs, str):
            return accept(model, method, media.TEXT, "", [inputs.encode(errors="replace")]), wait
        return accept(model, method, media.JSON, "", [json.dumps(inputs).encode()]), wait

    def accept_as_called() -> tuple[Run, object]:
        """The body and the rest of the query are the method's own, so that a file can be sent as it is."""
        model, method, wait = request.args["model"], request.args.get("method", ""), _asks_to_wait(default=True)
        query = urlencode([pair for pair in request.args.items(multi=True) if pair[0] not in _RUN_PARAMETERS])
        return accept(model, method, request.content_type or "", query, body_chunks(max_body, "--max-body")), wait

    @routes.post("/api/runs")
    def start() -> tuple[Response, int, dict[str, str]]:
        run, wait = accept_as_called() if "model" in request.args else accept_described()
        if wait:
            hub.queue.wait(run["id"])
            run = records.find(run["id"])
        return jsonify(_record(run)), 201 if run["finished"] else 202, {"Location": f"/api/runs/{run['id']}"}

    @routes.get("/api/runs")
    def recent() -> Response:
        versions = None
        if reference := request.args.get("model"):
            version = catalogue.find(reference)
            versions = [version] if ":" in reference or reference == version.id else catalogue.versions(version.name)
        return jsonify(runs=list(map(_record, records.recent(versions, _RUNS_LISTED))))

    @routes.get("/api/runs/<run_id>")
    def record(run_id: str) -> Response:
        if _asks_to_wait(default=False):
            hub.queue.wait(run_id, _POLL_SECONDS)
        return jsonify(_record(records.find(run_id)))

    @routes.get("/api/runs/<run_id>/result")
    def result(run_id: str) -> Response:
        run = records.find(run_id)
        if run["state"] != "succeeded":
            why = f"failed: {run['error']}" if run["finished"] else f"is {run['state']}"
            raise Conflict(f"there is no result, since the run {why}")
        kind = run["result_type"]
        name = run_id + (_SUFFIXES.get(kind) or mimetypes.guess_extension(kind) or "")
        return send_file(records.result_file(run_id), kind, True, name)

    return routes


def _record(run: Run) -> dict[str, Any]:
    address = url_for("runs.result", run_id=run["id"], _external=True) if run["state"] == "succeeded" else None
    return {name: run[name] for name in _RUN_FIELDS} | {"result_url": address}


def _asks_to_wait(default: bool) -> bool:
    try:
        return parsers.switch(request.args.get("wait", str(default)) or "true")
    except ValueError as wanted:
        raise BadInput(f"wait: expected {wanted}") from None

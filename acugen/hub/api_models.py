"""The routes that push, list and download models."""

import io
import zipfile
from typing import Any

from flask import Blueprint, Response, g, jsonify, request, send_file, url_for

from acugen.hub.access import require_push
from acugen.hub.bodies import body_chunks, json_object
from acugen.hub.catalogue import Version
from acugen.hub.manifest import DIGEST, FILES_MISSING, Manifest
from acugen.hub.parts import Parts
from acugen.serve.artifacts import PROTO
from acugen.serve.http.problems import problem
from acugen.wire import media
from acugen.wire.errors import BadInput, TooLarge
from acugen.wire.storage import dump_contract

_LARGEST_MANIFEST = 16 * 2**20


def model_routes(parts: Parts) -> Blueprint:
    routes, catalogue, max_upload = Blueprint("models", __name__), parts.catalogue, parts.settings.max_upload

    def summary(version: Version) -> dict[str, Any]:
        return {
            "id": version.id,
            "name": version.name,
            "version": version.number,
            "pushed": version.pushed,
            "pushed_by": version.pushed_by,
            "doc": version.contract.doc,
            "methods": [method.name for method in version.contract.methods],
            "state": parts.fleet.state(version),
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
        manifest, failure = version.manifest, parts.fleet.failures.get(version.id)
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
        return send_file(
            parts.workshop.image(version), "application/x-tar", True, f"{version.name}-{version.number}.tar"
        )

    return routes

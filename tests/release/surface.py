"""What an acugen offers, as sets of one-line facts. `record.py` asks a release, and the tests ask today's code."""

import json
import re
import subprocess
import sys
from pathlib import Path

import grpc
import requests
from google.protobuf import descriptor_pb2
from grpc_reflection.v1alpha import reflection_pb2, reflection_pb2_grpc

from tests.hub.support import OFFLINE, RunningHub, digest
from tests.support import PATIENCE, running, serving
from tests.triton.models import tensor

KEY = "a-key"
WITH_KEY = {"Authorization": f"Bearer {KEY}"}

# A verb, a path, and the JSON to send, if any.
EVERY_SERVER = [
    *(("GET", path) for path in ("/health/live", "/health/ready", "/metrics")),
    *(("GET", f"/v2{path}") for path in ("", "/health/live", "/health/ready", "/models/stats", "/models/absent")),
    ("POST", "/v2/repository/index"),
    *(
        (verb, f"/v2/{kind}sharedmemory{region}/{action}")
        for kind in ("system", "cuda")
        for region in ("", "/region/r")
        for verb, action in (("GET", "status"), ("POST", "unregister"))
    ),
    *(
        route
        for model in ("/v2/models/double", "/v2/models/double/versions/1")
        for route in (
            ("POST", f"{model}/infer", {"inputs": [tensor("x", [1, 2])]}),
            *(("GET", model + path) for path in ("", "/ready", "/config", "/stats")),
        )
    ),
    *(("POST", f"/v2/repository/models/double/{action}") for action in ("unload", "load")),
]
MODEL_SERVER = [
    ("POST", "/model/methods/subtract", {"x": 5}),
    ("POST", "/model/methods/count", {"to": 2}),
    ("POST", "/model/methods/divide", {"x": 1, "y": -1}),
    ("POST", "/model/methods/divide", {"x": 1, "y": 0}),
    ("POST", "/model/methods/absent", {}),
    ("GET", "/model/methods/subtract"),
    *(("GET", f"/model/artifacts/{name}") for name in ("protobuf", "metadata", "descriptor")),
    *(("GET", path) for path in ("/", "/openapi.json")),
]
HUB = [
    *(("GET", path) for path in ("/health/live", "/health/ready", "/", "/sign-in", "/catalogue/demo", "/runs/{run}")),
    *(("GET", f"/api/{path}") for path in ("token", "models", "models?q=demo", "runs", "runs?model=demo")),
    *(("GET", f"/api/models/demo{path}") for path in ("", ":1", "/model.proto", "/client.zip")),
    *(("GET", "/api/runs/{run}" + path) for path in ("", "?wait", "/result")),
    *(("GET", f"/models/demo/model/artifacts/{name}") for name in ("protobuf", "metadata")),
    ("PUT", f"/api/files/{digest(b'{}')}", {}),
    ("POST", "/sign-out"),
    # Each is refused, but not with the 404 of a route that is gone. A GET would build the image.
    ("POST", "/api/models/demo/image.tar"),
    *(("POST", path, {}) for path in ("/api/models", "/api/runs", "/sign-in")),
]


def serve_model(model):
    return serving(model, env={"ACUGEN_API_KEYS": f"another,{KEY}"})


def serve_as_triton(service):
    """With Triton's command line, of which acugen ignores the last line."""
    options = [
        *("tritonserver", f"--model-repository={service / 'model'}", "--http-address=127.0.0.1"),
        *("--http-port=0", "--grpc-port=0", "--metrics-port=0", "--model-control-mode=explicit", "--load-model=*"),
        *("--log-verbose=1", "--strict-model-config=false", "--backend-config", "onnxruntime,default-max-batch-size=4"),
    ]
    return running([sys.executable, service / "server.py", *options])


def open_hub(folder, token, *options, env=OFFLINE):
    """It keeps its records whatever today's date."""
    return RunningHub(folder, "--keep-days", "36500", *options, token=token, env=env)


def of_names_and_flags(service, repository_service):
    command = [sys.executable, Path(__file__).with_name("introspect.py"), service, repository_service]
    done = subprocess.run(command, capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stderr
    return set(done.stdout.splitlines())


def of_model_server(server):
    own = ["/acugen.Artifacts/Metadata", "/acugen.Artifacts/Metrics"]  # which reflection does not list
    return {*_routes(server.http, WITH_KEY, [*MODEL_SERVER, *EVERY_SERVER]), *_metrics(server), *_grpc(server, own)}


def of_repository_server(server):
    # The messages are the same as in a model's server.
    return {*_routes(server.http, {}, EVERY_SERVER), *_metrics(server), *_grpc(server, with_fields=False)}


def of_hub(hub, run):
    return set(_routes(hub.url, {"x-api-key": hub.token}, HUB, run=run))


def of_hub_contents(hub, runs):
    """Every value that it has stored, as its routes give them."""
    facts = set()
    for path in ("/api/models/demo:1", "/api/models/demo:2", *(f"/api/runs/{run}" for run in runs)):
        stored = json.loads(hub.get(path).text.replace(hub.url, ""))
        if path.startswith("/api/models"):  # these two are of the process, not of the store
            stored |= {"state": None, "failure": None}
        facts |= {f"{path} {place} = {json.dumps(value)}" for place, value in _leaves(stored) if value is not None}
        for download in filter(None, [stored.get("result_url"), "contract" in stored and f"{path}/model.proto"]):
            facts.add(f"{download} has the SHA-256 {digest(hub.get(download).content)}")
    return facts


def lost(recorded, found):
    """Additions pass, but for something new that an old function or command cannot do without."""
    kept = {fact for fact in recorded if " requires " not in fact}
    demands = {fact for fact in found - recorded if " requires " in fact}
    return sorted(kept - found) + sorted(f for f in demands if f"{f.partition(' requires ')[0]} exists" in recorded)


def _leaves(value, place=""):
    if isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(inner, f"{place}.{key}")
    else:
        yield place, value


def _keys(value, depth):
    if isinstance(value, list):
        return {key for each in value for key in _keys(each, depth)}
    if not (isinstance(value, dict) and depth):
        return set()
    return {f".{key}{rest}" for key, inner in value.items() for rest in ("", *_keys(inner, depth - 1))}


def _routes(url, headers, routes, **places):
    for verb, path, *body in routes:
        options = {"json": next(iter(body), None), "headers": headers, "allow_redirects": False, "timeout": PATIENCE}
        answer = requests.request(verb, url + path.format(**places), **options)
        route = " ".join([verb, path, *map(json.dumps, body)])
        kind = (
            answer.headers.get("Content-Type", "").partition(";")[0]
            if answer.content and not answer.is_redirect
            else ""
        )
        yield f"{route} answers {answer.status_code} {kind}".rstrip()
        if kind.endswith(("/json", "+json")):
            yield from (f"{route} gives {key}" for key in _keys(answer.json(), depth=2))
        for header in ("X-Request-Id", "Server-Timing"):
            if header in answer.headers and answer.ok and verb == "POST":
                yield f"{route} sends {header}"


def _metrics(server):
    text = server.get("/metrics", headers=WITH_KEY).text
    for name, kind in re.findall(r"^# TYPE (\w+) (counter|gauge|histogram)$", text, re.MULTILINE):
        yield f"metric {name} is a {kind}"
    for name, labels in re.findall(r"^(\w+)(\S*) ", text, re.MULTILINE):
        yield " ".join([f"metric {name} has the labels:", *sorted(re.findall(r'(\w+)="', labels))]).strip()


def _grpc(server, unlisted=(), with_fields=True):
    options = {"metadata": [("x-api-key", KEY)], "timeout": PATIENCE}
    with grpc.insecure_channel(server.target) as channel:

        def reflect(**question):
            questions = iter([reflection_pb2.ServerReflectionRequest(**question)])
            (answer,) = reflection_pb2_grpc.ServerReflectionStub(channel).ServerReflectionInfo(questions, **options)
            return answer

        to_call = [*unlisted, "/grpc.health.v1.Health/Check"]
        for listed in reflect(list_services="").list_services_response.service:
            yield f"gRPC lists {listed.name}"
            if listed.name.startswith("grpc."):  # their methods and messages are the library's affair
                continue
            for content in reflect(file_containing_symbol=listed.name).file_descriptor_response.file_descriptor_proto:
                file = descriptor_pb2.FileDescriptorProto.FromString(content)
                if with_fields:
                    yield from _fields(file.package, file.message_type, file.enum_type)
                for method in (method for service in file.service for method in service.method):
                    takes = ("stream " if method.client_streaming else "") + method.input_type
                    gives = ("stream " if method.server_streaming else "") + method.output_type
                    to_call.append(f"/{listed.name}/{method.name}")
                    yield f"rpc {to_call[-1]}({takes}) returns ({gives})"
        for path in (path for path in to_call if not path.endswith("/crash")):
            try:
                list(channel.stream_stream(path)(iter([b""]), **options))
                status = "OK"
            except grpc.RpcError as error:
                status = error.code().name
            yield f"rpc {path} answers an empty message with {status}"


def _fields(scope, messages, enums):
    for enum in enums:
        yield from (f"constant {scope}.{enum.name}.{each.name} = {each.number}" for each in enum.value)
    for message in messages:
        for field in message.field:
            kind = field.type_name or field.Type.Name(field.type).removeprefix("TYPE_").lower()
            repeated = "repeated " if field.label == field.LABEL_REPEATED else ""
            yield f"field {scope}.{message.name}.{field.name} = {field.number}, {repeated}{kind}"
        yield from _fields(f"{scope}.{message.name}", message.nested_type, message.enum_type)

import pytest
import requests

from tests.support import PATIENCE, library, serving
from tests.triton.models import add_model, times

TYPES = {
    **{name.upper(): name for name in ("bool", *(f"{u}int{bits}" for u in ("", "u") for bits in (8, 16, 32, 64)))},
    "FP16": "float16",
    "BF16": "bfloat16",
    "FP32": "float",
    "FP64": "double",
    "BYTES": "string",
}
SCORES = 'max_batch_size: 8 version_policy { all {} } output { name: "y" label_filename: "labels.txt" }'
ZIP_MAP = """(float[n,2] x) => (int64[n] label, seq(map(string, float)) chances) {
    label = ArgMax<axis=1, keepdims=0>(x) chances = ai.onnx.ml.ZipMap<classlabels_strings=["a", "b"]>(x) }"""


def infer(server, model, *inputs, headers=None, **rest):
    url = f"{server.http}/v2/models/{model}/infer"
    return requests.post(url, json={"inputs": inputs, **rest}, headers=headers, timeout=PATIENCE)


def post(server, path, **options):
    return requests.post(f"{server.http}/v2/{path}", timeout=PATIENCE, **options)


def grpc_client(server):
    return library("tritonclient.grpc").InferenceServerClient(server.target)


def client_input(module, name, array, datatype="FP32", **options):
    made = module.InferInput(name, list(array.shape), datatype)
    made.set_data_from_numpy(array, **options)
    return made


@pytest.fixture(scope="package")
def server(tmp_path_factory):
    root = tmp_path_factory.mktemp("models")
    for version in (1, 2):
        add_model(root, "scores", times(version), SCORES, version)
    (root / "scores" / "labels.txt").write_text("cat\ndog\n")
    for datatype, kind in TYPES.items():
        add_model(root, datatype, f"({kind}[n] x) => ({kind}[n] y) {{ y = Identity(x) }}")
    add_model(root, "iris", ZIP_MAP)
    add_model(root, "größe 1")
    add_model(root, "broken", config="\nmax_batch_size: many")
    with serving(root, "--max-body", "1MiB", "--metrics-port", "0", "--access-log") as running:
        yield running

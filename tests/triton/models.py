"""Repositories written on the spot."""

import onnx

DOUBLE = "(float[n,2] x) => (float[n,2] y) { y = Add(x, x) }"


def times(factor):
    return f"(float[n,2] x) => (float[n,2] y) <float k = {{{factor}}}> {{ y = Mul(x, k) }}"


def save_graph(path, text):
    """Whole or not at all, as a server may be watching."""
    path.parent.mkdir(parents=True, exist_ok=True)
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 18, "ai.onnx.ml" : 3]> g {text}')
    onnx.save(model, draft := path.with_name(".draft"), "protobuf")
    return draft.replace(path)


def add_model(root, name, graph=DOUBLE, config=None, version=1, file="model.onnx"):
    """`graph` is ONNX's text, or the file's bytes."""
    path = root / name / str(version) / file
    if isinstance(graph, bytes):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(graph)
    else:
        save_graph(path, graph)
    if config is not None:
        (root / name / "config.pbtxt").write_text(config)
    return root / name


def tensor(name, data, datatype="FP32", shape=None):
    return {"name": name, "datatype": datatype, "shape": [1, len(data)] if shape is None else shape, "data": data}

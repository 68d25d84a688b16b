import codecs

import pytest

from acugen.errors import ModelError
from acugen.triton import layout
from acugen.triton.config import chosen_versions, config_text, model_file, read_config

TEXT = """\
# café
platform: "onnxruntime_onnx"
max_batch_size: 8
input [ { name: "input.1" data_type: TYPE_FP32 format: FORMAT_NCHW dims: [ 3, -1, -1 ] } ]
dynamic_batching { }
"""


def read(folder, content):
    (folder / "config.pbtxt").write_bytes(content.encode() if isinstance(content, str) else content)
    return read_config(folder / "config.pbtxt")


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


def test_a_config_survives_being_written(tmp_path):
    config = read(tmp_path, TEXT)
    assert list(config.input[0].dims) == [3, -1, -1]
    assert config.HasField("dynamic_batching")
    assert read(tmp_path, config_text(config)) == config


@pytest.mark.parametrize(
    "content",
    [
        codecs.BOM_UTF8 + TEXT.encode(),
        TEXT.encode("utf-16"),
        TEXT.encode("cp1252"),
        TEXT.replace("\n", "\r\n"),
        TEXT.replace("\n", "\r"),
    ],
    ids=["BOM", "UTF-16", "Windows-1252", "CRLF", "CR"],
)
def test_a_config_is_read_however_it_was_saved(tmp_path, content):
    assert read(tmp_path, content) == read(tmp_path, TEXT)


@pytest.mark.parametrize(
    ("content", "told"),
    [
        (TEXT.replace("max_batch_size", "max_batchsize"), r"config.pbtxt:3: .*max_batchsize.*\nWrite max_batch_size"),
        (TEXT.replace("TYPE_FP32", "FP32"), r"config.pbtxt:4: .*FP32"),
        (TEXT.replace("8", "eight"), r"config.pbtxt:3: .*eight"),
        (TEXT + "output [ {", r"config.pbtxt:6: "),
        ('default_model_filename: "../../other/1/model.onnx"', "outside the model's folder"),
        ('output { name: "y" label_filename: "/etc/hostname" }', "outside the model's folder"),
        ('input { name: "x" } input { name: "x" }', "Name each one once"),
        ("#" * 2**21, "at most 1 MiB"),
    ],
    ids=range(8),
)
def test_a_broken_config_says_where(tmp_path, content, told):
    with pytest.raises(ModelError, match=told):
        read(tmp_path, content)


@pytest.mark.parametrize(
    ("policy", "served"),
    [("", [10]), ("latest { num_versions: 2 }", [2, 10]), ("all {}", [1, 2, 10]), ("specific { versions: 1 }", [1])],
)
def test_the_policy_chooses_versions(tmp_path, policy, served):
    assert chosen_versions(read(tmp_path, f"version_policy {{ {policy} }}"), [1, 2, 10]) == served


def test_a_repository_is_listed_without_its_clutter(tmp_path):
    touch(tmp_path, "a/10/model.onnx", "a/2/Model.ONNX", "a/03/model.onnx", "a/labels.txt", "a/.DS_Store")
    touch(tmp_path, "b/Config.pbtxt", "b/1/model.onnx/model.onnx", "c/1/net.pt", ".git/1/model.onnx", "docs/x.md")
    a, b, c = layout.list_models(tmp_path)
    assert layout.is_repository(tmp_path)
    assert not layout.is_repository(a.path)
    assert a.versions == [2, 10]
    assert a.config is None
    assert a.side_files() == [a.path / "labels.txt"]
    assert b.config.is_file()
    assert all(model.model_file(version).is_file() for model, version in ((a, 2), (b, 1), (c, 1)))


def test_the_platform_chooses_between_files(tmp_path):
    touch(tmp_path, "a/1/model.onnx", "a/1/model.pt")
    (model,) = layout.list_models(tmp_path)
    assert model_file(model, 1, read(tmp_path, 'platform: "pytorch_libtorch"')).name == "model.pt"

import errno
import hashlib
import shutil
import tempfile

import pytest

from acugen.errors import ModelError
from acugen.serve.lambda_weights import Weights

NAME, CONTENT = "réseaux/a b+c.onnx", b"weights"
WEIGHTS = Weights("models", "demo/1/", {NAME: hashlib.sha256(CONTENT).hexdigest()})


@pytest.fixture
def s3(client):
    s3 = client("s3")
    s3.create_bucket(Bucket="models", CreateBucketConfiguration={"LocationConstraint": s3.meta.region_name})
    return s3


@pytest.fixture
def packed(tmp_path, monkeypatch):
    for folder in ("tmp", "model/helpers"):
        (tmp_path / folder).mkdir(parents=True)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "tmp"))
    (tmp_path / "model/helpers/code.py").write_bytes(b"code")
    return tmp_path / "model"


def stored(packed):
    return {file.name: file.read_bytes() for file in packed.with_name("tmp").rglob("*") if file.is_file()}


def test_weights_are_fetched_once_and_lie_beside_the_code(s3, packed):
    s3.put_object(Bucket="models", Key=f"demo/1/{NAME}", Body=CONTENT)
    folder = WEIGHTS.complete(packed)
    s3.delete_object(Bucket="models", Key=f"demo/1/{NAME}")
    assert WEIGHTS.complete(packed) == folder
    assert (folder / NAME).read_bytes() == CONTENT
    assert (folder / "helpers/code.py").read_bytes() == b"code"


def test_weights_that_are_absent_or_changed_are_named_and_not_kept(s3, packed):
    with pytest.raises(ModelError, match=r"s3://models/demo/1/réseaux.*cannot be fetched.*404"):
        WEIGHTS.complete(packed)
    s3.put_object(Bucket="models", Key=f"demo/1/{NAME}", Body=b"WEIGHTS")
    with pytest.raises(ModelError, match=f"the package was made for {WEIGHTS.digests[NAME]}"):
        WEIGHTS.complete(packed)
    assert stored(packed) == {"code.py": b"code"}


def test_a_download_that_was_killed_is_neither_used_nor_left(s3, packed):
    s3.put_object(Bucket="models", Key=f"demo/1/{NAME}", Body=CONTENT)
    folder = WEIGHTS.complete(packed)
    (folder / NAME).unlink()
    folder.with_suffix(".partial").write_bytes(b"longer than the weights")
    WEIGHTS.complete(packed)
    assert stored(packed) == {"code.py": b"code", "a b+c.onnx": CONTENT}


def test_a_full_disk_names_the_setting(packed, monkeypatch):
    def copy(source, target):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(shutil, "copy", copy)
    with pytest.raises(ModelError, match=r"No space left on device\nRaise the function's ephemeral storage"):
        WEIGHTS.complete(packed)


def test_the_list_has_a_version(tmp_path):
    (path := tmp_path / "weights.json").write_bytes(WEIGHTS.to_bytes())
    assert Weights.read(path) == WEIGHTS
    path.write_bytes(WEIGHTS.to_bytes().replace(b'"version": 1', b'"version": 2'))
    with pytest.raises(ModelError, match="another version"):
        Weights.read(path)

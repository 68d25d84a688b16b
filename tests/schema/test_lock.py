import codecs
import dataclasses
import json

import pytest

from acugen.codegen.proto import render_proto
from acugen.errors import ModelError
from acugen.runtime.local import LocalModel
from acugen.schema.lock import Lock, lock_path
from acugen.wire.descriptors import describe
from tests.support import acugen, compile_proto, write_model


def lock(path):
    contract = LocalModel(path).loaded.contract
    Lock.read(path).recording(contract).write(path)
    return contract


def test_numbers_outlive_edits_and_are_never_given_again(tmp_path):
    lock(write_model(tmp_path, "def f(a: int, gone: int, mode: Literal['x', 'y']) -> None: ..."))
    lock(write_model(tmp_path, "def f(mode: Literal['y'], a: int) -> None: ..."))
    contract = lock(write_model(tmp_path, "def f(new: int, mode: Literal['z', 'y'], a: int) -> None: ..."))

    text = " ".join(render_proto(contract).split())
    assert '{ int64 new = 4; FMode mode = 3; int64 a = 1; reserved 2; reserved "gone"; }' in text
    assert "{ F_MODE_UNSPECIFIED = 0; F_MODE_Y = 2; F_MODE_Z = 3; reserved 1; }" in text
    assert compile_proto(render_proto(contract)) == describe(contract)


def test_a_removed_field_is_ignored_in_json(tmp_path):
    lock(write_model(tmp_path, "def f(a: int, top_k: int = 1) -> None: ..."))
    model = LocalModel(write_model(tmp_path, "def f(a: int) -> None: ..."))
    assert model.endpoints["f"].request.from_json(b'{"a": 1, "topK": 2}') == {"a": 1}


def test_the_name_stays_when_the_folder_is_renamed(tmp_path):
    lock(write_model(tmp_path / "Iris Model", "def f() -> None: ...", "model.py"))
    contract = lock((tmp_path / "Iris Model").rename(tmp_path / "other") / "model.py")
    assert contract.name == "Iris Model"
    assert contract.package == "iris_model"


def test_a_lock_saved_on_windows_reads_the_same(tmp_path):
    path = write_model(tmp_path, "def f(a: int) -> None: ...")
    lock(path)
    clean = Lock.read(path)
    lock_path(path).write_bytes(codecs.BOM_UTF8 + clean.to_bytes().replace(b"\n", b"\r\n"))
    assert Lock.read(path) == clean


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('{\n<<<<<<< HEAD\n"format": 1', "acugen.lock:2: the lock cannot be read"),
        ("[]", "the lock cannot be read"),
        (json.dumps({"format": 99}), "upgrade acugen"),
        (json.dumps({"format": 1, "numbers": {"FIn": {"a": 1, "b": 1}}}), "the numbers of FIn are not distinct"),
    ],
)
def test_a_broken_lock_is_named_and_left_alone(tmp_path, content, cause):
    path = write_model(tmp_path, "def f() -> None: ...")
    lock_path(path).write_text(content)
    with pytest.raises(ModelError, match=cause):
        lock(path)
    assert lock_path(path).read_text() == content


def test_a_breaking_change_warns_in_generate_and_stops_a_push(tmp_path):
    path = write_model(tmp_path, "def f(a: int) -> None: ...")
    shipped = lock(path)
    dataclasses.replace(Lock.read(path), shipped=shipped).write(path)
    write_model(tmp_path, "def f(a: str) -> None: ...")

    pushed = acugen("push", path, "--out", tmp_path / "out", "--base", "debian")
    assert pushed.returncode == 1
    assert "f.a: int64 became string [type-changed]" in pushed.stderr
    assert "--allow-breaking" in pushed.stderr
    assert not (tmp_path / "out").exists()

    generated = acugen("generate", path, "--out", tmp_path / "out")
    assert generated.returncode == 0
    assert "warning: this would break clients" in generated.stderr
    assert Lock.read(path).shipped == shipped

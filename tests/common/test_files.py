import os

import pytest

from acugen.common.files import is_inside, remove_abandoned_partials, replacing


@pytest.mark.parametrize("durable", [False, True])
def test_an_interrupted_write_leaves_the_old_file_and_nothing_else(tmp_path, durable):
    path = tmp_path / "image.tar"
    path.write_bytes(b"old")
    with pytest.raises(KeyboardInterrupt), replacing(path, durable=durable) as file:
        file.write(b"half")
        raise KeyboardInterrupt
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_bytes() == b"old"


def test_only_our_own_old_partial_files_are_removed(tmp_path):
    for name in (".acugen-old.partial", ".acugen-recent.partial", "download.partial"):
        (tmp_path / name).touch()
    for name in (".acugen-old.partial", "download.partial"):
        os.utime(tmp_path / name, (0, 0))
    remove_abandoned_partials(tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == {".acugen-recent.partial", "download.partial"}


@pytest.mark.parametrize("path", ["a", "a/b.onnx", "a\\b", "./a", "..a", "a../b"])
def test_a_path_inside(path):
    assert is_inside(path)


@pytest.mark.parametrize("path", ["..", "../a", "a/../../b", "a\\..\\b", "/a", "\\a", "C:a", "C:/a", "//host/a", "a\0"])
def test_a_path_that_is_not_inside_on_some_system(path):
    assert not is_inside(path)

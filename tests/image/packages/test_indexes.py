from pathlib import Path

import pytest

from acugen.errors import BuildError
from acugen.image.packages.indexes import uv_settings

PIP_CONF = """
[global]
index-url = http://localhost/global
extra_index_url =
    http://localhost/a
    http://localhost/b%20c
[install]
index-url = http://localhost/install
"""


@pytest.fixture(autouse=True)
def pip_conf(unconfigured: None, tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Path:
    path = tmp_path / "pip.conf"
    path.write_text(PIP_CONF)
    monkeypatch.setenv("PIP_CONFIG_FILE", str(path))
    return path


def test_uv_is_given_the_indexes_of_pip() -> None:
    _, variables = uv_settings()
    assert variables["UV_DEFAULT_INDEX"] == "http://localhost/install"
    assert variables["UV_INDEX"] == "http://localhost/a http://localhost/b%20c"
    assert variables["UV_INDEX_STRATEGY"] == "unsafe-best-match"


def test_the_variables_of_pip_beat_its_files(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("PIP_INDEX_URL", "http://localhost/variable")
    assert uv_settings()[1]["UV_DEFAULT_INDEX"] == "http://localhost/variable"


def test_an_index_in_a_variable_of_uv_wins(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("UV_INDEX_URL", "http://localhost/uv")
    options, variables = uv_settings()
    assert options == []
    assert variables == {}


def test_an_index_in_a_project_of_uv_wins(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.delenv("UV_CONFIG_FILE")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "pyproject.toml").write_text('[[tool.uv.index]]\nurl = "http://localhost/uv"')
    options, variables = uv_settings()
    assert options == []
    assert variables == {}


def test_a_broken_file_is_named(pip_conf: Path) -> None:
    pip_conf.write_text("no section")
    with pytest.raises(BuildError, match=r"pip\.conf"):
        uv_settings()

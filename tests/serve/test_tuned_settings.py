"""Settings that overrule a model's sessions, from flags and from the tuned file."""

import pytest

from acugen.bundle.survey import survey
from acugen.errors import Diagnostic
from acugen.serve.settings import Settings, read_tuned, tuned_bytes, tuned_path
from tests.inference.graphs import DOUBLE, write_graph
from tests.support import serving


def test_a_flag_beats_the_environment_which_beats_the_file(monkeypatch):
    monkeypatch.setenv("ACUGEN_THREADS", "2")
    monkeypatch.setenv("ACUGEN_WORKERS", "2")
    settings = Settings.read({"workers": "1", "threads": "1", "batch": "off"}, workers="3")
    assert settings.workers == 3
    assert settings.threads == 2
    assert settings.batch == 0
    assert settings.batch_wait is None


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"[]", "cannot be read"),
        (b'{"version": 2, "options": {}}', "Upgrade acugen"),
        (tuned_bytes({"host": "0.0.0.0"}), "'host' is not one of"),
        (tuned_bytes({"batch": "many"}), "batch, in the model's tuned settings, cannot be 'many'"),
    ],
)
def test_a_bad_file_is_refused(tmp_path, content, cause):
    tuned_path(tmp_path / "model.py").write_bytes(content)
    with pytest.raises(Diagnostic, match=cause):
        Settings.read(read_tuned(tmp_path / "model.py"))


def test_the_file_turns_on_batching_and_is_shipped_with_what_it_needs(tmp_path):
    model = write_graph(tmp_path / "net.onnx", DOUBLE)
    tuned_path(model).write_bytes(tuned_bytes({"batch": "8", "precision": "fp16"}))
    assert set(survey(model).files) == {
        f"net.onnx{end}" for end in ("", ".acugen.tuned", ".acugen.json", ".acugen.fp16")
    }
    with serving(model) as server:
        assert server.post("infer", json={"x": [[1, 2, 3, 4]] * 3}).ok
        assert "acugen_batch_rows_sum 3.0" in server.get("/metrics").text

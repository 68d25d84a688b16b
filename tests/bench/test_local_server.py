import pytest

import acugen
from acugen.bench.local_server import CannotStart, LocalServer
from tests.hub.support import MISLEADING
from tests.support import write_model


def test_what_a_model_prints_is_not_taken_for_its_address(tmp_path):
    model = write_model(tmp_path, f"{MISLEADING}\ndef one() -> int: return 1")
    with LocalServer(model) as server, acugen.connect(server.http) as client:
        assert client.one() == 1


def test_the_cause_of_a_failed_start_is_the_servers_whole_message(tmp_path):
    model = write_model(tmp_path, f"{MISLEADING}\nraise OSError('no licence\\nerror: see above')")
    with pytest.raises(CannotStart) as failure, LocalServer(model):
        pass
    assert "OSError: no licence" in failure.value.problem
    assert "Ready at" not in failure.value.problem


def test_a_server_that_ends_with_no_report_is_explained_by_its_log(tmp_path):
    with pytest.raises(CannotStart, match="unrecognized arguments"), LocalServer(tmp_path / "a.py", {"unknown": 1}):
        pass


def test_a_post_mortem_has_only_what_came_after_the_start(tmp_path):
    model = write_model(tmp_path, "print('loading', flush=True)\ndef speak() -> None: print('called', flush=True)")
    with LocalServer(model) as server, acugen.connect(server.http) as client:
        client.speak()
        assert server.post_mortem() == "called"

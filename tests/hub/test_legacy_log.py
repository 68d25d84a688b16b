"""A version that a release stored, on the server that it carries. Its start and its crash are in tests/release."""

import pytest

import acugen
from tests.hub.support import OFFLINE, pretended_gpus
from tests.release.conftest import release  # noqa: F401
from tests.release.test_hub import INSTALLS


@pytest.mark.slow
def test_an_old_server_gets_a_gpu_with_the_memory_that_it_needs(release, tmp_path):  # noqa: F811
    index = {"UV_NO_CACHE": "1"} if INSTALLS else OFFLINE
    with release.open_hub(env=index | pretended_gpus(tmp_path)) as hub:
        hub.clone("large", min_gpu_memory=6 << 30)
        hub.clone("huge", min_gpu_memory=16 << 30)
        assert hub.client.run("large", "divide", {"x": 1, "y": 4}).result() == 0.25
        hub.wait_for(r"large:1 \| error: .* has 1,024 MiB free")
        with pytest.raises(acugen.Error, match="8,192 MiB free, and --min-gpu-memory is 16,384 MiB"):
            hub.client.run("huge", "divide", {"x": 1, "y": 4}).result()
        hub.wait_for("Stopped large:1: huge:1 needs its GPU memory")

"""A fresh acugen server, on its default settings."""

import contextlib
import shutil
from pathlib import Path

from benchmarks.harness.calls import Call
from benchmarks.harness.machine import Cores
from benchmarks.harness.servers import Launch, Server, running


def serving(first_call: Call, cores: Cores, scratch: Path) -> contextlib.AbstractContextManager[Server]:
    model = shutil.copy(Path(__file__).with_name("model.py"), scratch)
    return running(Launch.of_acugen(scratch, model), first_call, [cores.server])

"""What is being tuned: how to serve it under a setting, and how to keep the setting that wins."""

import contextlib
import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Protocol

from acugen.bench.load.calls import Address
from acugen.bench.load.fleet import Fleet
from acugen.serve.settings import TUNABLE, Settings
from acugen.tune.settings import Setting, Space

# As flags, these overrule the environment and the last tuning.
UNTUNED = {field.name: field.metadata["default"] for field in dataclasses.fields(Settings) if field.name in TUNABLE}

Launch = tuple[Path, Mapping[str, str]]  # the MODEL and the options for `acugen serve`


class Subject(Protocol):
    name: str

    def earlier(self) -> Setting:
        """What the last tuning chose."""

    def files(self) -> list[Path]:
        """If one of these changes, earlier trials no longer count."""

    def survey(self, fleet: Fleet, address: Address) -> list[str]:
        """Asks its server, at this HTTP address, how it runs. Returns the providers of ONNX Runtime in use."""

    def narrowed(self, space: Space) -> Space:
        """Without what cannot be set, or kept, for it. Comes after `survey`."""

    def under(self, setting: Setting) -> contextlib.AbstractContextManager[Launch]: ...

    def check_out(self, out: Path) -> None:
        """Raises if the report cannot go there."""

    def keep(self, setting: Setting, out: Path) -> str:
        """Returns a sentence that says what was written."""

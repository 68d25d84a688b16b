"""Faults that the author of a model can mend. Those of a call are in `acugen.wire.errors`."""

import importlib.util

from acugen.wire.errors import Error


class Diagnostic(Error):
    """What is wrong, where (a file, or `file:line`), and what to do about it."""

    def __init__(self, problem: str, remedy: str = "", location: str = "") -> None:
        super().__init__(problem, remedy, location)
        self.problem = problem
        self.remedy = remedy
        self.location = location

    def __str__(self) -> str:
        finding = f"{self.location}: {self.problem}" if self.location else self.problem
        return f"{finding}\n{self.remedy}" if self.remedy else finding


class ModelError(Diagnostic):
    """The model cannot be loaded, or cannot be served as it is written."""


class GpuMemoryError(ModelError):
    """The GPU has less memory free than the model asks for. Another GPU may do, or this one later."""


class BuildError(Diagnostic):
    """The service or its image cannot be made."""


class UsageError(Diagnostic):
    """The command line is wrong, which is no failure of the model. A command then exits with status 2."""


def require_extra(extra: str, *modules: str) -> None:
    """Raises, with the command that installs the extra, unless all these modules are here."""
    if missing := [module for module in modules if not importlib.util.find_spec(module)]:
        raise Diagnostic(f'this needs {", ".join(missing)}; in acugen\'s checkout, run pip install ".[{extra}]"')

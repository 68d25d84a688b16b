"""Resolves a model's requirements and fetches their wheels with uv: for the image, whatever the host is."""

import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path

from packaging.requirements import Requirement
from uv import find_uv_bin

from acugen.common.progress import Progress
from acugen.image import programs
from acugen.image.cache import Cache
from acugen.image.contents import Interpreter
from acugen.image.packages import indexes
from acugen.image.plan import Plan, Platform
from acugen.image.substitutes import substitutions, versions_in
from acugen.image.versions import Resolution, requirements_digest

# The versions of glibc 2 that uv can aim at.
_MANYLINUX_MINORS = (17, 28, *range(31, 41))
_UV_VARIABLES_THAT_CHOOSE_WHEELS = re.compile(r"UV_(\w*INDEX(_URL)?|FIND_LINKS|TORCH_BACKEND|EXCLUDE_NEWER)")


class Wheels:
    """The packages that the user's indexes offer for one Python on one platform."""

    def __init__(self, python: Interpreter, platform: Platform) -> None:
        glibc_minor = max((minor for minor in _MANYLINUX_MINORS if minor <= python.glibc_minor), default=17)
        kind = f"{platform.machine}-manylinux_2_{glibc_minor}"
        options, self._variables = indexes.uv_settings()
        self._options = [*options, f"--python-version={python.version}", f"--python-platform={kind}"]
        self.target = f"Python {python.version} on {kind}"

    @property
    def settings(self) -> object:
        """All that decides which wheels a requirement leads to."""
        variables = (self._variables | os.environ).items()
        deciding = {name: text for name, text in variables if _UV_VARIABLES_THAT_CHOOSE_WHEELS.fullmatch(name)}
        return self._options, deciding

    def resolve(self, requirements: Sequence[str], preferred: Sequence[str], scratch: Path, fresh: bool) -> list[str]:
        """A line for each package needed. It keeps its `preferred` version where the requirements allow."""
        pins = scratch / "pins.txt"
        pins.write_text("\n".join(preferred), encoding="utf-8")
        options = ["--no-header", "--no-annotate", f"--output-file={pins}", *(["--upgrade"] if fresh else [])]
        self._run(["compile", *options, "-"], requirements)
        # uv can be set to write out the indexes' addresses too, as options.
        return [line for line in pins.read_text(encoding="utf-8").splitlines() if line[:1].isalnum()]

    def install(self, packages: Sequence[str], folder: Path) -> None:
        """Exactly these, without looking at what they depend on."""
        self._run(["install", "--no-deps", f"--target={folder}", "--requirements=-"], packages)

    def _run(self, arguments: Sequence[str], requirements: Sequence[str]) -> None:
        programs.run(
            [
                find_uv_bin(),
                "pip",
                *arguments,
                "--quiet",
                "--color=never",
                f"--python={sys.executable}",
                *self._options,
            ],
            # On standard input, since uv would part a path that has spaces.
            stdin="\n".join(requirements),
            environment={**self._variables, "UV_LINK_MODE": "hardlink", "UV_NO_INSTALLER_METADATA": "1"},
            problem="the model's requirements cannot be installed for the image",
            remedy="Declare versions that have wheels for this Python and platform, or check pip's or uv's index "
            "settings. If a version in the lock is gone, give --upgrade.",
        )


def resolve(plan: Plan, wheels: Wheels, cache: Cache, progress: Progress) -> Resolution:
    """The lock's resolution while it fits; else a new one, which moves as few of the lock's versions as it can."""
    locked = plan.locked.python
    if locked.answers(plan.requirements) and locked.target == wheels.target:
        return locked

    def ask_indexes() -> dict[str, list[str]]:
        with progress.step(f"Choosing versions for {wheels.target}"), cache.scratch() as scratch:
            lines = wheels.resolve(plan.requirements, locked.packages, scratch, fresh=plan.upgrade)
        # An address may hold a password, so those that the model declares stay out of the lock.
        return {"lines": _without(lines, [Requirement(line).name for line in declared_by_address(plan)])}

    inputs = ["resolution", plan.requirements, locked.packages, wheels.settings]
    packages = cache.record(inputs, ask_indexes, fresh=plan.upgrade)["lines"]
    found, preferred = (versions_in("\n".join(lines)) for lines in (packages, locked.packages))
    own_builds = {Requirement(line).name for line in declared_by_address(plan)}
    for change in substitutions(found, plan.variant.runtime, preferred):
        packages = _without(packages, [change.name, *change.displaced])
        if change.name not in own_builds:
            progress.warn(str(change))
            packages.append(f"{change.name}=={change.version}")
    return Resolution(requirements_digest(plan.requirements), wheels.target, sorted(packages))


def declared_by_address(plan: Plan) -> list[str]:
    return [line for line in plan.requirements if Requirement(line).url]


def _without(lines: Sequence[str], names: Sequence[str]) -> list[str]:
    return [line for line in lines if Requirement(line).name not in names]

"""Makes a virtual environment for a list of requirements, with the hub's own copy of any package that fits.

PyTorch alone is gigabytes to download, and the build that the hub has is the one that suits its machine.
"""

import csv
import os
import shutil
import sysconfig
import venv
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from uv import find_uv_bin

from acugen.hub import processes
from acugen.image.packages import indexes
from acugen.image.substitutes import substitutions
from acugen.image.variants import Variant


def make_environment(folder: Path, requirements: Sequence[str], variant: Variant, label: str) -> None:
    """If the hub has every package itself, no index is asked."""
    venv.create(folder, symlinks=True)
    site = site_packages(folder)
    packages, is_everything = find_host_packages(requirements)
    for package in packages:
        package.register(site)
    if not is_everything:
        _install(folder, requirements, variant, label)
    for package in packages:
        package.link_into(site)


def python_of(environment: Path) -> Path:
    return environment / "bin" / "python"


def _install(folder: Path, requirements: Sequence[str], variant: Variant, label: str) -> None:
    options, variables = indexes.uv_settings()

    def uv(*arguments: str) -> None:
        command = [find_uv_bin(), "pip", *arguments, "--color=never", f"--python={python_of(folder)}"]
        processes.run(label, command, f"the requirements of {label} cannot be installed", variables)

    # In a file, since an address may hold a password. By its URL, since uv would part a path that has spaces.
    listed = folder / "requirements.txt"
    listed.write_text("\n".join(requirements), encoding="utf-8")
    uv("install", *options, f"--requirements={listed.as_uri()}")
    installed = metadata.distributions(path=[str(site_packages(folder))])
    for change in substitutions({canonicalize_name(d.name): d.version for d in installed}, variant.runtime, {}):
        uv("uninstall", change.name, *change.displaced)
        uv("install", *options, "--no-deps", f"{change.name}=={change.version}")


@dataclass(frozen=True)
class HostPackage:
    """One installed distribution."""

    site: Path
    info: str  # the name of its .dist-info folder
    files: tuple[str, ...]

    def register(self, target: Path) -> None:
        """Makes it count as installed, so that uv leaves it out. uv never sees its files, which are the hub's too."""
        (target / self.info).mkdir()
        shutil.copyfile(self.site / self.info / "METADATA", target / self.info / "METADATA")
        (target / self.info / "RECORD").write_text(f"{self.info}/METADATA,,\n{self.info}/RECORD,,\n")

    def link_into(self, target: Path) -> None:
        """Unless uv has replaced it. Hard links take no room, and outlast an upgrade of the hub's own copy."""
        if not (target / self.info / "METADATA").exists():
            return
        shutil.rmtree(target / self.info)
        for folder in {name.rpartition("/")[0] for name in self.files}:
            (target / folder).mkdir(parents=True, exist_ok=True)
        for name in self.files:
            _link_or_copy(f"{self.site}/{name}", f"{target}/{name}")


def find_host_packages(requirements: Sequence[str]) -> tuple[list[HostPackage], bool]:
    """What the hub has of these and of all that they need; and whether that is everything."""
    packages: dict[str, HostPackage] = {}
    refused: set[str] = set()
    seen: set[tuple[str, str]] = set()
    wanted = [(Requirement(line), "") for line in requirements]
    while wanted:
        requirement, for_extra = wanted.pop()
        if requirement.marker and not requirement.marker.evaluate({"extra": for_extra}):
            continue
        name, distribution = canonicalize_name(requirement.name), _installed(requirement)
        if not (distribution and (package := packages.get(name) or _host_package(distribution))):
            refused.add(name)
            continue
        packages[name] = package
        for extra in {"", *requirement.extras}:
            if (name, extra) not in seen:
                seen.add((name, extra))
                wanted += [(Requirement(line), extra) for line in distribution.requires or ()]
    return [package for name, package in packages.items() if name not in refused], not refused


def site_packages(environment: Path) -> Path:
    return Path(sysconfig.get_path("purelib", "venv", {"base": str(environment)}))


def _installed(requirement: Requirement) -> metadata.Distribution | None:
    found = next(iter(metadata.distributions(name=requirement.name)), None)
    fits = found and not requirement.url and requirement.specifier.contains(found.version, prereleases=True)
    return found if fits else None


def _host_package(distribution: metadata.Distribution) -> HostPackage | None:
    """Only of a wheel from an index. Conda's need libraries beside them, and a checkout's may be anything."""
    if distribution.read_text("direct_url.json") or (distribution.read_text("INSTALLER") or "").strip() == "conda":
        return None
    rows = csv.reader((distribution.read_text("RECORD") or "").splitlines())
    files = tuple(row[0] for row in rows if row and not row[0].startswith(("../", "/")))  # not its scripts
    info = next((name.partition("/")[0] for name in files if name.partition("/")[2] == "METADATA"), None)
    return HostPackage(Path(str(distribution.locate_file(""))), info, files) if info else None


def _link_or_copy(source: str, target: str) -> None:
    try:
        os.link(source, target)
    except (FileExistsError, FileNotFoundError):  # shared with another package; or bytecode that was cleared
        pass
    except OSError:  # on another disk, or another user's
        shutil.copy2(source, target)

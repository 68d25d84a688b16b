"""Makes a virtual environment for a list of requirements."""

import venv
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path

from packaging.utils import canonicalize_name
from uv import find_uv_bin

from acugen.hub import processes
from acugen.hub.borrowing import find_loans, site_packages
from acugen.image.packages import indexes
from acugen.image.packages.substitutes import substitutions
from acugen.image.variants import Variant


def make_environment(folder: Path, requirements: Sequence[str], variant: Variant, label: str) -> None:
    """If the hub has every package itself, no index is asked."""
    venv.create(folder, symlinks=True)
    site = site_packages(folder)
    loans, is_everything = find_loans(requirements)
    for loan in loans:
        loan.announce(site)
    if not is_everything:
        _install(folder, requirements, variant, label)
    for loan in loans:
        loan.deliver(site)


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

"""The names of images, and the three ways to name a base: a reference, the path of an archive, or `debian`."""

import hashlib
import os
import re
import sys
import unicodedata
from pathlib import Path

from acugen.errors import BuildError

DEBIAN = "debian"
DEFAULT_BASE = f"python:{sys.version_info.major}.{sys.version_info.minor}-slim"

_ARCHIVE_SUFFIXES = (".tar", ".tar.gz", ".tgz")
_LONGEST_NAME = 100
_REFERENCE = re.compile(
    r"""
    ([a-zA-Z0-9][a-zA-Z0-9.-]*(:\d+)?/)?     # registry
    [a-z0-9][a-z0-9._-]*(/[a-z0-9._-]+)*     # repository
    (:\w[\w.-]*)?                            # tag
    (@sha256:[0-9a-f]{64})?
    """,
    re.VERBOSE | re.ASCII,
)


def is_reference(base: str) -> bool:
    return base != DEBIAN and not base.endswith(_ARCHIVE_SUFFIXES) and bool(_REFERENCE.fullmatch(base))


def at_digest(reference: str, digest: str) -> str:
    return f"{reference.partition('@')[0]}@{digest}"


def check_destination(typed: str) -> None:
    """Refuses what a user typed after `--to`, unless an image can be pushed to it."""
    remedy = "Give --to an image reference, such as registry.example.org/team/model:1."
    if typed.lower().startswith(("http://", "https://")):
        raise BuildError("an http(s):// address names a hub, which takes a model and not an image", remedy)
    # With no slash it is more likely a slip than one of Docker Hub's official images.
    if not _REFERENCE.fullmatch(typed) or "/" not in typed or "@" in typed:
        raise BuildError(f"{typed!r} is not a registry's repository in lower case, with at most a tag", remedy)


def base_for_lock(typed: str, model_folder: Path) -> str:
    """What a user typed after `--base`, in a form that means the same from any working directory."""
    if typed == DEBIAN:
        return typed
    archive = Path(typed).expanduser()
    if archive.is_file():
        try:
            relative = Path(os.path.relpath(archive.resolve(), model_folder.resolve())).as_posix()
        except ValueError:  # On Windows, no relative path leads to another drive.
            return archive.resolve().as_posix()
        return relative if relative.startswith("../") else f"./{relative}"
    if is_reference(typed):
        return typed
    raise BuildError(
        f"the base {typed!r} is neither a file nor an image reference",
        f"Give --base a reference such as {DEFAULT_BASE}, an archive from `docker save`, or `{DEBIAN}`.",
    )


def image_tag(model_name: str) -> str:
    """A legal tag for any name. Under `localhost`, it cannot hide a public image or be mistaken for one."""
    unaccented = unicodedata.normalize("NFKD", model_name).encode("ascii", "ignore").decode()
    name = "-".join(re.findall(r"[a-z0-9]+", unaccented.lower()))[:_LONGEST_NAME].rstrip("-")
    if not name:
        name = f"model-{hashlib.sha256(model_name.encode()).hexdigest()[:8]}"
    return f"localhost/{name}:latest"

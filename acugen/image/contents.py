"""Finds an image's Python and its packages by reading its layers, since we may have no way to run it."""

import posixpath
import re
import tarfile
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import PurePosixPath

from acugen.errors import BuildError
from acugen.image import oci, sbom
from acugen.image.cache import Cache

OLDEST_MINOR = 11
DEFAULT_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

_MOST_LINKS = 40
_WHITEOUT = ".wh."
_OPAQUE_WHITEOUT = ".wh..wh..opq"
_REMEDY = f"Name a base with glibc and Python 3.{OLDEST_MINOR} or later, such as the official slim image."

_Tree = dict[str, str | None]  # Every path, and its target if it is a symbolic link.


@dataclass(frozen=True)
class Interpreter:
    """What wheels and bytecode must fit."""

    path: str
    minor: int
    glibc_minor: int

    @property
    def version(self) -> str:
        return f"3.{self.minor}"


def find_interpreter(base: oci.Image, cache: Cache) -> Interpreter:
    """The `python3` that a container of `base` finds on its PATH."""
    return Interpreter(**cache.record(["interpreter", base.id], lambda: asdict(_search(base, cache))))


def package_records(layers: Iterable[oci.Layer], cache: Cache) -> dict[str, str]:
    """The texts of the files in which dpkg and wheels record what they are, by path."""
    records: dict[str, str] = {}
    for layer in layers:
        records |= cache.record(["package records", layer.digest], partial(_read_records, layer, cache))
    return records


def debian_versions(image: oci.Image, cache: Cache) -> dict[str, str]:
    status = package_records(image.layers, cache).get(sbom.DPKG_STATUS, "")
    return {package["Package"]: package["Version"] for package in sbom.debian_packages(status)}


def _search(base: oci.Image, cache: Cache) -> Interpreter:
    tree, glibc_minor = _read_tree(base, cache)
    folders = base.environment.get("PATH", DEFAULT_PATH).split(":")
    candidates = (_resolve(f"{folder}/python3", tree) for folder in folders)
    path = next((candidate for candidate in candidates if candidate in tree), None)
    if path is None:
        raise BuildError("the base has no python3 on its PATH", _REMEDY)
    version = re.fullmatch(r"python3\.(\d+)", posixpath.basename(path))
    if version is None:
        raise BuildError(f"the base's python3 is {path}, not a link to a python3.N that tells its version", _REMEDY)
    if int(version[1]) < OLDEST_MINOR:
        raise BuildError(f"the base has Python 3.{version[1]}, which is too old", _REMEDY)
    if glibc_minor is None:
        raise BuildError("the base has no glibc, which ONNX Runtime's wheels need (Alpine has musl)", _REMEDY)
    return Interpreter(path, int(version[1]), glibc_minor)


def _read_tree(image: oci.Image, cache: Cache) -> tuple[_Tree, int | None]:
    """The image's files once all its layers are applied, and the newest version that its C library offers."""
    tree: _Tree = {}
    glibc_minor = None
    for layer in image.layers:
        added: _Tree = {}
        with tarfile.open(cache.path(layer.digest), "r:gz") as tar:
            for member in tar:
                folder, name = posixpath.split(posixpath.normpath(f"/{member.name.lstrip('/')}"))
                if name.startswith(_WHITEOUT):
                    hidden = "" if name == _OPAQUE_WHITEOUT else name.removeprefix(_WHITEOUT)
                    _remove(posixpath.join(folder, hidden), tree)
                    continue
                added[posixpath.join(folder, name)] = member.linkname if member.issym() else None
                if member.isfile() and re.fullmatch(r"libc\.so\.6|libc-2\.\d+\.so", name):
                    library = tar.extractfile(member)
                    offered = re.findall(rb"GLIBC_2\.(\d+)", library.read() if library else b"")
                    glibc_minor = max(map(int, offered), default=glibc_minor)
        tree |= added
    return tree, glibc_minor


def _remove(path: str, tree: _Tree) -> None:
    inside = posixpath.join(path, "")
    for name in [name for name in tree if name == path or name.startswith(inside)]:
        del tree[name]


def _resolve(path: str, tree: _Tree) -> str:
    resolved, remaining, links = "/", list(PurePosixPath(path).parts), 0
    while remaining and links < _MOST_LINKS:
        step = posixpath.normpath(posixpath.join(resolved, remaining.pop(0)))
        if target := tree.get(step):
            remaining[:0] = PurePosixPath(target).parts
            links += 1
        else:
            resolved = step
    return resolved


def _read_records(layer: oci.Layer, cache: Cache) -> dict[str, str]:
    records = {}
    with tarfile.open(cache.path(layer.digest), "r:gz") as tar:
        for member in tar:
            path = posixpath.normpath(f"/{member.name.lstrip('/')}")
            wanted = member.isfile() and any(map(PurePosixPath(path).match, sbom.SOURCES))
            if wanted and (file := tar.extractfile(member)):
                records[path] = file.read().decode(errors="replace")
    return records

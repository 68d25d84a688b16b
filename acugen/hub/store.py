"""The hub's folder: its SQLite file, and the tokens, versions and runs that it keeps."""

import contextlib
import hashlib
import json
import os
import re
import secrets
import sqlite3
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from acugen.common.files import PARTIAL_FILES, replacing
from acugen.errors import Diagnostic
from acugen.hub.manifest import Manifest, refuse_breaks
from acugen.wire.errors import BadInput, NotFound
from acugen.wire.names import snake_case
from acugen.wire.nodes import Contract, Method

DATABASE_FILE = "hub.sqlite"
SESSION_SECONDS = 30 * 24 * 3600
_UNCLAIMED_SECONDS = 24 * 3600

# The schema's version is the number of steps taken. Add to the end, and never edit a step that was released.
MIGRATIONS = (
    """
    CREATE TABLE tokens (
        name TEXT PRIMARY KEY, hash BLOB NOT NULL UNIQUE, may_push INTEGER NOT NULL, created TEXT NOT NULL
    );
    CREATE TABLE sessions (
        hash BLOB PRIMARY KEY, token TEXT NOT NULL REFERENCES tokens ON DELETE CASCADE, created TEXT NOT NULL
    );
    CREATE TABLE versions (
        id TEXT PRIMARY KEY, name TEXT NOT NULL, number INTEGER NOT NULL, pushed TEXT NOT NULL,
        pushed_by TEXT NOT NULL, manifest TEXT NOT NULL, UNIQUE (name, number)
    );
    CREATE TABLE runs (
        id TEXT PRIMARY KEY, model_id TEXT NOT NULL REFERENCES versions, method TEXT NOT NULL,
        request_type TEXT NOT NULL, query TEXT NOT NULL, caller TEXT NOT NULL, state TEXT NOT NULL,
        attempts INTEGER NOT NULL DEFAULT 0, created TEXT NOT NULL, started TEXT, finished TEXT,
        compute_seconds REAL, result_type TEXT, result_size INTEGER, preview TEXT,
        error_status INTEGER, error TEXT, traceback TEXT
    );
    CREATE INDEX runs_by_model ON runs (model_id, created);
    CREATE INDEX runs_by_age ON runs (created);
    CREATE INDEX runs_by_end ON runs (finished)
    """,
)
_SELECT_RUNS = "SELECT runs.*, name || ':' || number AS model FROM runs JOIN versions ON versions.id = model_id"

Run = sqlite3.Row


class Database:
    """One connection, which threads take in turn. A change has reached the disk when its call returns."""

    def __init__(self, path: Path, migrations: Sequence[str] = MIGRATIONS) -> None:
        self._lock = threading.RLock()
        try:
            self._connection = sqlite3.connect(path, timeout=30, isolation_level=None, check_same_thread=False)
            self._connection.row_factory = sqlite3.Row
            for setting in ("journal_mode = WAL", "synchronous = FULL", "foreign_keys = ON"):
                self.execute(f"PRAGMA {setting}")
            self._migrate(path, migrations)
        except sqlite3.Error as error:
            remedy = "Check its permissions and the free space, or restore it from a backup."
            raise Diagnostic(f"the hub's database cannot be opened: {error}", remedy, str(path)) from None

    def execute(self, statement: str, *values: object) -> list[sqlite3.Row]:
        with self._lock:
            return self._connection.execute(statement, values).fetchall()

    @contextlib.contextmanager
    def transaction(self) -> Iterator[None]:
        with self._lock, self._connection:
            self.execute("BEGIN IMMEDIATE")
            yield

    def close(self) -> None:
        self._connection.close()

    def _migrate(self, path: Path, migrations: Sequence[str]) -> None:
        with self.transaction():
            (version,) = self.execute("PRAGMA user_version")[0]
            if version > len(migrations):
                problem = f"the store has schema {version}, and this acugen reads up to {len(migrations)}"
                raise Diagnostic(problem, "Upgrade acugen.", str(path))
            # One statement at a time, since `executescript` would commit first.
            for statement in ";".join(migrations[version:]).split(";"):
                self.execute(statement)
            self.execute(f"PRAGMA user_version = {len(migrations)}")


@dataclass(frozen=True)
class Token:
    name: str
    may_push: bool
    created: str


class Tokens:
    """The tokens and their sessions. Only the hashes of their secrets are kept."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, name: str, *, may_push: bool) -> str:
        """Returns the secret, which cannot be had again."""
        if not re.fullmatch(r"\w[\w.@-]{0,63}", name):
            raise Diagnostic(f"{name!r} cannot name a token", "Use up to 64 letters, digits and any of `._-@`.")
        secret = f"acugen_{secrets.token_hex(24)}"
        try:
            self._database.execute("INSERT INTO tokens VALUES (?, ?, ?, ?)", name, _hash(secret), may_push, timestamp())
        except sqlite3.IntegrityError:
            raise Diagnostic(f"there is a token named {name} already", "Revoke it, or choose another name.") from None
        return secret

    def revoke(self, name: str) -> None:
        """Its sessions end with it."""
        names = [token.name for token in self.all()]
        if name not in names:
            raise Diagnostic(f"there is no token named {name!r}", f"The tokens are: {', '.join(names) or 'none'}.")
        self._database.execute("DELETE FROM tokens WHERE name = ?", name)

    def all(self) -> list[Token]:
        return list(map(_token, self._database.execute("SELECT * FROM tokens ORDER BY name")))

    def find(self, secret: str) -> Token | None:
        return next(map(_token, self._database.execute("SELECT * FROM tokens WHERE hash = ?", _hash(secret))), None)

    def open_session(self, token: Token) -> str:
        secret = secrets.token_hex(24)
        self._database.execute("DELETE FROM sessions WHERE created < ?", timestamp(SESSION_SECONDS))
        self._database.execute("INSERT INTO sessions VALUES (?, ?, ?)", _hash(secret), token.name, timestamp())
        return secret

    def find_session(self, secret: str) -> Token | None:
        """A session never may push: no page does, and a browser sends its cookie to every port of the host."""
        query = "SELECT token AS name, 0 AS may_push, created FROM sessions WHERE hash = ? AND created >= ?"
        return next(map(_token, self._database.execute(query, _hash(secret), timestamp(SESSION_SECONDS))), None)

    def close_session(self, secret: str) -> None:
        self._database.execute("DELETE FROM sessions WHERE hash = ?", _hash(secret))


class Blobs:
    """The files of every version, each kept once, under its SHA-256."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        folder.mkdir(exist_ok=True)
        for leftover in folder.glob(PARTIAL_FILES):
            leftover.unlink()

    def path(self, digest: str) -> Path:
        return self.folder / digest

    def add(self, digest: str, chunks: Iterable[bytes]) -> None:
        found = hashlib.sha256()
        with replacing(self.path(digest), durable=True) as file:
            for chunk in chunks:
                found.update(chunk)
                file.write(chunk)
            if found.hexdigest() != digest:
                raise BadInput(f"the upload's SHA-256 is {found.hexdigest()}: it was cut off or changed; send it again")


@dataclass(frozen=True)
class Version:
    id: str
    name: str
    number: int
    pushed: str
    pushed_by: str
    manifest: Manifest

    def __str__(self) -> str:
        return f"{self.name}:{self.number}"

    @property
    def contract(self) -> Contract:
        return self.manifest.contract

    def method(self, name: str) -> Method:
        methods = {method.name: method for method in self.contract.methods}
        if name not in methods:
            raise NotFound(f"{self} has no method {name[:80]!r}; its methods are {', '.join(methods)}")
        return methods[name]


class Catalogue:
    """Every version of every model."""

    def __init__(self, database: Database, blobs: Blobs) -> None:
        self.blobs = blobs
        self._database = database
        self._parsed: dict[str, Version] = {}
        self._claiming = threading.Lock()

    def find(self, reference: str) -> Version:
        """By id, `name` (the newest) or `name:version`."""
        name, has_number, number = reference[:300].partition(":")
        versions = self._select("id = ?", reference[:300].encode(errors="replace").decode()) or self.versions(name)
        if not versions:
            raise NotFound(f"the hub has no model {name[:80]!r}; /api/models lists those that it has")
        for version in versions:
            if not has_number or str(version.number) == number:
                return version
        raise NotFound(f"there is no version {number[:80]!r}; the newest is {versions[0]}")

    def versions(self, name: str) -> list[Version]:
        """The newest first."""
        return self._select("name = ? ORDER BY number DESC", snake_case(name))

    def search(self, words: str) -> list[Version]:
        """The newest version of each model that has all the words in its name, methods or docstrings."""

        def matches(version: Version) -> bool:
            described: list[Contract | Method] = [version.contract, *version.contract.methods]
            text = " ".join([version.id, version.name, *(f"{each.name} {each.doc}" for each in described)]).casefold()
            return all(word in text for word in words.casefold().split())

        newest = "(name, number) IN (SELECT name, max(number) FROM versions GROUP BY name) ORDER BY name"
        return list(filter(matches, self._select(newest)))

    def file(self, version: Version, name: str) -> Path:
        return self.blobs.path(version.manifest.files[name].sha256)

    def add(self, manifest: Manifest, pushed_by: str, *, allow_breaking: bool) -> Version | list[str]:
        """The version, which is the newest one if nothing differs; or else the digests to upload first."""
        with self._claiming:
            newest = next(iter(self.versions(manifest.name)), None)
            if newest and not allow_breaking:
                refuse_breaks(newest.contract, manifest.contract, str(newest))
            if missing := self._claim(manifest):
                return missing
            if newest and newest.manifest == manifest:
                return newest
            identity = f"model-{secrets.token_hex(6)}", manifest.name, newest.number + 1 if newest else 1
            row = *identity, timestamp(), pushed_by, json.dumps(manifest.to_json())
            self._database.execute("INSERT INTO versions VALUES (?, ?, ?, ?, ?, ?)", *row)
        return self.find(identity[0])

    def forget_unclaimed(self) -> None:
        """Files of pushes that were never finished. They wait a day, for the next try to use."""
        with self._claiming:
            claimed = {file.sha256 for version in self._select("1") for file in version.manifest.files.values()}
            for path in self.blobs.folder.iterdir():
                with contextlib.suppress(FileNotFoundError):
                    if path.name not in claimed and time.time() - path.stat().st_mtime > _UNCLAIMED_SECONDS:
                        path.unlink()

    def _claim(self, manifest: Manifest) -> list[str]:
        missing = set()
        for name, file in manifest.files.items():
            path = self.blobs.path(file.sha256)
            if not path.exists():
                missing.add(file.sha256)
            elif path.stat().st_size != file.size:
                raise BadInput(f"{name!r} is said to have {file.size} bytes, and has {path.stat().st_size}")
            else:
                os.utime(path)
        return sorted(missing)

    def _select(self, condition: str, *values: object) -> list[Version]:
        ids = [row["id"] for row in self._database.execute(f"SELECT id FROM versions WHERE {condition}", *values)]
        for unseen in (each for each in ids if each not in self._parsed):
            (row,) = self._database.execute("SELECT * FROM versions WHERE id = ?", unseen)
            manifest = Manifest.from_json(json.loads(row["manifest"]))
            self._parsed[unseen] = Version(**{**row, "manifest": manifest})
        return [self._parsed[each] for each in ids]


class Records:
    """The runs and their files. A file is on the disk before the row that speaks of it, and goes after it."""

    def __init__(self, database: Database, folder: Path) -> None:
        self._database = database
        self._folder = folder
        folder.mkdir(exist_ok=True)
        wanted = {self.request_file(run["id"]) for run in self.unfinished()}
        wanted |= {
            self.result_file(row["id"]) for row in database.execute("SELECT id FROM runs WHERE result_type > ''")
        }
        for leftover in set(folder.iterdir()) - wanted:
            leftover.unlink()

    def request_file(self, run_id: str) -> Path:
        return self._folder / f"{run_id}.request"

    def result_file(self, run_id: str) -> Path:
        return self._folder / f"{run_id}.result"

    def add(self, version: Version, method: str, kind: str, query: str, body: Iterable[bytes], caller: str) -> Run:
        run_id = f"run-{secrets.token_hex(8)}"
        with replacing(self.request_file(run_id), durable=True) as file:
            file.writelines(body)
        columns = "id, model_id, method, request_type, query, caller, created, state"
        values = run_id, version.id, method, kind, query, caller, timestamp()
        self._database.execute(f"INSERT INTO runs ({columns}) VALUES (?, ?, ?, ?, ?, ?, ?, 'queued')", *values)
        return self.find(run_id)

    def update(self, run_id: str, **columns: object) -> None:
        assignments = ", ".join(f"{name} = ?" for name in columns)
        self._database.execute(f"UPDATE runs SET {assignments} WHERE id = ?", *columns.values(), run_id)

    def finish(self, run_id: str, **columns: object) -> None:
        self.update(run_id, state="failed" if "error" in columns else "succeeded", finished=timestamp(), **columns)
        self.request_file(run_id).unlink(missing_ok=True)

    def find(self, run_id: str) -> Run:
        if found := self._database.execute(f"{_SELECT_RUNS} WHERE runs.id = ?", run_id):
            return found[0]
        raise NotFound(f"there is no run {run_id[:80]!r}; it may be older than the hub's --keep-days")

    def recent(self, versions: list[Version] | None, limit: int) -> list[Run]:
        ids = [version.id for version in versions or ()]
        condition = "1" if versions is None else f"model_id IN ({', '.join('?' * len(ids))})"
        return self._database.execute(f"{_SELECT_RUNS} WHERE {condition} ORDER BY created DESC LIMIT ?", *ids, limit)

    def unfinished(self) -> list[Run]:
        return self._database.execute(f"{_SELECT_RUNS} WHERE finished IS NULL ORDER BY created")

    def forget_older(self, seconds: float) -> None:
        with self._database.transaction():
            limit = timestamp(seconds)
            expired = self._database.execute("SELECT id FROM runs WHERE finished < ?", limit)
            self._database.execute("DELETE FROM runs WHERE finished < ?", limit)
        for row in expired:
            self.result_file(row["id"]).unlink(missing_ok=True)


def timestamp(seconds_ago: float = 0) -> str:
    """In UTC, and of one length, so that text sorts as time does."""
    moment = datetime.now(UTC) - timedelta(seconds=seconds_ago)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _token(row: sqlite3.Row) -> Token:
    return Token(row["name"], bool(row["may_push"]), row["created"])


def _hash(secret: str) -> bytes:
    """Secrets are long and random, so a slow hash would add nothing."""
    return hashlib.sha256(secret.strip().encode(errors="replace")).digest()

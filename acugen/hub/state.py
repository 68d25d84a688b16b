"""Opens a hub's folder, and puts its parts together."""

import os
from pathlib import Path

from acugen.errors import Diagnostic
from acugen.hub.cache import VersionCache
from acugen.hub.fleet import Fleet
from acugen.hub.runs import RunQueue
from acugen.hub.settings import HubSettings
from acugen.hub.store import DATABASE_FILE, Blobs, Catalogue, Database, Records, Tokens


class HubState:
    def __init__(self, settings: HubSettings) -> None:
        self.settings, folder = settings, settings.folder
        try:
            _claim(folder)
            database = Database(folder / DATABASE_FILE)
            self.tokens = Tokens(database)
            self.catalogue = Catalogue(database, Blobs(folder / "files"))
            self.records = Records(database, folder / "runs")
            self.cache = VersionCache(folder / "cache", self.catalogue, settings.base)
        except OSError as error:
            remedy = "Give a folder that this user may write."
            raise Diagnostic(f"the hub cannot use this: {error.strerror}", remedy, str(error.filename)) from None
        self.fleet = Fleet(self.cache, settings)
        self.queue = RunQueue(self.records, self.catalogue, self.fleet, settings.max_upload)


def _claim(folder: Path) -> None:
    """The hub clears out what it does not know, so it must be alone in a folder of its own."""
    import fcntl

    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    others = [path for path in folder.iterdir() if path.name != "lost+found" and not path.name.startswith(".")]
    if others and not (folder / DATABASE_FILE).exists():
        raise Diagnostic("this folder holds other files, and no hub", "Give a new or empty folder.", str(folder))
    try:
        fcntl.flock(os.open(folder, os.O_RDONLY), fcntl.LOCK_EX | fcntl.LOCK_NB)  # held until the process ends
    except BlockingIOError:
        raise Diagnostic("another hub runs on this folder", "Stop it, or give another folder.", str(folder)) from None

"""What whoever runs a hub asks for on its machine: its settings, and changes to its tokens."""

import contextlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from acugen.errors import Diagnostic, UsageError
from acugen.hub.settings import HubSettings
from acugen.hub.store import DATABASE_FILE, Database, Token, Tokens
from acugen.image.names import base_for_lock
from acugen.serve import parsers
from acugen.serve.settings import BadSetting, Settings, option_name, parse_setting

_MOST_DAYS = 36500
_PARSERS: dict[str, Callable[[str], Any]] = {
    "idle": parsers.positive,
    "max_running": parsers.whole(1, 1024),
    "max_memory": parsers.size,
    "max_upload": parsers.size,
    "keep_days": lambda text: min(parsers.positive(text), _MOST_DAYS),
}


def read_settings(
    folder: Path, serving: Mapping[str, str | None], limits: Mapping[str, str], base: str | None
) -> HubSettings:
    """From the options' text, by name: `serving` has those of any server, and `limits` the hub's own."""
    try:
        settings = Settings.read(**serving)
        own = {name: parse_setting(option_name(name), limits[name], parse) for name, parse in _PARSERS.items()}
    except BadSetting as error:
        raise UsageError(error.problem, error.remedy) from None
    return HubSettings(folder.expanduser().absolute(), settings, base=base and base_for_lock(base, Path.cwd()), **own)


def change_tokens(
    folder: Path, *, add: str | None, may_push: bool, revoke: str | None
) -> tuple[str | None, list[Token]]:
    """Returns the secret of the token that was added, if any, and all the tokens that there now are."""
    if not (path := folder.expanduser() / DATABASE_FILE).is_file():
        raise Diagnostic("there is no hub here", "Give the folder that `acugen hub` was started on.", str(folder))
    with contextlib.closing(Database(path)) as database:
        tokens = Tokens(database)
        with database.transaction():  # so that a token can be replaced in one step
            if revoke is not None:
                tokens.revoke(revoke)
            secret = None if add is None else tokens.add(add, may_push=may_push)
        return secret, tokens.all()

"""`acugen hub`."""

import contextlib
import dataclasses
import json
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, TypeVar

import typer

from acugen.cli.common import say
from acugen.errors import Diagnostic
from acugen.serve import parsers

_Value = TypeVar("_Value")


def _option(metavar: str, purpose: str) -> Any:
    return typer.Option(metavar=metavar, help=purpose)


def hub(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where it keeps everything; made if need be.")],
    host: Annotated[str, _option("ADDRESS", "The address to listen on.")] = "127.0.0.1",
    port: Annotated[str, _option("NUMBER", "0 takes a free one.")] = "8330",
    tls_cert: Annotated[str | None, _option("FILE", "A PEM certificate chain, which turns on TLS.")] = None,
    tls_key: Annotated[str | None, _option("FILE", "Its PEM private key.")] = None,
    idle: Annotated[str, _option("SECONDS", "Stop a model after this long without a call.")] = "300",
    max_running: Annotated[str, _option("COUNT", "Models that may run at once.")] = "4",
    max_memory: Annotated[str, _option("SIZE", "Memory that they may take together; 0 for no limit.")] = "0",
    max_upload: Annotated[str, _option("SIZE", "The largest model, and the largest result.")] = "20GiB",
    max_body: Annotated[str | None, _option("SIZE", "The largest call, as for `acugen serve`.")] = None,
    timeout: Annotated[str | None, _option("SECONDS", "How long a call may run, as for `acugen serve`.")] = None,
    keep_days: Annotated[str, _option("DAYS", "How long a run's record and result are kept.")] = "30",
    base: Annotated[str | None, _option("REF", "The base of the images, as for `acugen push`.")] = None,
    add_token: Annotated[str | None, _option("NAME", "Print a new token, and exit.")] = None,
    run_only: Annotated[bool, typer.Option("--run-only", help="The new token may not push.")] = False,
    revoke_token: Annotated[str | None, _option("NAME", "Revoke a token at once, and exit.")] = None,
    list_tokens: Annotated[bool, typer.Option("--list-tokens", help="List the tokens' names, and exit.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="List them as JSON.")] = False,
) -> None:
    """Keep a team's models in a catalogue, and run them on demand."""
    if (run_only and add_token is None) or (as_json and not list_tokens):
        raise typer.BadParameter("--run-only goes with --add-token, and --json with --list-tokens.")
    if add_token is not None or revoke_token is not None or list_tokens:
        _manage_tokens(folder, add_token, run_only, revoke_token, list_tokens, as_json)
        return

    from acugen.hub.launch import serve
    from acugen.hub.settings import HubSettings
    from acugen.image.names import base_for_lock
    from acugen.serve.settings import BadSetting, Settings

    try:
        serving = Settings.read(
            host=host, port=port, tls_cert=tls_cert, tls_key=tls_key, max_body=max_body, timeout=timeout
        )
    except BadSetting as error:
        raise typer.BadParameter(f"{error.problem}. {error.remedy}") from None
    settings = HubSettings(
        folder.expanduser().absolute(),
        serving,
        idle=_read("--idle", idle, parsers.positive),
        max_running=_read("--max-running", max_running, parsers.whole(1, 1024)),
        max_memory=_read("--max-memory", max_memory, parsers.size),
        max_upload=_read("--max-upload", max_upload, parsers.size),
        keep_days=min(_read("--keep-days", keep_days, parsers.positive), 36500),
        base=base and base_for_lock(base, Path.cwd()),
    )
    serve(settings)


def _read(option: str, text: str, parse: Callable[[str], _Value]) -> _Value:
    try:
        return parse(text.strip())
    except ValueError as wanted:
        raise typer.BadParameter(f"{option} cannot be {text!r}. Give {wanted}.") from None


def _manage_tokens(
    folder: Path, new: str | None, run_only: bool, revoked: str | None, should_list: bool, as_json: bool
) -> None:
    from acugen.hub.store import DATABASE_FILE, Database, Tokens

    if not (path := folder.expanduser() / DATABASE_FILE).is_file():
        raise Diagnostic("there is no hub here", "Give the folder that `acugen hub` was started on.", str(folder))
    with contextlib.closing(Database(path)) as database:
        tokens = Tokens(database)
        with database.transaction():  # so that a token can be replaced in one step
            if revoked is not None:
                tokens.revoke(revoked)
            secret = None if new is None else tokens.add(new, may_push=not run_only)
        if revoked is not None:
            typer.echo(f"Revoked {revoked}.", err=True)
        if secret:
            typer.echo(secret)
        if as_json:
            typer.echo(json.dumps(list(map(dataclasses.asdict, tokens.all())), indent=2))
        elif should_list:
            for token in tokens.all():
                say(f"{token.name:20} {'push and run' if token.may_push else 'run only':13} {token.created[:10]}")

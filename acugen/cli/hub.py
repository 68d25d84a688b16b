"""`acugen hub`."""

import dataclasses
import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from acugen.cli.common import say
from acugen.cli.declare import Section, argument
from acugen.errors import UsageError

if TYPE_CHECKING:
    from acugen.hub.store import Token

_SERVING, _MODELS, _STORAGE = Section("Serving"), Section("Running models"), Section("Storage")
_TOKENS = Section("Managing tokens, instead of starting the hub")


def hub(
    folder: Annotated[
        Path, argument("DIR", "The folder in which the hub keeps everything. It is made if it is missing.")
    ],
    host: Annotated[
        str, _SERVING.option("--host", "ADDRESS", "Listen on this address; 0.0.0.0 lets other machines call.")
    ] = "127.0.0.1",
    port: Annotated[
        str, _SERVING.option("--port", "PORT", "Listen on this port. With 0, any free port is chosen.")
    ] = "8330",
    tls_cert: Annotated[
        str | None, _SERVING.option("--tls-cert", "FILE", "Serve over TLS, with this PEM certificate chain.")
    ] = None,
    tls_key: Annotated[
        str | None, _SERVING.option("--tls-key", "FILE", "Read the private key of --tls-cert from this PEM file.")
    ] = None,
    idle: Annotated[str, _MODELS.option("--idle", "SECONDS", "Stop a model after this long without a call.")] = "300",
    max_running: Annotated[
        str, _MODELS.option("--max-running", "COUNT", "Run at most this many models at once.")
    ] = "4",
    max_memory: Annotated[
        str,
        _MODELS.option(
            "--max-memory",
            "SIZE",
            "Stop idle models when all together use more memory than this, such as 12GiB.",
            default="no limit",
        ),
    ] = "0",
    max_body: Annotated[
        str | None, _MODELS.option("--max-body", "SIZE", "Refuse calls larger than this.", default="64MiB")
    ] = None,
    timeout: Annotated[
        str | None, _MODELS.option("--timeout", "SECONDS", "Fail a call that runs for longer than this.", default="300")
    ] = None,
    max_upload: Annotated[
        str, _STORAGE.option("--max-upload", "SIZE", "Refuse a model, or a run's result, larger than this.")
    ] = "20GiB",
    keep_days: Annotated[
        str, _STORAGE.option("--keep-days", "DAYS", "Keep the record and result of a run for this long.")
    ] = "30",
    base: Annotated[
        str | None,
        _STORAGE.option("--base", "IMAGE", "Build the images that users download on this base, as `acugen push` does."),
    ] = None,
    add_token: Annotated[
        str | None, _TOKENS.option("--add-token", "NAME", "Make a token of this name, and print it.")
    ] = None,
    run_only: Annotated[bool, _TOKENS.switch("--run-only", "Let the new token run models, but not push them.")] = False,
    revoke_token: Annotated[
        str | None, _TOKENS.option("--revoke-token", "NAME", "Revoke this token at once, even while the hub runs.")
    ] = None,
    list_tokens: Annotated[
        bool, _TOKENS.switch("--list-tokens", "List the tokens' names, and what each may do.")
    ] = False,
    as_json: Annotated[bool, _TOKENS.switch("--json", "Print the list of tokens as JSON.")] = False,
) -> None:
    """Run a hub, which keeps a team's models and runs them on demand.

    Send it a model with `acugen push MODEL --to URL`.
    """
    if (run_only and add_token is None) or (as_json and not list_tokens):
        raise UsageError("--run-only goes with --add-token, and --json with --list-tokens")
    if add_token is not None or revoke_token is not None or list_tokens:
        from acugen.hub.admin import change_tokens

        secret, tokens = change_tokens(folder, add=add_token, may_push=not run_only, revoke=revoke_token)
        if revoke_token is not None:
            typer.echo(f"Revoked {revoke_token}.", err=True)
        if secret:
            typer.echo(secret)
        if list_tokens:
            _list(tokens, as_json)
        return

    from acugen.hub.admin import read_settings
    from acugen.hub.launch import serve

    serving = {
        "host": host,
        "port": port,
        "tls_cert": tls_cert,
        "tls_key": tls_key,
        "max_body": max_body,
        "timeout": timeout,
    }
    limits = {
        "idle": idle,
        "max_running": max_running,
        "max_memory": max_memory,
        "max_upload": max_upload,
        "keep_days": keep_days,
    }
    serve(read_settings(folder, serving, limits, base))


def _list(tokens: list["Token"], as_json: bool) -> None:
    if as_json:
        typer.echo(json.dumps(list(map(dataclasses.asdict, tokens)), indent=2))
        return
    for token in tokens:
        say(f"{token.name:20} {'push and run' if token.may_push else 'run only':13} {token.created[:10]}")

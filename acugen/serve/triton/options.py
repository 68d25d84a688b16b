"""Triton's command line, as our own options."""

import re
from collections.abc import Sequence
from pathlib import Path

from acugen.serve.logs import log
from acugen.serve.options import SettingsParser
from acugen.serve.settings import BadSetting, option_name

# Where neither a flag nor the environment says.
DEFAULTS = {"port": "8000", "grpc_port": "8001", "metrics_port": "8002"}
_SUMMARY = "Serve a Triton model repository over HTTP and gRPC. Both Triton's options and acugen's are accepted."
_SECTION = "Triton's options"
_RENAMED = {"http_port": "port", "exit_timeout_secs": "drain_timeout", "http_max_input_size": "max_body"}
_ADDRESSES = ("http_address", "grpc_address", "metrics_address")
_METAVARS = {"host": "ADDRESS", "port": "PORT", "drain_timeout": "SECONDS", "max_body": "SIZE"}
_OFF = ("false", "0", "off")
# To ignore one of these would leave open what its user meant to close.
_GUARDS = re.compile(r"--(grpc-(use-ssl.*|server-(cert|key)|root-cert|restricted-protocol)|http-restricted-api)")
# Triton's flags, by how their names begin. Any other is a mistake.
_TRITONS = re.compile(
    r"--(allow|backend|buffer|cache|cuda|disable|enable|grpc|host-policy|http|id$|log|metrics|min-supported|model"
    r"|pinned|rate-limit-resource|repoagent|response|reuse|sagemaker|strict|tf|trace|vertex).*"
)


def read_command_line(arguments: Sequence[str]) -> tuple[list[Path], dict[str, str | None]]:
    """Returns the repositories named, and our options."""
    found, rest = _parser().parse_known_args(arguments[arguments[:1] == ["tritonserver"] :])
    given = vars(found)
    _pass_over(rest)
    for theirs, ours in _RENAMED.items():
        given[ours] = given.pop(theirs) or given[ours]
    if len(addresses := {given.pop(name) for name in (*_ADDRESSES, "host")} - {None}) > 1:
        raise BadSetting("every port is on the same address", "Give one address, as --host.")
    given["host"] = next(iter(addresses), None)
    if (given.pop("allow_metrics") or "").lower() in _OFF:
        given["metrics_port"] = "off"
    for name in ("allow_http", "allow_grpc"):
        if (given.pop(name) or "").lower() in _OFF:
            log.warning("acugen always serves both HTTP and gRPC, so it ignores %s", option_name(name))
    for name, theirs_only in (("log_format", ("default", "iso8601")), ("rate_limit", ("off", "execution_count"))):
        if (given[name] or "").lower() in theirs_only:  # the name is the same, but not the meaning
            log.warning("acugen ignores %s=%s", option_name(name), given.pop(name))
    repositories = given.pop("model_repository") or []
    if remote := next((each for each in repositories if "://" in each), None):
        raise BadSetting("a repository must be a local folder", "Copy or mount it, and give that path.", remote)
    return list(map(Path, repositories)), given


def _parser() -> SettingsParser:
    parser = SettingsParser("tritonserver", _SUMMARY, defaults=DEFAULTS, switches_take_values=True)
    parser.add_argument("--model-repository", "--model-store", action="append")
    purpose = "Serve the models in this folder. Repeat it for several folders."
    parser.listed.append((_SECTION, "--model-repository, --model-store DIR", purpose))
    for theirs, ours in (_RENAMED | dict.fromkeys(_ADDRESSES, "host")).items():
        parser.add_argument(flag := option_name(theirs))
        parser.listed.append((_SECTION, f"{flag} {_METAVARS[ours]}", f"This is Triton's name for {option_name(ours)}."))
    for name in ("metrics", "http", "grpc"):
        parser.add_argument(f"--allow-{name}", nargs="?")  # accepted, and left out of the help
    return parser


def _pass_over(words: Sequence[str]) -> None:
    ignored = []
    for before, word in zip(["", *words], words, strict=False):
        name, _, value = word.partition("=")
        if not word.startswith("--") and before.startswith("--") and "=" not in before:
            continue  # it is that flag's value
        if _GUARDS.fullmatch(name) and value.lower() not in _OFF:
            raise BadSetting(f"acugen does not implement {name}", "Use --tls-cert and --tls-key, or --api-keys-file.")
        if not _TRITONS.fullmatch(name):
            raise BadSetting(f"there is no option {name}", "Run with --help to list them.")
        ignored.append(name)
    if ignored:
        log.warning("acugen does not implement these options, and ignores them: %s", ", ".join(dict.fromkeys(ignored)))

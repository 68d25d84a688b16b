"""Prints a line for each fact about the Python names and command lines of whichever acugen is on the path.

    python introspect.py SERVICE REPOSITORY_SERVICE

The arguments are folders that the same acugen generated. It needs a process of its own, since it patches the parsers.
"""

import argparse
import contextlib
import dataclasses
import importlib
import inspect
import io
import os
import pkgutil
import runpy
import sys
import typing
from pathlib import Path
from unittest import mock

import typer

import acugen
from acugen.serve.settings import Settings  # private, but nothing public tells a setting's default

ACUMOS = [f"acugen.acumos.{name}" for name in ("modeling", "session", "wrapped")]
NOT_IN_ALL = [f"acugen.acumos.{name}" for name in ("exc.AcumosError", "metadata.Options", "metadata.Requirements")]
PROTOCOLS = ("__call__", "__enter__", "__exit__", "__aenter__", "__aexit__")

# Each setting's default and its other spellings. A switch needs no row.
VALUES = {
    "host": "127.0.0.1 0.0.0.0",
    "port": "3330 0",
    "grpc-port": "8061 0",
    "metrics-port": "off 0 9000",
    "workers": "auto 2",
    "model-control-mode": "none explicit poll",
    "load-model": "* a,b",
    "repository-poll-secs": "15 0.5",
    "device": "auto cpu cuda cuda:1 tensorrt",
    "threads": "auto 2",
    "min-gpu-memory": "0 8GiB",
    "shapes": "pixels:1x3x224x224,ids:1-32x8-512",
    "engine-cache": "engines",
    "batch": "auto off 32",
    "batch-wait": "auto 0 0.002",
    "precision": "auto fp32 fp16",
    "gpu-instances": "3 1",
    "max-body": "64MiB 1000000 500kB 8MB 1GB 16KiB 1GiB",
    "max-depth": "64 100",
    "max-pixels": "256000000 1",
    "max-queue": "256 0",
    "max-connections": "512 1",
    "max-connection-age": "0 60",
    "timeout": "300 0.5",
    "drain-delay": "0 0.5",
    "drain-timeout": "25 0",
    "api-keys-file": "server.py",
    "rate-limit": "0 0.5",
    "rate-burst": "auto 2",
    "tls-cert": "server.py",
    "tls-key": "server.py",
    "cors": "* https://a.example.org,https://b.example.org",
    "log-format": "text json",
}
SWITCH = "false 0 no off true 1 yes on"

# The commands check these themselves. With no model, a good choice exits with 1, and a bad one with 2.
VARIANTS, PLATFORMS = "cpu cuda12 cuda13 tensorrt", "linux/amd64 linux/arm64"
CHOICES = {
    "generate absent.py --variant": VARIANTS,
    "push absent.py --variant": VARIANTS,
    "push absent.py --platform": PLATFORMS,
    "deploy kubernetes absent.py --variant": VARIANTS,
    "deploy lambda absent.py --platform": PLATFORMS,
    "deploy lambda absent.py --quota": "5 5/day 5/week 5/month",
}


def python_names(client):
    exported = [f"{home}.{name}" for home in ("acugen", "acugen.acumos", *ACUMOS, client) for name in all_of(home)]
    for path in (*exported, *NOT_IN_ALL):
        yield from of_value(path, pkgutil.resolve_name(path))
    # Users are handed these, and never make one.
    handed_out = {
        "acugen.session()": typing.get_type_hints(acugen.session)["return"],
        "acugen.Hub.run()": typing.get_type_hints(acugen.Hub.run)["return"],
    }
    for name in ("WrappedFunction", "WrappedResponse"):
        handed_out[f"acugen.acumos.wrapped.{name}"] = pkgutil.resolve_name(f"acugen.acumos.wrapped.{name}")
    for path, kind in handed_out.items():
        yield from of_members(path, kind)


def all_of(module):
    return importlib.import_module(module).__all__


def is_ours(value):
    return getattr(value, "__module__", "").partition(".")[0] not in ("", *sys.stdlib_module_names)


def of_value(path, value):
    yield f"{path} exists"
    if not (callable(value) and is_ours(value)):
        return
    if inspect.isclass(value):
        yield from of_members(path, value)
    if inspect.isclass(value) and issubclass(value, Exception):
        yield from (f"{path} is an Error" for base in value.__mro__ if base.__name__ == "Error")
    elif not hasattr(value, "__members__"):  # an enum's signature is Python's
        yield from of_signature(path, inspect.signature(value).parameters.values())


def of_members(path, kind):
    fields = [field.name for field in dataclasses.fields(kind)] if dataclasses.is_dataclass(kind) else []
    for name in (*fields, *getattr(kind, "_fields", ()), *getattr(kind, "__members__", ())):
        if not name.startswith("_"):
            yield f"{path}.{name} exists"
    for name, member in inspect.getmembers(kind):
        if name.startswith("_") and name not in PROTOCOLS:
            continue
        if isinstance(member, property):
            yield f"{path}.{name} exists"
        elif inspect.isfunction(member) and is_ours(member):
            yield f"{path}.{name} exists"
            yield f"{path}.{name} is {'asynchronous' if inspect.iscoroutinefunction(member) else 'synchronous'}"
            if name not in PROTOCOLS:
                yield from of_signature(f"{path}.{name}", list(inspect.signature(member).parameters.values())[1:])


def of_signature(path, parameters):
    for position, each in enumerate(parameters):
        if each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
            yield f"{path} takes any {'positions' if each.kind is each.VAR_POSITIONAL else 'keywords'}"
            continue
        if each.kind is not each.KEYWORD_ONLY:
            yield f"{path} takes {each.name} at position {position}"
        if each.kind is not each.POSITIONAL_ONLY:
            yield f"{path} takes {each.name} by keyword"
        if each.default is each.empty:
            yield f"{path} requires {each.name}"
        else:
            yield f"{path} has the default {each.name}={each.default!r}"


class Caught(BaseException):
    """Carries a parser out of the program that was about to use it."""


def start(program, *arguments):
    """Runs `acugen`, or a script."""
    with mock.patch.object(sys, "argv", [str(program), *arguments]):
        if program == "acugen":
            runpy.run_module("acugen", run_name="__main__")
        else:
            runpy.run_path(str(program), run_name="__main__")


def parser_of(*command):
    def catch(parser, *_, **__):
        raise Caught(parser)

    with (
        mock.patch.object(typer.Typer, "__call__", catch),
        mock.patch.object(argparse.ArgumentParser, "parse_known_args", catch),
    ):
        try:
            start(*command)
        except Caught as caught:
            return caught.args[0]
    raise AssertionError(f"{command} uses neither typer nor argparse")


def status_of(arguments):
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        try:
            start("acugen", *arguments)
        except SystemExit as stop:
            return stop.code
    return 0


def of_typer(path, command):
    yield f"{path} exists"
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    for each in command.params:
        is_argument = each in arguments
        for name in [f"argument {arguments.index(each)}"] if is_argument else (*each.opts, *each.secondary_opts):
            yield f"{path} {name} {'is a switch' if getattr(each, 'is_flag', False) else 'takes a value'}"
            if each.multiple or each.nargs == -1:
                yield f"{path} {name} may be repeated"
            if each.required:
                yield f"{path} requires {name}"
            elif each.default:  # as it would be typed, so that 10, 10.0 and "10" are the same
                yield f"{path} {name} has the default {str(each.default).removesuffix('.0')}"
    for name, inner in getattr(command, "commands", {}).items():
        yield from of_typer(f"{path} {name}", inner)


def of_argparse(path, parser):
    yield f"{path} exists"
    arguments = [each for each in parser._actions if not each.option_strings]
    for each in parser._actions:
        for name in each.option_strings or [f"argument {arguments.index(each)}"]:
            if each.nargs in (0, "?"):
                yield f"{path} {name} is a switch"
            if each.nargs != 0:
                yield f"{path} {name} takes a value"
            if each.required:
                yield f"{path} requires {name}"


def of_variables(parser):
    defaults = Settings.read()
    for action in parser._actions:
        if action.option_strings and action.dest != "help":
            name = max(action.option_strings, key=len).removeprefix("--")
            variable = f"ACUGEN_{name.upper().replace('-', '_')}"
            for value in (SWITCH if action.nargs == 0 else VALUES.get(name, "")).split():
                with mock.patch.dict(os.environ, {variable: value}), contextlib.suppress(acugen.Error):
                    yield f"{variable}={value} is {'the default' if Settings.read() == defaults else 'a change'}"


def command_lines(service, repository_service):
    serve = parser_of("acugen", "serve")
    yield from of_typer("acugen", typer.main.get_command(parser_of("acugen")))
    yield from of_argparse("acugen serve", serve)
    yield from of_argparse("server.py", parser_of(service / "server.py"))
    yield from of_argparse("tritonserver", parser_of(repository_service / "server.py"))
    yield from of_variables(serve)
    for line, choices in CHOICES.items():
        for choice in (*choices.split(), "nonsense"):
            yield f"acugen {line} {choice} exits with {status_of([*line.split(), choice])}"


def main(service, repository_service):
    (client,) = (service / "client").glob("*_client")
    sys.path.append(str(client.parent))
    os.chdir(service)
    for name in [name for name in os.environ if name.startswith("ACUGEN_") and name != "ACUGEN_CACHE"]:
        del os.environ[name]
    print("\n".join([*python_names(client.name), *command_lines(service, repository_service)]))


if __name__ == "__main__":
    main(*(Path(each).resolve() for each in sys.argv[1:]))

"""The settings as a command line. By argparse, since a supervisor keeps what it imports for as long as it runs."""

import argparse
import dataclasses
from collections.abc import Mapping
from typing import NoReturn

from acugen.serve.settings import Settings, option_name


class SettingsParser(argparse.ArgumentParser):
    """Leaves each value as text, or None, so that Settings reads flags and the environment in one way."""

    def __init__(
        self,
        program: str,
        summary: str = "Serve the model over HTTP and gRPC.",
        *,
        argument: str = "",
        defaults: Mapping[str, str] = {},
        switches_take_values: bool = False,
    ) -> None:
        super().__init__(program, allow_abbrev=False)
        self.listed: list[tuple[str, str, str]] = []  # the help's section, term and text for what a caller adds
        self._synopsis = f"Usage: {program} {argument}".rstrip() + " [OPTIONS]"
        self._summary, self._shown_defaults = summary, defaults
        self._switch_value = "[true|false]" if switches_take_values else ""
        for setting in dataclasses.fields(Settings):
            flag = option_name(setting.name)
            if not isinstance(setting.default, bool):
                self.add_argument(flag, action=_Joined if isinstance(setting.default, tuple) else "store")
            elif switches_take_values:
                self.add_argument(flag, nargs="?", const="true")
            else:
                self.add_argument(flag, action="store_const", const="true")

    def format_help(self) -> str:
        from acugen.serve.help import settings_page

        return settings_page(self._synopsis, self._summary, self.listed, self._shown_defaults, self._switch_value)

    def error(self, message: str) -> NoReturn:
        """As typer shows it for the other commands."""
        self.exit(2, f"{self._synopsis}\nTry '{self.prog} --help' for help.\n\nError: {message}\n")


class _Joined(argparse.Action):
    """An option that may be given again, to add to its list."""

    def __call__(self, parser: object, namespace: argparse.Namespace, value: object, option: str | None = None) -> None:
        setattr(namespace, self.dest, ",".join(filter(None, (getattr(namespace, self.dest), str(value)))))

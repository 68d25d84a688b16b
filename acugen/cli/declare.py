"""How a command declares its options, and how typer shows them and their misuse."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import typer
from typer.core import TyperCommand, TyperGroup

from acugen.common.help import OTHER_OPTIONS, HelpEntry, help_option, help_page
from acugen.errors import UsageError


def argument(metavar: str, purpose: str) -> Any:
    return typer.Argument(metavar=metavar, help=purpose)


@dataclass(frozen=True)
class Section:
    """Declares the options that `--help` lists under one title."""

    title: str

    def option(self, flags: str, metavar: str, purpose: str, *, default: str = "", **limits: Any) -> Any:
        """`flags` are its spellings, such as "--out -o". `default` puts the parameter's own default in words."""
        return typer.Option(
            *flags.split(),
            metavar=metavar,
            help=purpose,
            show_default=default or True,
            rich_help_panel=self.title,
            **limits,
        )

    def switch(self, flag: str, purpose: str) -> Any:
        return typer.Option(flag, help=purpose, rich_help_panel=self.title)


class Command(TyperCommand):
    def get_usage(self, ctx: Any) -> str:
        arguments = [_usage_of(each) for each in self.params if each.param_type_name == "argument"]
        return " ".join(["Usage:", ctx.command_path, *arguments, "[OPTIONS]"])

    def get_help(self, ctx: Any) -> str:
        return help_page(self.get_usage(ctx), self.help or "", _entries(self.params))

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except UsageError as error:
            ctx.fail(str(error))  # as typer's own refusals: the usage, the message, and exit status 2


class Group(TyperGroup):
    def get_usage(self, ctx: Any) -> str:
        return f"Usage: {ctx.command_path} COMMAND [ARGUMENTS] [OPTIONS]"

    def get_help(self, ctx: Any) -> str:
        commands = [_summary_of(name, command) for name, command in self.commands.items()]
        description = f"{self.help}\n\n`{ctx.command_path} COMMAND --help` explains a command and its options."
        return help_page(self.get_usage(ctx), description, [*commands, *_entries(self.params)])


def command_group(description: str) -> typer.Typer:
    return typer.Typer(
        cls=Group,
        help=description,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )


def _usage_of(argument: Any) -> str:
    once = argument.metavar if argument.required else f"[{argument.metavar}]"
    return f"{once}..." if argument.nargs == -1 else once


def _summary_of(name: str, command: Any) -> HelpEntry:
    first_paragraph = command.help.partition("\n\n")[0]
    return HelpEntry(command.rich_help_panel or "Commands", name, " ".join(first_paragraph.split()))


def _entries(parameters: list[Any]) -> Iterator[HelpEntry]:
    for each in parameters:
        if each.param_type_name == "argument":
            # Beside click 8.5, an older typer loses an argument's help.
            yield HelpEntry("Arguments", each.metavar, each.help or "")
            continue
        flags = ", ".join(sorted(each.opts, key=len))
        term = flags if each.is_flag else f"{flags} {each.metavar}"
        default = each.show_default if isinstance(each.show_default, str) else str(each.default or "")
        yield HelpEntry(each.rich_help_panel or OTHER_OPTIONS, term, each.help, default)
    yield help_option("--help")

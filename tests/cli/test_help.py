"""What must hold for every page of `--help`, as a user sees it on a terminal of 80 columns."""

import dataclasses
import os
import re
import subprocess
import sys

import pytest
import typer

from acugen.cli.app import make_app
from acugen.common.help import HelpEntry, help_page
from acugen.image.plan import PLATFORMS
from acugen.image.variants import VARIANTS
from acugen.serve.settings import Settings, option_name
from tests.support import acugen, generate, write_model

TRITONSERVER = "import sys; from acugen.serve.launch import serve_repository; serve_repository(sys.argv[1:])"
SERVERS = ("acugen serve", "server.py", "tritonserver")
HEAVY = {"flask", "google", "grpc", "httpx", "jinja2", "numpy", "onnx", "onnxruntime", "requests", "rich", "torch"}
VAGUE = {"TEXT", "VALUE", "INTEGER", "FLOAT", "PATH", "BOOL", "N", "X"}


def walk(name, command):
    yield name, command
    for inner_name, inner in getattr(command, "commands", {}).items():
        yield from walk(f"{name} {inner_name}", inner)


COMMANDS = dict(walk("acugen", typer.main.get_command(make_app())))
GROUPS = [name for name, command in COMMANDS.items() if hasattr(command, "commands")]
PAGES = list(dict.fromkeys([*COMMANDS, *SERVERS]))


@dataclasses.dataclass
class Page:
    text: str
    packages: set[str]  # those imported to draw it

    @property
    def entries(self):
        found = []
        for section in self.text.split("\n\n"):
            title, _, body = section.partition(":\n")
            for entry in re.findall(r"^  \S.*(?:\n   .*)*", body, re.MULTILINE):
                term, text = re.split(r"\s{2,}", entry.strip(), maxsplit=1)
                found.append(HelpEntry(title, term, " ".join(text.split())))
        return found

    @property
    def options(self):
        return {flag: entry for entry in self.entries for flag in re.findall(r"(?:^|, )(-[\w-]+)", entry.term)}


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("help")
    service = generate(write_model(folder, "def echo(x: int) -> int: ..."), folder / "service")
    programs = {name: ["-m", *name.split()] for name in COMMANDS}
    programs |= {"server.py": [service / "server.py"], "tritonserver": ["-c", TRITONSERVER]}
    drawn = {}
    for name, program in programs.items():
        command = [sys.executable, "-X", "importtime", *program, "--help"]
        done = subprocess.run(command, env=os.environ | {"COLUMNS": "80"}, capture_output=True, encoding="utf-8")
        assert done.returncode == 0, done.stderr
        drawn[name] = Page(done.stdout, set(re.findall(r"\d \| +([a-zA-Z_]\w*)", done.stderr)))
    return drawn


@pytest.fixture(params=PAGES)
def name(request):
    return request.param


@pytest.fixture
def page(pages, name):
    return pages[name]


def test_every_page_has_the_same_frame(page, name):
    assert page.text.startswith(f"Usage: {name} ")
    assert page.entries[-1].section == "Other options"
    assert page.options["--help"].text == "Show this help, and exit."


def test_it_fits_80_columns(page):
    assert [line for line in page.text.splitlines() if len(line) >= 80] == []


def test_each_entry_is_explained_in_whole_sentences(page):
    for entry in page.entries:
        explanation = entry.text.partition(" Default: ")[0]
        assert re.fullmatch(r"[A-Z]\S*( \S+){3,}\.", explanation), entry
        assert not explanation.endswith("..."), entry


def test_options_are_in_named_groups(page):
    assert {flag for flag, entry in page.options.items() if entry.section == "Other options"} <= {
        "-h",
        "--help",
        "--version",
    }


def test_metavariables_say_what_to_give(page):
    for entry in page.options.values():
        assert re.fullmatch(r"-[\w-]+(, -[\w-]+)*( [^\s<>]+)?", entry.term), entry
        assert entry.term.split()[-1] not in VAGUE, entry


def test_it_imports_nothing_heavy(page):
    assert "acugen" in page.packages
    assert page.packages & HEAVY == set()


@pytest.mark.parametrize("name", SERVERS)
def test_a_server_lists_every_setting_without_typer(page):
    assert "typer" not in page.packages
    for setting in dataclasses.fields(Settings):
        term = page.options[option_name(setting.name)].term
        is_shown_as_switch = term.endswith((option_name(setting.name), "[true|false]"))
        assert is_shown_as_switch == isinstance(setting.default, bool), term


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_lists_every_option(page, name):
    for option in COMMANDS[name].params:
        if option.param_type_name == "option":
            assert set(option.opts) <= page.options.keys()
            assert option.is_flag or option.metavar, option.name


@pytest.mark.parametrize("name", GROUPS)
def test_a_group_gives_each_commands_whole_summary(pages, page, name):
    summaries = {entry.term: entry.text for entry in page.entries}
    for command in COMMANDS[name].commands:
        own = pages[f"{name} {command}"].text.split("\n\n")[1]
        assert summaries[command] == " ".join(own.split())


@pytest.mark.parametrize(("name", "port"), [("acugen serve", 3330), ("server.py", 3330), ("tritonserver", 8000)])
def test_a_server_shows_its_own_default(page, port):
    assert page.options["--port"].text.endswith(f"Default: {port}.")


@pytest.mark.parametrize(("flag", "choices"), [("--variant", VARIANTS), ("--platform", PLATFORMS)])
def test_the_choices_shown_are_those_accepted(pages, flag, choices):
    assert pages["acugen push"].options[flag].term == f"{flag} {'|'.join(choices)}"


@pytest.mark.parametrize("flag", ["--max-body", "--timeout"])
def test_the_hub_shows_the_defaults_that_it_takes_from_serve(pages, flag):
    hub, serve = (pages[name].options[flag].text.partition("Default:")[2] for name in ("acugen hub", "acugen serve"))
    assert hub == serve


def test_an_argument_whose_help_typer_has_lost_is_still_listed(monkeypatch):
    command = COMMANDS["acugen generate"]
    monkeypatch.setattr(command.params[0], "help", None)
    assert "Arguments:\n  MODEL\n" in command.get_help(typer.Context(command))


def test_nothing_in_a_page_is_markup():
    text = "[bold]x[/bold] <name> {y} 100%s :smile:"
    assert help_page(text, text, [HelpEntry("Title", "[z]", text)]).count(text) == 3


@pytest.mark.parametrize(
    "arguments",
    [["serve", "a.py", "--[bold]x"], ["bench", "a.py", "--[bold]x"], ["bench", "a.py", "--concurrency", "[bold]x"]],
    ids=["argparse", "typer", "a library"],
)
def test_bad_usage_has_one_look_and_shows_what_was_typed(arguments):
    done = acugen(*arguments)
    usage, hint, _, error = done.stderr.splitlines()
    assert done.returncode == 2
    assert done.stdout == ""
    assert usage.startswith(f"Usage: acugen {arguments[0]} ")
    assert hint == f"Try 'acugen {arguments[0]} --help' for help."
    assert error.startswith("Error: ")
    assert "[bold]x" in error

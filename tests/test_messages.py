"""Errors and warnings follow one style, as far as their literal parts show.

A problem and a warning start in lower case and have no full stop. A remedy is whole sentences.
The errors of a call are left out: their text is an answer on the wire.
"""

import ast
import functools
import itertools
import re

import pytest

from tests.support import ROOT

PROPER_NAMES = ("Docker", "Python", "Shape", "Triton", "acugen")
WARNING_CALL = re.compile(r"(.*\.)?(warn|warning|_?warnings\.append)")
UNKNOWN = "{}"  # a part that only a run would tell


def is_clause(text):
    text = text.removeprefix(f"{UNKNOWN}: ")
    capitalised = re.match(r"[A-Z][a-z]*\b(?!\()", text)  # unlike ONNX, SyntaxError or Model(...)
    return (not capitalised or capitalised[0] in PROPER_NAMES) and not re.search(r"[^.\s]\.(\s|$)", text)


def is_sentences(text):
    lower_case = re.match(r"[a-z]+\b", text)
    # An unknown part at the end may be a sentence of its own.
    known = re.sub(rf"(\s*{UNKNOWN})+$", "", text)
    return (not lower_case or lower_case[0] in PROPER_NAMES) and (not known or known.endswith("."))


RULES = {"problem": is_clause, "remedy": is_sentences, "warning": is_clause}


@functools.cache
def package():
    files = sorted((ROOT / "acugen").rglob("*.py"))
    return {file.relative_to(ROOT): ast.parse(file.read_bytes()) for file in files}


@functools.cache
def diagnostics():
    """The names of the classes that take a problem and a remedy."""
    classes = [node for tree in package().values() for node in ast.walk(tree) if isinstance(node, ast.ClassDef)]
    names = {"Diagnostic", "Unsupported"}
    while found := {each.name for each in classes if names.intersection(map(last_name, each.bases))} - names:
        names |= found
    return names


def last_name(node):
    return getattr(node, "attr", None) or getattr(node, "id", "")


def messages_of(call):
    """The arguments that are messages, each with its kind."""
    callee = ast.unparse(call.func)
    if last_name(call.func) in diagnostics():
        yield from zip(("problem", "remedy"), call.args, strict=False)
    elif WARNING_CALL.fullmatch(callee):
        yield from zip(["warning"], call.args, strict=False)
    yield from ((each.arg, each.value) for each in call.keywords if each.arg in ("problem", "remedy"))


def texts_of(node, variables):
    """Each text that an expression may give."""
    match node:
        case ast.Constant(value=str(text)):
            return [re.sub("%[srdg]", UNKNOWN, text)]
        case ast.JoinedStr(values=parts):
            return ["".join(part.value if isinstance(part, ast.Constant) else UNKNOWN for part in parts)]
        case ast.BinOp(left=left, op=ast.Add(), right=right):
            return [*map("".join, itertools.product(texts_of(left, variables), texts_of(right, variables)))]
        case ast.IfExp(body=first, orelse=second):
            return [*texts_of(first, variables), *texts_of(second, variables)]
        case ast.Name(id=name) if name in variables:
            others = {other: values for other, values in variables.items() if other != name}
            return [text for value in variables[name] for text in texts_of(value, others)]
    return [UNKNOWN]


def assigned_in(nodes):
    variables = {}
    for node in nodes:
        match node:
            case ast.Assign(targets=[ast.Name(id=name)], value=value):
                variables.setdefault(name, []).append(value)
    return variables


def messages_in(tree):
    """The kind, line and text of each message, through the variables of its function and its module."""
    constants = assigned_in(tree.body)
    for function in (node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)):
        nodes = list(ast.walk(function))
        variables = constants | assigned_in(nodes)
        found = [message for node in nodes if isinstance(node, ast.Call) for message in messages_of(node)]
        if function.name.endswith("warnings"):
            found += [("warning", node.value) for node in nodes if isinstance(node, ast.Yield)]
        yield from ((kind, node.lineno, text) for kind, node in found for text in texts_of(node, variables))


@functools.cache
def messages():
    return {
        (kind, f"{file}:{line}", text) for file, tree in package().items() for kind, line, text in messages_in(tree)
    }


@pytest.mark.parametrize("kind", RULES)
def test_every_message_follows_the_style(kind):
    found = sorted((place, text) for each, place, text in messages() if each == kind)
    assert found
    faults = [f"{place}: {text!r}" for place, text in found if not RULES[kind](text)]
    assert not faults, "\n".join(faults)


@pytest.mark.parametrize(
    "statement",
    [
        'raise BuildError("The base is gone")',
        'raise BuildError(f"{name} is gone.")',
        'problem = "it is gone. It was there"; raise ModelError(problem)',
        'raise ModelError("it is gone", "fetch it again.")',
        'raise ModelError("it is gone", "Fetch it." if is_remote else f"Restore {path}")',
        'run(command, problem="Compiling failed")',
        'raise UsageError("Give a model")',
        'log.warning("%s: It is slow", name)',
        'progress.warn("A GPU is " + "missing")',
    ],
)
def test_a_message_in_another_style_is_noticed(statement):
    found = messages_in(ast.parse(f"def function(): {statement}"))
    assert not all(RULES[kind](text) for kind, _, text in found)

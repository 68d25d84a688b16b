"""docs/architecture.md is the map of the code, so it must move when the code does."""

import re

from tests.support import ROOT

PAGE = (ROOT / "docs/architecture.md").read_text(encoding="utf-8")
PACKAGE = ROOT / "acugen"


def test_every_module_that_the_page_names_exists():
    named = re.findall(r"`([\w/]+\.py)`", PAGE)
    assert named
    assert [name for name in named if not (PACKAGE / name).exists() and not (ROOT / name).exists()] == []


def test_the_layout_has_every_package():
    packages = {f"{init.parent.name}/" for init in PACKAGE.glob("*/__init__.py")}
    assert set(re.findall(r"(?m)^\| `(\w+/)`", PAGE.partition("## The contract")[0])) == packages

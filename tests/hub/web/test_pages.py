"""The catalogue in a real browser, and what it offers for download."""

import tarfile

import pytest

from acugen.image.archive import read_archive
from acugen.image.cache import Cache
from acugen.image.plan import Platform
from tests.serve.playground.conftest import QUIET
from tests.serve.playground.visitor import Visitor
from tests.support import PATIENCE, library, program


@pytest.fixture
def visitor(hub):
    chromium = program("chromium")
    with library("playwright.sync_api").sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=QUIET)
        page = browser.new_page(viewport={"width": 360, "height": 740})
        page.set_default_timeout(PATIENCE * 1000)
        yield Visitor(page, hub.url)


@pytest.mark.slow
def test_from_signing_in_to_the_playground_on_a_phone(hub, visitor):
    name, page = "<i>Long</i>" + "x" * 60, visitor.page
    hub.client.run(hub.clone(name), "divide", {"x": 1, "y": 0})

    def follow(role, label):
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        with page.expect_navigation():
            page.get_by_role(role, name=label).first.click()

    page.get_by_label("Token").fill(hub.token)
    follow("button", "Sign in")
    page.get_by_role("searchbox").fill("long")
    follow("button", "Search")
    assert page.get_by_role("heading", level=3).all_inner_texts() == [name]
    follow("link", name)
    assert page.locator(".signature").first.inner_text() == "add(x: int, y: int = 2) -> Sum"
    with page.expect_download() as download:
        page.get_by_role("link", name="model.proto").click()
    assert "rpc add" in download.value.path().read_text()
    follow("link", "ZeroDivisionError")
    assert "return x / y" in page.locator("pre").inner_text()
    follow("link", "i_long")
    follow("link", "Open the playground")
    visitor.open("add").fill("x", "40")
    visitor.run()
    assert "42" in visitor.result()
    assert visitor.faults == []


@pytest.mark.slow
def test_the_image_is_built_at_its_first_download(start_hub, tmp_path):
    program("apt-get")
    hub = start_hub("--base", "debian", env={})
    answer = hub.get("/api/models/demo/image.tar", timeout=600)
    assert answer.headers.get("Content-Disposition") == "attachment; filename=demo-1.tar", answer.text
    (tmp_path / "demo.tar").write_bytes(answer.content)
    cache = Cache(tmp_path / "cache")
    image = read_archive(tmp_path / "demo.tar", Platform.of_host(), cache)
    with tarfile.open(cache.path(image.layers[-1].digest)) as code:
        assert {"app/server.py", "app/model/demo.py"} <= set(code.getnames())
    again = hub.get("/api/models/demo/image.tar", headers={"Range": "bytes=1000-1999"})
    assert again.content == answer.content[1000:2000]
    assert hub.log.count("Writing image.tar") == 1

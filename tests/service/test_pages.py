import json
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.commands import holdpace
from tests.support.needs import lacking
from tests.support.runs import BASE, HEAD, result, run
from tests.support.service import new_project, serving

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not program:
        lacking("Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


def test_from_an_upload_to_the_table_in_a_browser(browser, tmp_path):
    database_url = f"sqlite:///{tmp_path}/pages.db"
    base = run(BASE, {"slower": 100, "same": 100, MARKUP: 100}, testbed=MARKUP)
    head = [result("slower", 90), result("same", 100), result(MARKUP, "wrong_output", message=MARKUP)]
    runs = (
        json.dumps(base) + "\n" + json.dumps(run(HEAD, head, branch=MARKUP, testbed=MARKUP, base_commit=BASE))
    )
    with serving(database_url) as url:
        env = new_project(database_url, url)
        page = browser.new_context(
            extra_http_headers={"Authorization": f"Bearer {env['HOLDPACE_TOKEN']}"}
        ).new_page()
        complaints, requests = [], []
        page.on("console", lambda message: complaints.append(message.text))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(f"{url}/projects/engine")
        expect(page.locator("main")).to_contain_text("holdpace token create --project engine")

        assert holdpace("upload", "-", env=env, stdin=runs).stdout.count("stored") == 2
        page.reload()
        assert page.locator("main img").count() == 0
        page.get_by_role("link", name=f"against {BASE}").click()
        expect(page.locator("h1")).to_contain_text("Fail: 1 broken, 1 regressed, 1 unchanged")
        assert page.locator("h2").all_inner_texts() == ["Broken (1)", "Regressed (1)"]
        expect(page.locator(".broken tbody tr")).to_contain_text(f"wrong_output {MARKUP}")
        expect(page.get_by_text("same", exact=True)).to_be_hidden()
        page.get_by_text("Unchanged (1)").click()
        expect(page.get_by_text("same", exact=True)).to_be_visible()
        assert page.locator("main img").count() == 0
    assert complaints == []
    assert all(address.startswith(url) for address in requests)

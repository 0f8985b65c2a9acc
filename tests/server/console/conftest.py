import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from playwright.sync_api import expect, sync_playwright

from agentambit import Workspace
from tests.server.console import desk
from tests.server.console.browsing import AFAR, Browser
from tests.server.console.hosting import Proxy, Site
from tests.support.server import serving_quickly

expect.set_options(timeout=15_000)


@pytest.fixture
def team(tmp_path, clock, dsn_for):
    store = "postgres" if AFAR else "file"
    with Workspace.init(tmp_path / "desk", store, dsn=dsn_for(store), clock=clock) as workspace:
        desk.declare(workspace)
        yield workspace


@pytest.fixture
def served(team):
    with serving_quickly(team) as served:
        yield served


@pytest.fixture
def http(served):
    with served.http() as http:
        yield http


# Not for the session: while Playwright runs, its event loop keeps async tests from starting theirs.
@pytest.fixture(scope="module")
def chromium():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if path is None:
        give_up = pytest.fail if os.environ.get("AMBIT_TEST_NO_SKIP") == "1" else pytest.skip
        give_up("Chromium is not on PATH")
    flags = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-sync"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=flags)


@pytest.fixture(scope="module")
def proxy(tmp_path_factory):
    with closing(Proxy(tmp_path_factory.mktemp("proxy"), tls=AFAR)) as proxy:
        yield proxy


@pytest.fixture
def site(proxy, team):
    with closing(Site(proxy, team)) as site:
        yield site


@pytest.fixture(scope="module")
def module_browser(chromium, proxy):
    return Browser(chromium, proxy.url)


@pytest.fixture
def browser(module_browser, site):
    """Any script error, breach of the security policy or request to another host fails the test."""
    module_browser.token = site.token
    yield module_browser
    assert module_browser.tidy() == []


@pytest.fixture
def visit(browser):
    return browser.visit


@pytest.fixture
def talked(team):
    """A room's record, made in a thread because Playwright has this one's event loop."""
    with ThreadPoolExecutor(1) as pool:
        pool.submit(desk.talk, team).result()

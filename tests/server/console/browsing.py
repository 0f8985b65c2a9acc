"""Opening the console in Chromium."""

import os
from urllib.parse import urlsplit

AFAR = os.environ.get("AMBIT_TEST_CONSOLE") == "afar"
"""Run on PostgreSQL, behind TLS and at a phone's size."""
LAPTOP = {"width": 1280, "height": 800}
PHONE = {"width": 390, "height": 844}
USUAL = PHONE if AFAR else LAPTOP

_AT_REST = "icons/icon.svg"
_SIGNING_IN = """([key, token]) => {
    sessionStorage.clear();
    localStorage.clear();
    localStorage[key] = token;
}"""


class Browser:
    """A module's pages. One is kept from test to test, since a new window costs most of a test."""

    def __init__(self, chromium, url):
        self._chromium, self._url = chromium, url
        self._kept, self._lent, self._others = None, False, []
        self.token = None
        self.complaints = []

    def blank_page(self, size=USUAL, **options):
        touch = size == PHONE
        context = self._chromium.new_context(
            viewport=size, is_mobile=touch, has_touch=touch, ignore_https_errors=AFAR, **options
        )
        page = context.new_page()
        page.on("pageerror", lambda error: self.complaints.append(error.stack))
        page.on("console", self._on_message)
        page.on("request", self._on_request)
        self._others.append(page)
        return page

    def visit(self, view="disputes", size=USUAL, **options):
        """Open a view, or given none the first page, already signed in."""
        can_keep = size == USUAL and not options and not self._lent
        page = self._kept if can_keep else None
        if page is None:
            page = self.blank_page(size, **options)
            page.goto(f"{self._url}/{_AT_REST}")
            self._kept = self._others.pop() if can_keep else self._kept
        self._lent |= can_keep
        page.evaluate(_SIGNING_IN, [f"ambit-token:{urlsplit(self._url).path}/", self.token])
        page.goto(f"{self._url}/#/{view}")
        page.wait_for_selector("main h1")
        return page

    def tidy(self):
        """End a test, and return its complaints."""
        while self._others:
            self._others.pop().context.close()
        if self._lent:
            for page in self._kept.context.pages[1:]:
                page.close()
            self._kept.unroute_all(behavior="ignoreErrors")
            self._kept.context.set_offline(False)
            self._kept.goto(f"{self._url}/{_AT_REST}")
        found, self.complaints, self._lent = self.complaints, [], False
        return found

    def _on_message(self, message):
        if message.type == "error" and not message.text.startswith("Failed to load resource"):
            self.complaints.append(message.text)

    def _on_request(self, request):
        if not request.url.startswith(self._url) and not request.url.endswith("/favicon.ico"):
            self.complaints.append(request.url)


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def go(page, view):
    page.evaluate(
        """view => new Promise(shown => {
            addEventListener("hashchange", () => shown(), {once: true});
            location.hash = `#/${view}`;
        })""",
        view,
    )


def poll(page):
    """Make the console look for changes now, as it does on coming back into view."""
    with page.expect_response("**/console/status*"):
        page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")

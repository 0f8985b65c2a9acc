"""Opening the console in Chromium."""

import os

AFAR = os.environ.get("AMBIT_TEST_CONSOLE") == "afar"
"""Run on PostgreSQL, behind TLS and at a phone's size."""
LAPTOP = {"width": 1280, "height": 800}
PHONE = {"width": 390, "height": 844}
USUAL = PHONE if AFAR else LAPTOP

_SIGNING_IN = "localStorage[`ambit-token:${location.pathname}`] ??= '%s'"


class Browser:
    def __init__(self, chromium, site):
        self._chromium = chromium
        self._site = site
        self._contexts = []
        self.complaints = []

    def blank_page(self, size=USUAL, **options):
        touch = size == PHONE
        context = self._chromium.new_context(
            viewport=size, is_mobile=touch, has_touch=touch, ignore_https_errors=AFAR, **options
        )
        self._contexts.append(context)
        page = context.new_page()
        page.on("pageerror", lambda error: self.complaints.append(error.stack))
        page.on("console", self._on_message)
        page.on("request", self._on_request)
        return page

    def visit(self, view="disputes", size=USUAL, **options):
        """Open a view, or given none the first page, already signed in."""
        page = self.blank_page(size, **options)
        page.add_init_script(_SIGNING_IN % self._site.token)
        page.goto(f"{self._site.url}/#/{view}")
        page.wait_for_selector("main h1")
        return page

    def close(self):
        for context in self._contexts:
            context.close()

    def _on_message(self, message):
        if message.type == "error" and not message.text.startswith("Failed to load resource"):
            self.complaints.append(message.text)

    def _on_request(self, request):
        if not request.url.startswith(self._site.url):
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

"""Opening the console in Chromium."""

LAPTOP = {"width": 1280, "height": 800}
PHONE = {"width": 390, "height": 844}


class Browser:
    def __init__(self, chromium, served):
        self._chromium = chromium
        self._served = served
        self._contexts = []
        self.complaints = []

    def blank_page(self, size=LAPTOP, **options):
        touch = size == PHONE
        context = self._chromium.new_context(
            viewport=size, is_mobile=touch, has_touch=touch, **options
        )
        self._contexts.append(context)
        page = context.new_page()
        page.on("pageerror", lambda error: self.complaints.append(error.stack))
        page.on("console", self._on_message)
        page.on("request", self._on_request)
        return page

    def visit(self, view="", size=LAPTOP, **options):
        """Follow the link that `ambit serve` prints, then go to a view."""
        page = self.blank_page(size, **options)
        page.goto(f"{self._served.url}/#token={self._served.operator_token}")
        if view:
            go(page, view)
        return page

    def close(self):
        for context in self._contexts:
            context.close()

    def _on_message(self, message):
        if message.type == "error" and not message.text.startswith("Failed to load resource"):
            self.complaints.append(message.text)

    def _on_request(self, request):
        if not request.url.startswith(self._served.url):
            self.complaints.append(request.url)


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

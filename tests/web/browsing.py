"""A browser tab on the page or on a report."""

from urllib.parse import parse_qsl, urlencode, urlsplit

from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

expect.set_options(timeout=60_000)
PHONE = {"viewport": {"width": 360, "height": 740}, "has_touch": True, "is_mobile": True}
_CONFIGS = "all => all.map(chart => chart.config).filter(config => config.charts)"


class Tab:
    def __init__(self, browser, url, **options):
        usual = {"viewport": {"width": 1280, "height": 800}, "timezone_id": "UTC"}
        context = browser.new_context(**usual | options)
        context.set_default_timeout(60_000)
        self.url, self.page, self.faults = url, context.new_page(), []
        self.page.on("pageerror", lambda error: self.faults.append(error.stack))
        self.page.on("console", self._note)

    def _note(self, line):
        if line.type == "error" and "load resource" not in line.text:
            self.faults.append(line.text)

    def open(self, **parameters):
        self.page.goto(f"{self.url}#{urlencode(parameters)}")
        return self.settled()

    def settled(self):
        self.page.wait_for_selector("main[aria-busy=false]")
        return self.page

    def refresh(self):
        """What coming back to the tab does, so that no test waits for the timer."""
        self.page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
        self.settled()

    @property
    def address(self):
        return dict(parse_qsl(urlsplit(self.page.evaluate("location.href")).fragment))

    def section(self, title):
        return self.page.get_by_role("region", name=title, exact=True)

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def chart(self, position=0):
        """What a chart was given to draw, with its first series."""
        config = self.page.locator("time-chart").evaluate_all(_CONFIGS)[position]
        return config | config["charts"][0]

    def plot(self, position=0):
        """The area of a chart's first row, once it is drawn."""
        area = self.page.locator("time-chart").nth(position).locator(".nsewdrag").first
        area.scroll_into_view_if_needed()
        return area

    def flaws(self):
        """What axe finds, and sideways scrolling."""
        found = Axe().run(self.page).response["violations"]
        flaws = [(flaw["id"], node["html"][:200]) for flaw in found for node in flaw["nodes"]]
        width = self.page.evaluate("document.documentElement.scrollWidth")
        return flaws + [("too wide", width)] * (width > self.page.viewport_size["width"])

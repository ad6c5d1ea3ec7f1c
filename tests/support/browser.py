"""The Chromium on PATH, driven by Playwright."""

from contextlib import closing, contextmanager

from playwright.sync_api import sync_playwright

from tests.support.process import program

_FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@contextmanager
def chromium():
    binary = program("chromium", "chromium-browser", "google-chrome")
    with (
        sync_playwright() as playwright,
        closing(playwright.chromium.launch(executable_path=binary, args=_FLAGS)) as browser,
    ):
        yield browser

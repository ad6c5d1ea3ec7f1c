from contextlib import closing

import pytest

from tests.support.daemon import receiver
from tests.support.webhook import Webhook
from tests.web.browsing import Tab
from tests.web.world import World, history


@pytest.fixture(scope="package")
def world(tmp_path_factory):
    """One daemon for the browser tests. A test that acts on it keeps to series that no other looks at."""
    with Webhook() as pager:
        settings = {"alerts": {"receivers": [receiver(pager, name="pager")]}}
        with World(tmp_path_factory.mktemp("world"), settings) as running:
            running.pager = pager
            running.send(history(running.end))
            yield running


@pytest.fixture
def new_tab(browser):
    """Opens a tab in a fresh profile. Any script error, or anything that the page's policy blocks, fails."""
    tabs = []

    def new_tab(url, **options):
        tabs.append(Tab(browser, url, **options))
        return tabs[-1]

    yield new_tab
    for tab in tabs:
        with closing(tab.page.context):
            assert tab.faults == []


@pytest.fixture
def tab(new_tab, world):
    return new_tab(world.url)

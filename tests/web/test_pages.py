"""Chromium drives the page and the report."""

import subprocess
import sys

import numpy as np
import pytest
from playwright.sync_api import expect

from monitor.config.serving import Http
from monitor.core.clock import DAY, HOUR, MINUTE, to_datetime
from monitor.core.delivery import Notice
from monitor.core.matcher import Matcher
from monitor.core.scores import Description, Result, State
from monitor.core.series import split_key
from monitor.web import Health
from monitor.web.report import Report
from tests.web.samples import HOSTILE_KEYS, MARKUP, NOW, Site, event, scored

expect.set_options(timeout=60_000)
CPU = 'cpu{host="a"}'


@pytest.fixture
def page(page):
    """A page on which any script error, or anything that its policy blocks, fails the test."""
    faults = []
    page.on("pageerror", lambda error: faults.append(error))
    page.on(
        "console",
        lambda line: line.type == "error" and "load resource" not in line.text and faults.append(line),
    )
    yield page
    assert faults == []


@pytest.fixture
def site():
    site = Site()
    with site.serving():
        yield site


def spiking(key, **fields):
    """Three hours that end in an open incident."""
    times = NOW + MINUTE * np.arange(-179, 1)
    high = times > NOW - 5 * MINUTE
    result = scored(key, times, np.where(high, 6, 0.2), np.where(high, 95, 10), firing=high)
    result.events = [event(key, start=NOW - 4 * MINUTE, **fields)]
    return result


def section(page, title):
    return page.get_by_role("region", name=title, exact=True)


def open_report(page, report, folder):
    with (folder / "report.html").open("w", encoding="utf-8") as file:
        report.write(file)
    page.goto((folder / "report.html").as_uri())


def assert_shown_as_text(page, key):
    name, labels = split_key(key)
    expect(page.locator("h1 .name")).to_have_text(name)
    assert sorted(page.locator("h1 .label").all_text_contents()) == sorted(map("=".join, labels.items()))
    expect(page.locator(".plot path.value")).to_be_attached()
    assert page.locator("img, a[href^=javascript]").count() == 0
    assert page.evaluate("window.ran") is None


def test_from_what_is_firing_to_its_chart_and_reasons(site, page):
    result = spiking(CPU, summary="Spike: it is 95.")
    site.live.update(result)
    site.live.update(scored("disk", state=State.LEARNING))
    history = NOW - HOUR * np.arange(72, 0, -1)
    site.models[CPU] = Description(MINUTE, (DAY,), False, 4320, history, np.full(72, 10.0))
    ids = [result.events[0].id]
    site.alerting.record.append(
        Notice(at=to_datetime(NOW), receiver="", outcome="trial", title="Boo", incidents=ids)
    )

    page.goto(site.url)
    expect(page).to_have_title("(1) Anomaly monitor")
    expect(page.get_by_text("Trial mode.")).to_be_visible()
    expect(section(page, "Notifications")).to_contain_text("Boowould have been sent")
    page.get_by_role("button", name="learning").click()
    expect(section(page, "Series").locator(".name")).to_have_text(["disk"])

    section(page, "Firing").get_by_role("link").click()
    expect(page.locator(".why")).to_contain_text("Spike: it is 95.Nobody is paged")
    expect(section(page, "What it has learned")).to_contain_text("Seasondaily")
    page.get_by_role("button", name="6h").click()
    for mark in ("path.value", "path.band", "path.score", "path.history", "rect.incident"):
        assert page.locator(f".plot {mark}").bounding_box()["width"] > 5
    expect(page.locator(".plot circle.anomaly")).to_have_count(5)

    box = page.locator(".plot").bounding_box()
    right, middle = box["x"] + box["width"] - 15, box["y"] + 100
    page.mouse.move(right, middle)
    expect(page.locator(".tooltip")).to_contain_text("08:00:00 UTCValue95Expected range8 to 12Score6.00")
    page.mouse.down()
    page.mouse.move(right - 100, middle)
    page.mouse.up()
    expect(page.locator(".plot text").filter(has_text="07:50")).to_be_visible()


def test_searching_and_paging_100_000_series(site, page):
    site.live.update(
        scored([f'cpu{{host="h{n}"}}' for n in range(100_000)], score=np.linspace(0, 0.9, 100_000))
    )
    page.goto(site.url)
    series = section(page, "Series")
    expect(series.locator(".label").first).to_have_text("host=h99999")
    series.get_by_role("button", name="Next").click()
    expect(series).to_contain_text("26\N{EN DASH}50 of 100,000")
    page.get_by_role("searchbox").fill("cpu host=h31337")
    expect(series.locator(".label")).to_have_text(["host=h31337"])
    series.get_by_role("link").click()
    expect(page.locator(".why")).to_have_text(State.NORMAL.reason)
    page.go_back()
    expect(page.get_by_role("searchbox")).to_have_value("cpu host=h31337")


def test_the_page_follows_the_daemon_and_says_when_it_cannot(page):
    page.clock.install()
    site = Site()
    with site.serving():
        page.goto(site.url)
        expect(section(page, "Firing")).to_contain_text("Nothing is firing.")
        page.wait_for_load_state("networkidle")
        site.live.update(spiking(CPU))
        site.health = Health(live=True, ready=False, detail="no broker answers")
        page.clock.fast_forward(5000)
        expect(section(page, "Firing")).to_contain_text("host=a")
        expect(page.get_by_role("alert")).to_contain_text("no broker answers")
    page.clock.fast_forward(5000)
    expect(page.get_by_role("alert")).to_contain_text("this page is out of date")


def test_an_alerts_link_opens_its_series_and_hostile_text_stays_text(site, page):
    for key in HOSTILE_KEYS:
        site.live.update(spiking(key, summary=MARKUP, runbook="javascript:1", contributors={MARKUP: 1.0}))
    site.alerting.silence(Matcher("*"), HOUR, MARKUP)
    page.goto(site.url)
    expect(section(page, "Firing").get_by_text(MARKUP, exact=True).first).to_be_visible()
    expect(section(page, "Silences")).to_contain_text(MARKUP)
    assert page.locator("img").count() == 0
    for key in HOSTILE_KEYS:
        page.goto(Http(url=site.url).series_url(key))
        assert_shown_as_text(page, key)
    page.goto(Http(url=site.url).series_url(MARKUP))
    expect(page.get_by_text("No such series.")).to_be_visible()


def test_hostile_text_stays_text_in_a_report(page, tmp_path):
    report = Report(f"</title>{MARKUP}")
    for key in HOSTILE_KEYS:
        report.add(spiking(key, summary=MARKUP), source=MARKUP + key)
    open_report(page, report, tmp_path)
    expect(page).to_have_title(f"Replay of </title>{MARKUP}")
    for position, key in enumerate(HOSTILE_KEYS):
        section(page, "Series").get_by_role("link").nth(position).click()
        assert_shown_as_text(page, key)
        page.get_by_role("link", name="All series").click()


def test_degenerate_series_draw_without_fault(page, tmp_path):
    report, times = Report("odd"), NOW + MINUTE * np.arange(50)
    unknown = dict.fromkeys(("expected", "lower", "upper", "score"), np.nan)
    report.add(scored("one point", **unknown))
    report.add(scored("zero", times, value=0, expected=0, lower=0, upper=0))
    report.add(scored("huge", times, 1e30, value=1e308 * np.sign(np.sin(times)), lower=-np.inf))
    report.add(Result(events=[event("no points", kind="no_data")]))
    open_report(page, report, tmp_path)
    expect(page.locator(".plot path.value")).to_have_count(3)
    expect(page.get_by_text("There are no points to chart.")).to_be_visible()
    assert "NaN" not in page.locator("main").inner_html()

    open_report(page, Report("nothing"), tmp_path)
    expect(page.get_by_text("Nothing would have paged.")).to_be_visible()


def test_replay_writes_a_report_that_needs_nothing_else(page, tmp_path):
    values = np.random.default_rng(1).normal(100, 1, 2000)
    values[1500:1505] = 900
    lines = [f"{1_700_000_000 + 60 * i},{value}" for i, value in enumerate(values)]
    (tmp_path / "load.csv").write_text("\n".join(["timestamp,value", *lines]))
    replay = [
        sys.executable,
        "-m",
        "monitor",
        "replay",
        tmp_path / "load.csv",
        "--report",
        tmp_path / "r.html",
    ]
    subprocess.run(replay, check=True, capture_output=True)

    fetched = []
    page.on("request", lambda request: fetched.append(request.url))
    page.goto((tmp_path / "r.html").as_uri())
    expect(page.locator(".tiles")).to_contain_text("Points2,000")
    section(page, "Incidents").get_by_role("row").filter(has_text="15 Nov 2023, 23:13").get_by_role(
        "link"
    ).click()
    expect(section(page, "What it has learned")).to_contain_text("Step1m")
    expect(page.locator(".plot text").filter(has_text="23:00")).to_be_visible()  # zoomed in on the incident
    assert page.locator(".plot circle.anomaly").count() >= 5
    assert fetched == [(tmp_path / "r.html").as_uri()]

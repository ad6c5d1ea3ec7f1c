"""The page and the report on awkward input, and the report's account of what it judged."""

from collections import Counter
from contextlib import closing

import numpy as np
import pytest
from click.testing import CliRunner
from playwright.sync_api import expect

from monitor.cli import main
from monitor.config.settings import Http, Settings
from monitor.core.clock import HOUR, MINUTE
from monitor.core.matcher import Matcher
from monitor.core.scores import Description, Result
from monitor.core.series import series_key, split_key
from monitor.web.report import Report
from tests.web.browsing import PHONE
from tests.web.samples import HOSTILE_KEYS, MARKUP, MATCHERS, NOW, SEARCHED, Site, event, problem, scored

LINKS = ["<a href='https://example.com'>%{x}</a>", "<b>&amp;</b>"]
"""What the chart library would take for markup."""


def spiking(key, **fields):
    """Three hours that end in an open incident."""
    times = NOW + MINUTE * np.arange(-179, 1)
    high = times > NOW - 5 * MINUTE
    result = scored(key, times, np.where(high, 6, 0.2), np.where(high, 95, 10), firing=high)
    result.events = [event(key, start=NOW - 4 * MINUTE, **fields)]
    return result


@pytest.fixture
def show(new_tab, tmp_path):
    def show(report):
        with (tmp_path / "report.html").open("w", encoding="utf-8") as file:
            report.write(file, Counter(), [])
        return new_tab((tmp_path / "report.html").as_uri())

    return show


@pytest.fixture
def replayed(new_tab, tmp_path):
    def replayed(*arguments, **options):
        CliRunner().invoke(main, ["replay", *map(str, arguments), "--report", str(tmp_path / "r.html")])
        tab = new_tab((tmp_path / "r.html").as_uri(), **options)
        tab.fetched = []
        tab.page.on("request", lambda request: tab.fetched.append(request.url))
        tab.open()
        return tab

    return replayed


def write_csv(path, values, first=0):
    lines = [f"{1_700_000_000 + 60 * (first + i)},{value}" for i, value in enumerate(values)]
    path.write_text("\n".join(["timestamp,load", *lines]))
    return path


def noise(count):
    return np.random.default_rng(1).normal(100, 1, count)


def assert_shown_as_text(page, key):
    name, labels = split_key(key)
    expect(page.locator("h1 .name")).to_have_text(name)
    assert sorted(page.locator("h1 .label").all_text_contents()) == sorted(map("=".join, labels.items()))
    expect(page.locator(".readout").first).to_contain_text("Highest 95")
    assert page.locator("img, a[href^=javascript]").count() == 0
    assert page.evaluate("window.ran") is None


def test_hostile_text_stays_text_on_the_page(new_tab):
    site = Site()
    for key in HOSTILE_KEYS:
        site.update(spiking(key, summary=MARKUP, runbook="javascript:1", contributors={MARKUP: 1.0}))
    site.update(spiking("cpu\u202e", summary="cpu\u202e is 123"))
    site.alerting.silence(Matcher("*"), HOUR, MARKUP)
    with site.serving():
        tab = new_tab(site.url)
        page = tab.open(view="incidents")
        expect(tab.section("Incidents")).to_contain_text(MARKUP)
        expect(tab.section("Incidents")).to_contain_text("cpu\\u202e is 123")
        assert "\u202e" not in page.content().partition("<script")[0]
        for key in HOSTILE_KEYS:
            page.goto(Http(url=site.url).series_url(key))
            assert_shown_as_text(page, key)
        page.goto(Http(url=site.url).series_url(MARKUP))
        expect(page.get_by_text("This monitor knows no such series")).to_be_visible()


def test_a_report_keeps_text_as_text_and_searches_as_the_daemon_does(show):
    report, twins = Report(f"</title>{MARKUP}", Settings()), [series_key("twin", {"a": a}) for a in LINKS]
    for key in SEARCHED:
        report.add(spiking(key, summary=MARKUP), source=MARKUP)
    for key in twins:
        report.add(spiking(key), source=MARKUP)
    report.problems = [problem("twins", "warning", *(spiking(key).events[0] for key in twins))]
    tab = show(report)
    tab.open(problem="twins")
    tab.plot().hover(force=True)
    for text in LINKS:
        expect(tab.page.locator(".hoverlayer")).to_contain_text(text)
    expect(tab.open()).to_have_title(f"Replay of </title>{MARKUP}")
    for key in HOSTILE_KEYS:
        assert_shown_as_text(tab.open(series=key), key)
    for text in MATCHERS:
        links = tab.open(view="series", q=text).locator("tbody a")
        found = links.evaluate_all("all => all.map(a => new URLSearchParams(a.hash.slice(1)).get('series'))")
        assert sorted(found) == sorted(filter(Matcher(text).matches_key, SEARCHED + twins)), text


def test_nothing_is_drawn_between_points_that_are_far_apart(show):
    report, hours = Report("gaps", Settings()), np.array([-170, -169, -160, -20, 0, 1, 9, 30])
    times = (NOW + HOUR * hours[:, None] + MINUTE * np.arange(5)).ravel()
    report.add(scored("a", times, value=10 + np.arange(40) % 7, lower=np.nan))
    report.describe(lambda key: Description(MINUTE, (), False, 40))
    tab = show(report)

    tab.open(series="a", week=1, **{"from": NOW - 2 * HOUR, "to": NOW + 12 * HOUR})
    tab.plot()
    lines = tab.page.locator("time-chart").first.locator(".subplot.xy .js-line")
    widths = lines.evaluate_all("all => all.map(line => line.getBBox().width)")
    assert len(widths) == 3 + 3  # today's, and last week's
    assert 0 < max(widths) < tab.plot().bounding_box()["width"] * 5 / (14 * 60)


def test_degenerate_series_and_addresses_draw_without_fault(show):
    report, times = Report("odd", Settings()), NOW + MINUTE * np.arange(50)
    unknown = dict.fromkeys(("expected", "lower", "upper", "score"), np.nan)
    report.add(scored("one point", **unknown))
    report.add(scored("zero", times, value=0, expected=0, lower=0, upper=0))
    report.add(scored("huge", times, 1e30, value=1e308 * np.sign(np.sin(times)), lower=-np.inf))
    report.add(scored("fine", times, value=1e15 + np.arange(50) / 8, **unknown))
    report.add(Result(events=[event("no points", kind="no_data")]))
    report.add(scored(series_key("a" * 300, {"b": "c" * 300})))
    tab = show(report)
    views = [{"series": key} for key in ("one point", "zero", "huge", "fine", "no points")]
    views += [
        {},
        {"view": "constructor"},
        {"view": "series", "offset": "x", "sort": "?"},
        {"problem": "none"},
    ]
    views += [
        {"series": "zero", "from": "-1e99", "to": "Infinity"},
    ]
    for view in views:
        if tab.open(**view).locator("time-chart").count():
            tab.plot()
        text = tab.page.locator("main").inner_text()
        assert not any(word in text for word in ("NaN", "undefined", "null")), view


def test_replay_writes_a_report_that_needs_nothing_else(replayed, tmp_path):
    values = noise(2000)
    values[1500:1505] = 900
    tab = replayed(write_csv(tmp_path / "load.csv", values), **PHONE)
    expect(tab.section("What was judged")).to_contain_text("1 incident")
    flaws = tab.flaws()
    tab.section("Most severe incidents").get_by_role("link", name="load").click()
    expect(tab.page.locator("section.incident")).to_contain_text("15 Nov 2023, 23:13")
    expect(tab.section("What it has learned")).to_contain_text("Step1m")
    assert tab.chart()["to"] - tab.chart()["from"] < 2 * HOUR
    tab.button("6h").click()
    assert tab.chart()["from"] < 1_700_090_000_000 < tab.chart()["to"]
    tab.plot()
    assert (flaws + tab.flaws(), tab.fetched) == ([], [tab.url])


def test_a_report_gives_an_all_clear_only_for_what_it_judged(replayed, tmp_path):
    def conclusion(*arguments):
        tab = replayed(*arguments)
        with closing(tab.page):  # before it has drawn its charts
            return tab.section("What was judged").inner_text()

    calm = write_csv(tmp_path / "calm.csv", noise(600))
    assert conclusion(calm).startswith("Nothing would have alerted.")
    assert conclusion(write_csv(tmp_path / "short.csv", noise(5))).startswith("Nothing was judged")
    assert "too few judged points" in conclusion(write_csv(tmp_path / "forty.csv", noise(40)))
    empty = write_csv(tmp_path / "empty.csv", [f"{value}," for value in noise(600)])
    empty.write_text(empty.read_text().replace("load", "load,idle"))
    assert "but part of the input was not" in conclusion(empty)

    (tmp_path / "rules.yaml").write_text("rules: [{valid_range: {max: 1}}]")
    refused = conclusion(calm, "--config", tmp_path / "rules.yaml")
    assert refused.startswith("Nothing was judged") and "600 points refused" in refused

    (tmp_path / "broken.csv").write_text("nothing,of\nuse,here\n")
    beside = conclusion(calm, tmp_path / "broken.csv")
    assert "but part of the input was not" in beside and "Not read:" in beside and "broken.csv" in beside

    conclusion(write_csv(tmp_path / "a.csv", [*noise(600), 900, 900]), "--state", tmp_path / "state")
    resumed = conclusion(write_csv(tmp_path / "a.csv", noise(200), 602), "--state", tmp_path / "state")
    assert resumed.startswith("1 incident")

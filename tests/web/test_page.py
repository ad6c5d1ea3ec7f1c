"""Chromium works incidents on a real daemon's page."""

import re

import numpy as np
import pytest
import yaml
from playwright.sync_api import expect

from monitor.config.load import parse_settings
from monitor.core.clock import DAY, HOUR, MINUTE, to_datetime
from tests.support.daemon import TOKEN
from tests.support.ports import free_address
from tests.support.prometheus import openmetrics
from tests.support.wait import wait_until
from tests.web.browsing import PHONE
from tests.web.world import CPU, DISK, LATENCY, LOGIN, WEB, World, history, proxy


def test_an_ended_incident_opens_on_its_own_true_chart(world, tab):
    incident = world.incident_of(LATENCY, 2 * DAY)
    page = tab.open(series=LATENCY, incident=incident["id"])
    expect(page.locator("section.incident")).to_contain_text(
        re.compile(r"warning.*recovered after.*Began.*Peak score")
    )
    chart, (times, values) = tab.chart(), history(world.end)[LATENCY]
    shown = (times >= chart["from"]) & (times <= world.end - 2 * DAY + HOUR)
    assert chart["to"] - chart["from"] < 4 * HOUR
    drawn = dict(zip(chart["points"]["time"], chart["points"]["value"], strict=True))
    assert [drawn[time] for time in times[shown]] == pytest.approx(values[shown], abs=1e-3)
    expect(page.locator(".readout").first).to_contain_text(f"Highest {values[shown].max():.4g}")
    began = to_datetime(chart["from"] + HOUR)
    expect(page.locator("time-chart").first).to_contain_text(re.compile(r"250\d\d:\d\d"))
    expect(tab.section("How it was judged")).to_contain_text(
        re.compile("Trend.*Season.*Residual.*Local outlier")
    )
    wave = 20 * np.sin(2 * np.pi * (world.end - np.array(chart["points"]["time"])) / DAY)
    assert chart["points"]["seasonal"] == pytest.approx(wave, abs=8)
    expect(page.locator(".span")).to_contain_text(f"{began.day} {began:%b}")
    page.get_by_text("What the detectors saw").click()
    expect(page.locator("details")).to_contain_text("Local outlier factor")


def test_zoom_pan_and_comparison_are_in_the_address_and_back_steps_out(world, tab):
    page = tab.open(series=LATENCY)
    tab.button("1d").click()
    expect(page.locator(".xtick").first).to_contain_text(re.compile(r"(00|03|06|09|12|15|18|21):00"))
    tab.settled()
    wide, box = tab.chart(), tab.plot().bounding_box()
    page.mouse.move(box["x"] + box["width"] / 4, box["y"] + 50)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + 50, steps=3)
    page.mouse.up()
    expect(tab.button("1d")).to_have_attribute("aria-pressed", "false")
    start, end = int(tab.address["from"]), int(tab.address["to"])
    assert end - start == pytest.approx((wide["to"] - wide["from"]) / 4, rel=0.02)
    tab.settled()
    page.mouse.dblclick(box["x"] + 50, box["y"] + 50, delay=200)  # as slow as on a busy machine
    page.wait_for_url(lambda url: f"from={start}" not in url)
    assert int(tab.address["to"]) - int(tab.address["from"]) == pytest.approx(2 * (end - start), abs=2)
    page.go_back()
    tab.button("Earlier").click()
    assert int(tab.address["to"]) == pytest.approx((start + end) / 2, abs=1)
    page.go_back()
    page.reload()
    tab.settled()
    assert (tab.chart()["from"], tab.chart()["to"]) == (start, end)
    page.go_back()
    expect(tab.button("1d")).to_have_attribute("aria-pressed", "true")

    tab.open(series=LATENCY, week=1, **{"from": world.end + 5 * DAY - HOUR, "to": world.end + 5 * DAY + HOUR})
    week = [layer for layer in tab.chart()["rows"][0]["layers"] if layer["colour"] == "week"]
    assert max(week[0]["value"]) > 200  # the incident of two days ago


def test_times_are_local_or_utc(world, new_tab):
    tab, incident = new_tab(world.url, timezone_id="Asia/Kolkata"), world.incident_of(LATENCY, 3 * HOUR)
    began = tab.open(series=LATENCY, incident=incident["id"]).locator("section.incident time").first
    start = world.end - 3 * HOUR
    expect(began).to_contain_text(f"{to_datetime(start + 330 * MINUTE):%H:%M}")
    tab.button("UTC").click()
    tab.page.reload()
    expect(began).to_contain_text(f"{to_datetime(start):%H:%M}")


def test_a_group_shows_its_channels_and_a_limit_is_drawn(tab):
    tab.open(series="orders")
    expect(tab.section("Channels").locator("figcaption")).to_have_count(3)
    assert all(len(tab.chart(position)["points"]["time"]) > 30 for position in range(3))
    tab.open(series=DISK)
    assert tab.chart()["rows"][0]["limits"] == [100]
    expect(tab.section("Rules")).to_contain_text("resource, because")


def test_search_sort_and_paging_are_in_the_address_and_back_keeps_the_place(tab):
    page = tab.open(view="series")
    page.get_by_role("searchbox").fill("host=web-1")
    expect(tab.section("Series").locator(".label").first).to_have_text("host=web-1")
    page.get_by_role("searchbox").fill("cpu_percent{host=")
    expect(tab.section("Series")).to_contain_text("is not a matcher")
    page.get_by_role("searchbox").fill('cpu_percent{host=~"web-.*"}')
    page.get_by_label("Sort").select_option("name")
    expect(tab.section("Series")).to_contain_text("1\N{EN DASH}25 of 30")
    assert tab.address == {"view": "series", "q": 'cpu_percent{host=~"web-.*"}', "sort": "name"}

    last = tab.settled().locator("tbody a").last
    last.scroll_into_view_if_needed()
    scroll = page.evaluate("scrollY")
    last.click()
    expect(page.locator("h1")).to_contain_text(sorted(WEB)[24].split('"')[1])
    page.go_back()
    expect(last).to_be_focused()
    assert page.evaluate("scrollY") == scroll > 0
    tab.button("Next").click()
    expect(page.locator("tbody tr")).to_have_count(5)

    tab.open(view="incidents", status="resolved", q="latency", sort="peak")
    peaks = [float(text.replace(",", "")) for text in page.locator("td.number").all_text_contents()]
    assert len(peaks) >= 2 and peaks == sorted(peaks, reverse=True)


def test_a_refresh_keeps_focus_selection_scroll_and_the_rows_under_the_pointer(world, tab):
    page = tab.open(view="series", q="cpu_percent web", sort="value")
    names = page.locator("tbody .series-name")
    before = names.all_text_contents()
    page.locator("tbody a").nth(20).focus()
    page.locator("tbody tr").nth(20).hover()
    scroll = page.evaluate("scrollY")
    values = 30 + np.linspace(-1, 1, len(WEB))
    world.send({key: ([world.end + 1], [value]) for key, value in zip(WEB, values, strict=True)})
    tab.refresh()
    expect(page.get_by_text("Held still")).to_be_visible()
    assert names.all_text_contents() == before
    expect(page.locator("tbody a").nth(20)).to_be_focused()
    assert page.evaluate("scrollY") == scroll

    page.get_by_role("searchbox").click()
    tab.refresh()
    expect(names.first).to_have_text("cpu_percent host=web-37")
    page.evaluate("getSelection().selectAllChildren(document.querySelector('tbody .name'))")
    tab.refresh()
    assert page.evaluate("String(getSelection())") == "cpu_percent"


def test_an_incident_is_read_and_silenced_by_keyboard_alone(world, tab):
    page = tab.open(view="incidents", q="disk_wait")

    def tab_to(selector):
        for _ in range(40):
            page.keyboard.press("Tab")
            if page.evaluate("selector => document.activeElement.matches(selector)", selector):
                return
        raise AssertionError(f"Tab never reaches {selector}")

    tab_to("tbody a")
    page.keyboard.press("Enter")
    expect(page.locator("section.incident")).to_be_visible()
    tab.settled()
    tab_to("time-chart")
    tab.plot()
    page.keyboard.press("ArrowLeft")
    expect(page.locator(".spoken").first).to_contain_text(re.compile(r"Expected.*Value : 4\d.*Score"))
    wide = tab.chart()
    page.keyboard.press("+")
    assert tab.chart()["to"] - tab.chart()["from"] == pytest.approx((wide["to"] - wide["from"]) / 2, abs=2)

    tab_to(".heading .buttons button:nth-child(2)")
    page.keyboard.press("Enter")
    expect(page.locator(".preview")).to_contain_text("It matches 1 series, 1 firing.")
    tab_to("[type=password]")
    page.keyboard.type(f"{TOKEN}\n")
    expect(tab.section("Silences")).to_contain_text('disk_wait_seconds{host="db-3"}')
    expect(tab.button("Silence")).to_be_focused()
    tab.button("End").click()
    tab.button("End silence").click()
    expect(tab.section("Silences")).to_have_count(0)
    assert world.get("silences")["silences"] == []


def test_behind_a_proxy_with_a_path_and_a_login_of_its_own(world, new_tab):
    address = free_address()
    with proxy(address, world.url, "/tools/monitor"):
        tab = new_tab(f"http://{address}/tools/monitor", http_credentials=LOGIN)
        page = tab.open(series="batch_jobs")
        tab.button("Relearn").click()
        page.get_by_label("Token").fill("a guess")
        tab.button("Forget and relearn").click()
        expect(page.locator("dialog").get_by_role("alert")).to_have_text("The token is missing or wrong")
        page.get_by_label("Token").fill(TOKEN)
        tab.button("Forget and relearn").click()
        expect(page.get_by_text("Relearning 1 series.")).to_be_visible()
        tab.open(series=CPU)
        tab.plot()
        tab.open(view="series")

    with proxy(address, f"http://{free_address()}/", "/tools/monitor"):
        page.mouse.wheel(0, 2000)
        tab.refresh()
        expect(page.get_by_role("alert")).to_contain_text("does not answer: the server in between says 502")
        expect(page.get_by_role("alert")).to_be_in_viewport()
        expect(page.locator("tbody tr")).to_have_count(25)


def test_another_site_can_neither_act_nor_frame_the_page(world, tab):
    page = tab.open(view="silences")
    page.evaluate("token => sessionStorage.setItem(`token ${location.origin}/`, token)", TOKEN)
    address = free_address()
    with proxy(address, world.url, "/unused"):  # it stands for any other origin
        page.context.set_extra_http_headers({"Authorization": "Basic b24tY2FsbDpwcm94eS1wYXNzd29yZA=="})
        page.goto(f"http://{address}/")
        page.context.set_extra_http_headers({})
        attempts = """async ([url, token]) => {
            const post = (more) => fetch(url + "api/v1/silences", {method: "POST", body: '{"matcher": "x", "for": "1h"}', ...more});
            await post({mode: "no-cors", credentials: "include"});
            await post({headers: {"X-Monitor-Token": token}}).catch(() => {});
            const frame = document.body.appendChild(Object.assign(document.createElement("iframe"), {src: url}));
            await new Promise((loaded) => frame.onload = loaded);
        }"""  # noqa: E501
        page.evaluate(attempts, [world.url, TOKEN])
    assert world.get("silences")["silences"] == []
    assert any("frame-ancestors" in fault for fault in tab.faults)
    tab.faults.clear()


def test_what_if_offers_a_rule_that_loads_and_forgets_an_emptied_field(world, new_tab):
    tab = new_tab(world.url, permissions=["clipboard-read"])
    page = tab.open(series=LATENCY, what_if=1)
    expect(page.locator(".result")).to_contain_text("under the present rules")
    page.get_by_label("Sensitivity").fill("3")
    page.get_by_label("Least deviation", exact=True).fill("2G")
    page.get_by_label("Sensitivity").fill("")
    expect(page.locator("pre.rule")).not_to_contain_text("sensitivity")
    expect(page.locator(".result")).to_contain_text(re.compile("^0 alerts instead of [1-9]"))
    expect(tab.section("What if")).to_contain_text(re.compile(r"points that the monitor has kept from \d"))
    tab.button("Copy rule").click()
    copied = page.evaluate("navigator.clipboard.readText()")
    _, rule = parse_settings(yaml.safe_load(f"rules:\n  - match: other\n  {copied}")).rules
    assert rule.match.matches_key(LATENCY) and rule.min_deviation.absolute == 2e9


def test_a_span_comes_from_prometheus_but_only_for_the_monitors_own_series(
    new_tab, start_prometheus, tmp_path
):
    world = World(tmp_path)
    times = world.end - MINUTE * np.arange(3000)[::-1]
    values = np.where(times == world.end - DAY, 500, 10)
    prometheus = start_prometheus(history=openmetrics({"load": (times, values), "salary": (times, 1)}))
    world.settings["warm_start"] = {"url": prometheus.url}
    with world:
        world.send({"load": (times[-30:], values[-30:])})
        tab = new_tab(world.url)
        page = tab.open(series="load", **{"from": world.end - 7 * DAY, "to": world.end})
        expect(page.locator(".readout").first).to_contain_text("Highest 500")
        assert tab.chart()["ranges"][0]["time"]
        tab.open(series="load", **{"from": world.end - DAY - HOUR, "to": world.end - DAY + HOUR})
        assert set(np.diff(tab.chart()["stored"]["time"])) == {MINUTE}
        assert world.get("series/stored", series="salary", start=times[0], end=world.end)["points"] is None

        prometheus.kill()
        tab.open(series="load")
        expect(page.locator(".legend").first).to_contain_text("Cannot reach Prometheus")
        expect(page.locator(".readout").first).to_contain_text("Highest 10")


def test_a_tap_reads_a_value_a_swipe_across_zooms_and_one_upward_scrolls(world, new_tab):
    tab = new_tab(world.url, **PHONE)
    page = tab.open(series=CPU)
    tab.plot().tap()
    expect(page.locator(".hoverlayer").first).to_contain_text(re.compile(r"Expected.*Value : \d+"))
    touch = page.context.new_cdp_session(page)

    def swipe(right, down):
        box = tab.plot().bounding_box()
        x, y = box["x"] + 30, box["y"] + 120
        for kind, share in (("touchStart", 0), *(("touchMove", n / 4) for n in range(1, 5))):
            point = {"x": x + share * right, "y": y + share * down}
            touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [point]})
        touch.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})

    swipe(120, 0)
    page.wait_for_url(re.compile("from="))
    scroll, zoomed = page.evaluate("scrollY"), tab.address
    swipe(5, -100)
    wait_until(lambda: page.evaluate("scrollY") > scroll + 30, 20)
    assert tab.address == zoomed


@pytest.mark.parametrize("options", [{}, PHONE | {"color_scheme": "dark"}], ids=["desktop", "dark phone"])
def test_every_view_is_accessible_and_fits(world, new_tab, options):
    tab, flaws = new_tab(world.url, **options), []
    views = [{"view": name} for name in ("incidents", "series", "silences", "activity")]
    views += [
        {},
        {"problem": world.incident_of(CPU, 0)["id"]},
        {"series": CPU},
        {"series": LATENCY, "what_if": 1, "for": "10m", "week": 1},
    ]
    for view in views:
        tab.open(**view)
        if tab.page.locator("time-chart").count():
            tab.plot()
        flaws += tab.flaws()
    tab.button("Silence").click()
    tab.settled()
    assert flaws + tab.flaws() == []

"""Chromium works problems on a real daemon: their story, acting on them, and the monitor's own trouble."""

import re

import numpy as np
from playwright.sync_api import expect

from monitor.core.clock import DAY, HOUR, MINUTE, to_datetime
from tests.support.daemon import TOKEN, receiver
from tests.support.wait import wait_until
from tests.web.world import CPU, LATENCY, QUERIES, World, history


def confirm(tab, verb):
    dialog = tab.page.locator("dialog")
    if dialog.get_by_label("Token").count():
        dialog.get_by_label("Token").fill(TOKEN)
    dialog.get_by_role("button", name=verb, exact=True).click()
    expect(dialog).to_be_hidden()


def test_from_the_front_page_to_a_problems_story(world, tab):
    at = to_datetime(world.end - 20 * MINUTE).isoformat()
    world.post("changes", matcher='{host="db-3"}', note="release 1.42", at=at)
    world.post("changes", matcher='{host="elsewhere"}', note="unrelated", at=at)
    wait_until(lambda: world.pager.alerts(series=QUERIES) and len(world.get("changes")["changes"]) == 2)
    (alert, *_) = world.pager.alerts(series=QUERIES)
    listed = {incident["id"]: incident["problem"] for incident in world.get("incidents")["incidents"]}
    assert listed[alert["id"]] == world.get(f"problems/{alert['id']}")["id"]
    page = tab.open()
    expect(page).to_have_title(re.compile(r"^\(\d+\) Problems"))
    gravest = tab.section("Open").locator("tbody tr").first
    expect(gravest).to_contain_text(re.compile("critical.*db-3.*open.*pager sent"))
    tab.page.get_by_role("button", name="Show info").click()
    expect(tab.section("Recent").get_by_role("link", name="checkout").first).not_to_contain_text("expected")
    page.get_by_role("searchbox").fill('db_queries{host="db-3"}')
    expect(tab.section("Recent")).to_contain_text("No problem matches.")

    gravest.get_by_role("link").click()
    story = re.compile("Change: release 1.42.*disk_wait_seconds host=db-3 moved first.*pager sent")
    expect(tab.section("What happened")).to_contain_text(story)
    expect(tab.section("What happened")).not_to_contain_text("unrelated")
    expect(tab.section("Suspects").get_by_role("listitem").first).to_contain_text(
        re.compile("host=db-3.*usually")
    )
    tab.settled()
    charts = [tab.chart(position) for position in range(3)]
    assert len({(chart["from"], chart["to"]) for chart in charts}) == 1
    assert all(chart["marks"] == [world.end - 20 * MINUTE] and chart["points"]["time"] for chart in charts)

    tab.button("Silence").click()
    expect(page.locator(".preview")).to_contain_text("It matches 4 series, 3 firing.")
    page.get_by_label("From, if not now").fill(f"{to_datetime(world.end + DAY):%Y-%m-%dT%H:%M}")
    confirm(tab, "Silence")
    expect(tab.open(view="silences").locator("tbody")).to_contain_text("scheduled")
    tab.button("End").click()
    confirm(tab, "End silence")
    assert world.get("silences")["silences"] == []


def test_an_alerts_link_opens_its_own_incident(world, tab):
    (alert,) = wait_until(lambda: world.pager.alerts(series=CPU))
    tab.page.goto(alert["url"])
    expect(tab.page.locator("section.incident")).to_contain_text(re.compile("open.*Told.*pager sent"))
    tab.page.get_by_role("link", name="problem of 3 series").click()
    assert tab.address == {"problem": alert["problem"]}


def test_verdicts_are_given_and_withdrawn_in_place(world, tab):
    def verdicts():
        return {given["verdict"]: given for given in world.get("feedback")["verdicts"]}

    incident = world.incident_of(LATENCY, 3 * HOUR)
    page = tab.open(series=LATENCY, incident=incident["id"])
    tab.button("Wrong").click()
    confirm(tab, "Mark as wrong")
    assert wait_until(verdicts)["wrong"]["incident"] == incident["id"]
    expect(page.locator("section.incident")).to_contain_text("Marked aswrong")

    tab.open(series=LATENCY, **{"from": world.end - 2 * HOUR, "to": world.end})
    tab.plot().click()
    page.mouse.move(0, 0, steps=5)
    tab.button("Missed").click()
    confirm(tab, "Report")
    missed = wait_until(lambda: verdicts().get("missed"))
    assert abs(np.datetime64(missed["at"][:-1], "ms").astype(int) - (world.end - HOUR)) < MINUTE

    tab.open(problem=world.incident_of(CPU, 0)["id"])
    tab.button("Wrong").click()
    expect(page.locator(".preview")).to_contain_text(re.compile("It applies to 3 series.*symptoms together"))
    confirm(tab, "Mark as wrong")
    expect(page.get_by_text("Marked 3 alerts as wrong.")).to_be_visible()
    tab.open(view="activity")
    tab.section("Verdicts").get_by_role("row", name="whole problem").get_by_role("button").click()
    confirm(tab, "Withdraw verdict")
    assert [given["incident"] for given in world.get("feedback")["verdicts"]] == [incident["id"], None]
    expect(page.locator("main")).to_be_focused()


def test_it_says_when_nobody_is_told_and_a_restart_loses_nothing(new_tab, tmp_path, webhook):
    world = World(tmp_path)
    times, values = history(world.end)[CPU]
    with world:
        tab = new_tab(world.url)
        page = tab.open()
        expect(page.get_by_text("Nobody is being told.")).to_be_visible()
        expect(tab.section("Open")).to_contain_text("no all-clear")

        webhook.reply = 500
        world.settings["alerts"] = {"receivers": [receiver(webhook, name="pager")]}
        world.stop()
        world.start().send({CPU: (times[-900:], values[-900:])})
        wait_until(lambda: webhook.requests)
        tab.refresh()
        expect(page.get_by_role("alert")).to_contain_text("Alerts are not reaching pager")
        expect(page.locator("header")).to_contain_text("in trouble")
        webhook.reply = 200
        wait_until(lambda: "sent" in str(world.get("notifications")))

        world.stop()
        tab.refresh()
        expect(page.get_by_role("alert")).to_contain_text("The monitor does not answer")
        world.start()
        wait_until(lambda: world.get("incidents")["total"])
        page.goto(webhook.alerts(series=CPU)[0]["url"])
        expect(page.locator("section.incident")).to_contain_text("pager sent")
        tab.settled()
        assert tab.chart()["points"]["time"][-30:] == times[-30:].tolist()


def test_the_link_of_a_stopped_hosts_alert_opens_that_alert(new_tab, tmp_path, webhook):
    with World(tmp_path, {"alerts": {"receivers": [receiver(webhook)]}}) as world:
        times, random = world.end - MINUTE * np.arange(300)[::-1], np.random.default_rng(1)
        lengths = {
            f'metric_{n}{{host="h{host}"}}': 300 if host else 280 for n in range(8) for host in range(5)
        }
        world.send({key: (times[:length], random.normal(9, 1, length)) for key, length in lengths.items()})
        tab = new_tab(world.url)
        tab.page.goto(wait_until(lambda: webhook.alerts(kind="no_data"))[0]["url"])
        expect(tab.page.locator("section.incident")).to_contain_text(
            re.compile("No data.*problem of 8 series")
        )

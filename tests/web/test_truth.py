"""A real daemon goes through seeded mishaps. What it shows must be what was put in, and what was received."""

import re
from contextlib import suppress

import httpx
import numpy as np
import pytest
from playwright.sync_api import expect

from monitor.core.clock import MINUTE
from tests.support.daemon import receiver
from tests.support.wait import wait_until
from tests.support.webhook import Webhook
from tests.web.world import World

ZONES = {"h0": "a", "h1": "a", "h2": "b", "h3": "b", "h4": "a", "h5": "b"}
MISHAPS = ["outage", "refusal", "silence", "spike"]
CALM, EACH, LASTING = 240, 100, 25
"""In points, a minute apart."""


def keys_of(host):
    return [f'{name}{{host="{host}",zone="{ZONES[host]}"}}' for name in ("load", "queue", "threads")]


class Story:
    def __init__(self, world, receivers, random):
        self.world, self.receivers, self.sent = world, receivers, 0
        self.times = world.end - MINUTE * np.arange(CALM + EACH * len(MISHAPS))[::-1]
        self.values = {
            key: random.normal(50, 1, len(self.times)).round(2) for h in ZONES for key in keys_of(h)
        }

    def send(self, points):
        part = slice(self.sent, self.sent + points)
        present = {key: ~np.isnan(values[part]) for key, values in self.values.items()}
        self.world.send({k: (self.times[part][has], self.values[k][part][has]) for k, has in present.items()})
        self.sent += points

    def incidents(self, *statuses):
        pages = (self.world.get("incidents", status=status, limit=1000) for status in statuses)
        return [incident for page in pages for incident in page["incidents"]]

    def open_on(self, key):
        return wait_until(
            lambda: [i for i in self.incidents("firing") if i["series"] == key and i["problem"]]
        )[0]

    def agree(self):
        """Deliveries are under way meanwhile, so the two sides may take a moment to settle."""

        def settled():
            with suppress(AssertionError):
                return self.check_deliveries() is None

        try:
            wait_until(settled, 60)
        except TimeoutError:
            self.check_deliveries()

    def check_deliveries(self):
        incidents = self.incidents("firing", "resolved")
        for name in self.receivers:
            got = {alert["id"] for alert in self.receivers[name].alerts()}
            assert {i["id"] for i in incidents if i["notified"].get(name) == "sent"} == got
            for problem in self.world.get("problems", limit=1000)["problems"]:
                own = {i["id"] for i in incidents if i["problem"] == problem["id"]}
                assert (problem["notified"].get(name) == "sent") == bool(own & got)
        assert not any("zone-a" in i["notified"] for i in incidents if i["labels"]["zone"] != "a")
        firing = {i["series"] for i in incidents if i["status"] == "firing"}
        assert {line["series"] for line in self.world.get("series", state="firing")["series"]} == firing
        metrics = httpx.get(f"{self.world.url}metrics", trust_env=False).text
        exported = re.findall(r'^anomaly_firing\{metric="(\w+)",(.*)\} 1$', metrics, re.MULTILINE)
        assert {f"{name}{{{labels}}}" for name, labels in exported} == firing

    def check_chart(self, key):
        chart = self.world.get("series/chart", series=key, start=self.times[0], end=self.times[-1])
        points, places = chart["points"], np.searchsorted(self.times, chart["points"]["time"])
        assert points["value"] == pytest.approx(self.values[key][places], abs=1e-3)
        for before, after, joined in zip(places, places[1:], points["joined"][1:], strict=False):
            assert not (joined and np.isnan(self.values[key][before:after]).any())
        for missing in self.times[np.isnan(self.values[key])]:
            assert not any(
                t < missing < e for r in chart["ranges"] for t, e in zip(r["time"], r["end"], strict=True)
            )
        return set(places.tolist())


@pytest.mark.parametrize("seed", [1, 2])
def test_the_page_states_what_receivers_got_and_what_the_input_held(seed, tmp_path, new_tab):
    random = np.random.default_rng(seed)
    with Webhook() as everything, Webhook() as zone_a:
        receivers = [receiver(everything, name="all"), receiver(zone_a, name="zone-a", match='{zone="a"}')]
        world = World(tmp_path, {"alerts": {"receivers": receivers, "max_age": "1d"}, "groups": []})
        story, restart = Story(world, {"all": everything, "zone-a": zone_a}, random), random.choice(MISHAPS)
        hosts = {"refusal": "h0", "spike": "h2", "outage": random.choice(["h1", "h3"]), "silence": "h4"}
        with world:
            tab = new_tab(world.url)
            story.send(CALM)
            for mishap in random.permutation(MISHAPS).tolist():
                keys, onset = keys_of(hosts[mishap]), story.sent
                for key in keys if mishap == "outage" else keys[:1]:
                    story.values[key][onset : onset + LASTING] += np.nan if mishap == "outage" else 400
                story.values[keys[0]][onset + 3] *= 3
                zone_a.reply = 500 if mishap == "refusal" else 200
                if mishap == "silence":
                    silence = world.post("silences", matcher=f'{{host="{hosts[mishap]}"}}', **{"for": "1h"})
                story.send(LASTING - 5)
                incident = story.open_on(keys[0])
                assert (incident["kind"] == "no_data") == (mishap == "outage")
                told = {"refusal": "all sent.*zone-a failed", "silence": "all silenced"}.get(
                    mishap, "all sent"
                )
                page = tab.open(series=keys[0], incident=incident["id"])
                wait_until(
                    lambda told=told, page=page: (
                        tab.refresh() or re.search(told, page.text_content("section.incident"))
                    )
                )
                story.agree()
                assert incident["silenced"] == (mishap == "silence")
                assert world.get(f"problems/{incident['id']}")["silenced"] == (mishap == "silence")
                if ZONES[hosts[mishap]] != "a" or mishap in ("refusal", "silence"):
                    expect(page.locator("section.incident")).not_to_contain_text("zone-a sent")

                if mishap == restart:
                    before = story.open_on(keys[0])
                    world.stop()
                    world.start()
                    wait_until(lambda: world.get("status")["states"]["waiting"] >= 15)
                    assert world.get("status")["states"]["stopped"] == 0
                    after = story.open_on(keys[0])
                    assert [after[k] for k in ("id", "peak_score")] == [
                        before[k] for k in ("id", "peak_score")
                    ]
                    story.agree()

                story.send(EACH - LASTING + 5)
                wait_until(lambda id=incident["id"]: id in [i["id"] for i in story.incidents("resolved")])
                if mishap == "silence":
                    wait_until(lambda id=incident["id"]: world.get(f"problems/{id}")["status"] == "resolved")
                    world.delete(f"silences/{silence['id']}")
                zone_a.reply = 200
                story.agree()
                wanted = set(range(onset - 30, onset + LASTING + 10))
                wanted -= set(np.flatnonzero(np.isnan(story.values[keys[0]])).tolist())
                wait_until(lambda key=keys[0], wanted=wanted: wanted <= story.check_chart(key), 30)
            assert {alert["labels"]["host"] for alert in everything.alerts()} >= {"h0", "h2", hosts["outage"]}


def test_an_outage_inside_a_backlog_keeps_its_chart(tmp_path):
    with World(tmp_path) as world:
        story, keys = Story(world, {}, np.random.default_rng(1)), keys_of("h1")
        for key in keys:
            story.values[key][CALM : CALM + LASTING] = np.nan
        story.send(len(story.times))
        wait_until(
            lambda: set(keys) <= {i["series"] for i in story.incidents("resolved") if i["kind"] == "no_data"}
        )
        around = {*range(CALM - 30, CALM), *range(CALM + LASTING, CALM + LASTING + 25)}
        wait_until(lambda: around <= story.check_chart(keys[0]), 30)

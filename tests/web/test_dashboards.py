"""The Grafana dashboards under deploy/."""

import json
import re
import subprocess
import sys
import time
from pathlib import Path

from monitor.core.clock import to_datetime
from monitor.core.scores import Result
from tests.support.demo import Demo
from tests.support.prometheus import promtool
from tests.support.wait import wait_until
from tests.web.samples import NOW, Site, event

GRAFANA = Path(__file__).parents[2] / "deploy" / "grafana"
RANGE = 300


def files_in(folder):
    return {file.name: file.read_text(encoding="utf-8") for file in folder.glob("*.json")}


DASHBOARDS = [json.loads(text) for text in files_in(GRAFANA / "dashboards").values()]


def test_the_committed_dashboards_are_what_the_generator_writes(tmp_path):
    subprocess.run([sys.executable, GRAFANA / "generate.py", tmp_path], check=True, capture_output=True)
    assert len(files_in(tmp_path)) == 4
    assert files_in(tmp_path) == files_in(GRAFANA / "dashboards"), "run python deploy/grafana/generate.py"


def run(prometheus, target, variables):
    """Ask as Grafana would, and return the series that have numbers."""
    expression = re.sub(r"\$(\w+)", lambda name: variables[name[1]], target["expr"])
    if target.get("instant"):
        return [series for series in prometheus.query(expression) if series["value"][1] != "NaN"]
    now = time.time()
    answer = prometheus.get("/api/v1/query_range", query=expression, start=now - RANGE, end=now, step=1)
    return [series for series in answer["data"]["result"] if series["values"][-1][1] != "NaN"]


def test_every_query_returns_data_from_prometheus_scraping_the_demo(tmp_path, kafka, start_prometheus):
    demo = Demo(tmp_path, "--brokers", kafka.address)
    filling = Site()  # the demo may have no disk that is filling just now
    filling.update(Result(events=[event("disk", kind="limit", reaches_at=to_datetime(NOW))]))
    with demo, filling.serving():
        prometheus = start_prometheus([demo.address, filling.server.address])
        judged = "anomaly_firing == 1 and ignoring (detector) anomaly_detector_score"
        firing = wait_until(lambda: prometheus.query(judged))
        assert promtool("check", "metrics", stdin=demo.get("/metrics").text) == ""
        variables = {"__range": f"{RANGE}s", "__rate_interval": "60s"}
        variables |= {label: firing[0]["metric"][label] for label in ("metric", "job")}

        waiting = {}
        for live in DASHBOARDS:
            for variable in live["templating"]["list"]:
                if variable["type"] == "query":
                    metric, label = re.fullmatch(r"label_values\((\w+), (\w+)\)", variable["query"]).groups()
                    offered = prometheus.get(f"/api/v1/label/{label}/values", **{"match[]": metric})["data"]
                    assert variables[variable["name"]] in offered
            targets = [target for panel in live["panels"] for target in panel["targets"]]
            waiting |= {target["expr"]: target for target in targets + live["annotations"].get("list", [])}
        assert len(waiting) > 30

        def all_answered():  # a rate takes two scrapes
            for expression, target in list(waiting.items()):
                if run(prometheus, target, variables):
                    del waiting[expression]
            return not waiting

        try:
            wait_until(all_answered, timeout=60, interval=1)
        finally:
            assert list(waiting) == []

        (chart,) = (
            p for live in DASHBOARDS for p in live["panels"] if p["title"] == "Value and expected range"
        )
        several = prometheus.query("topk(1, count by (metric) (anomaly_score) > 1)")[0]["metric"]
        drawn = [run(prometheus, target, variables | several) for target in chart["targets"]]
    assert len({str(series["metric"]) for answer in drawn for series in answer}) == 1

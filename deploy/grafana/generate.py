"""Writes the Grafana dashboards: `python deploy/grafana/generate.py [FOLDER]`."""

import sys
from pathlib import Path
from string import ascii_uppercase
from typing import Any

from grafana_foundation_sdk.builders import common, dashboard, prometheus, stat, table, timeseries
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models import common as kinds
from grafana_foundation_sdk.models import dashboard as models
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

TAG = "anomaly-monitor"
SOURCE = kinds.DataSourceRef(type_val="prometheus", uid="${datasource}")
FULL, HALF, THIRD = 24, 12, 8

# Grafana adds the ad hoc filters to every selector, and escapes them and `$metric`.
METRIC = '{metric=~"$metric"}'
ONE_METRIC = '{metric="$metric"}'
JOB = '{job="$job"}'


def fleet() -> dashboard.Dashboard:
    score = merged(f"anomaly_score{METRIC}")
    firing = merged(f"anomaly_firing{METRIC}")
    highest = f"topk(10, {peak(METRIC)})"
    return assemble(
        "anomaly-fleet",
        "Anomalies: fleet",
        [label_variable("metric", "anomaly_firing").multi(True).include_all(True).all_value(".*"), filters()],
        figure("Firing", f"sum({firing})", alarm=1),
        figure("Series exported", f"count({firing})"),
        figure("Highest score", f"max({score})", alarm=1).decimals(2),
        figure("Metrics affected", f"sum(max by (metric) ({firing}))", alarm=1),
        listing("Firing now", f"({score} and {firing} == 1) or {firing} == 1", "Score")
        .description("A series that fires for want of data has no score, and shows 1.")
        .no_value("Nothing is firing")
        .span(HALF),
        listing("Highest scores in this time range", highest, "Highest score").span(HALF),
        graph("Firing series, by metric", {"{{metric}}": f"sum by (metric) ({firing}) > 0"})
        .stacking(common.StackingConfig().mode(kinds.StackingMode.NORMAL))
        .line_interpolation(kinds.LineInterpolation.STEP_AFTER)
        .decimals(0)
        .no_value("Nothing fired")
        .span(HALF),
        scores(
            "The ten highest-scoring series", {"__auto": f"{held('anomaly_score', METRIC)} and {highest}"}
        ).span(HALF),
    )


def problems() -> dashboard.Dashboard:
    """Apart from the fleet's, whose label filters would empty every `monitor_*` metric."""
    open_now = f"monitor_problems_open{JOB}"
    left = f"{merged('anomaly_limit_reached_timestamp_seconds')} - time()"
    verdicts = f"max by (verdict) (monitor_verdicts{JOB})"

    def counts(title: str, queries: dict[str, str]) -> timeseries.Panel:
        return graph(title, queries).line_interpolation(kinds.LineInterpolation.STEP_AFTER).decimals(0)

    def hourly(selector: str, by: str = "") -> str:
        return f"sum by ({by}) (increase({selector}[1h]))"

    sent = hourly('monitor_deliveries_total{job="$job",outcome="sent"}', "receiver")
    held_back = (
        'sum by (state) (monitor_series{job="$job",state=~"feedback|muted|too_small|wrong_direction"})'
    )
    return assemble(
        "anomaly-problems",
        "Anomalies: problems, limits and feedback",
        [label_variable("job", "monitor_series_exported")],
        figure("Critical problems", 'sum(monitor_problems_open{job="$job",severity="critical"})', alarm=1),
        figure("Warnings", 'sum(monitor_problems_open{job="$job",severity="warning"})', alarm=1),
        figure("Limit alerts", 'sum(monitor_incidents_open{job="$job",kind="limit"})', alarm=1),
        figure("Receivers that fail", f"sum(1 - monitor_receiver_up{JOB})", alarm=1),
        counts("Open problems, by severity", {"{{severity}}": f"sum by (severity) ({open_now})"})
        .description("Critical problems do harm. Info problems are recorded, but not sent to people.")
        .override_by_name("critical", styled({"color": fixed("red")}))
        .override_by_name("warning", styled({"color": fixed("orange")}))
        .override_by_name("info", styled({"color": fixed("blue")})),
        counts(
            "Firing series, by role", {"{{role}}": f"sum by (role) (monitor_series_firing{JOB})"}
        ).description(
            "Health, errors, latency and traffic are what users feel. The others help to find the cause."
        ),
        counts("New problems in the last hour", {"problems": hourly(f"monitor_problems_total{JOB}")}),
        counts("Notifications in the last hour", {"{{receiver}}": sent}),
        listing("Time left before a limit", left, "Time left", order="sort")
        .description(
            "Series with an open limit alert. A negative time says how long ago the limit was reached."
        )
        .no_value("No series is near its limit")
        .thresholds(thresholds(None))
        .override_by_name("Time left", styled({"unit": "dtdurations", "decimals": 1}))
        .span(FULL - THIRD)
        .height(8),
        counts("Verdicts in force", {"{{verdict}}": verdicts}),
        counts("Unusual series that are held back", {"{{state}}": held_back}),
        counts("Silences in force", {"silences": f"sum(monitor_silences{JOB})"}),
    )


def one_series() -> dashboard.Dashboard:
    chosen = f"topk(1, {peak(ONE_METRIC)})"

    def level(name: str) -> str:
        return f"{merged(f'anomaly_{name}{ONE_METRIC}')} and {chosen}"

    band = {"color": fixed("blue"), "custom.lineWidth": 0}
    dashed = {"color": fixed("text"), "custom.lineStyle": {"fill": "dash", "dash": [4, 6]}}
    incidents = (
        dashboard.AnnotationQuery()
        .name("Incidents")
        .datasource(SOURCE)
        .enable(True)
        .icon_color("red")
        .expr(f"{held('anomaly_firing', ONE_METRIC)} == 1 and {chosen}")
        .title_format("{{metric}} is firing")
    )

    def detector(name: str, title: str, meaning: str) -> timeseries.Panel:
        scored = held("anomaly_detector_score", f'{{metric="$metric",detector="{name}"}}')
        return graph(title, {name: f"{scored} and ignoring (detector) {chosen}"}).description(meaning)

    return assemble(
        "anomaly-series",
        "Anomalies: one series",
        [label_variable("metric", "anomaly_firing"), filters()],
        listing("The series shown", chosen, "Highest score")
        .description("Of the series that the metric and filters select, the one with the highest score.")
        .height(4),
        lines(
            "Value and expected range",
            {name: level(name) for name in ("value", "expected", "upper", "lower")},
        )
        .override_by_name("value", styled({"color": fixed("blue"), "custom.lineWidth": 2}))
        .override_by_name("expected", styled(dashed))
        .override_by_name("upper", styled(band | {"custom.fillBelowTo": "lower", "custom.fillOpacity": 18}))
        .override_by_name("lower", styled(band))
        .span(FULL)
        .height(12),
        scores("Score", {"score": f"{held('anomaly_score', ONE_METRIC)} and {chosen}"}),
        detector(
            "lof",
            "Local outlier factor",
            "About 1 is familiar. It rises as a departure is unlike earlier ones.",
        ),
        detector("iforest", "Isolation forest", "Higher is rarer, up to 1.").max(1),
        listing("Other series of this metric", f"topk(100, {peak(ONE_METRIC)})", "Highest score").description(
            "To chart one, filter for its label values with the magnifier in their cells."
        ),
    ).annotation(incidents)


def health() -> dashboard.Dashboard:
    def rate(name: str) -> str:
        return f"rate({name}{JOB}[$__rate_interval])"

    def rates(name: str, *labels: str, prefix: str = "") -> dict[str, str]:
        legend = " ".join(f"{{{{{label}}}}}" for label in labels)
        return {prefix + legend: f"sum by ({', '.join(labels)}) ({rate(name)})"}

    def levels(name: str, label: str) -> dict[str, str]:
        return {f"{{{{{label}}}}}": f"sum by ({label}) ({name}{JOB})"}

    refusals = {
        **rates("monitor_messages_refused_total", "reason", prefix="messages: "),
        **rates("monitor_points_refused_total", "reason", prefix="points: "),
        "points: past the lateness allowance": f"sum({rate('monitor_points_late_total')})",
        "messages: lost to retention": f"sum({rate('monitor_messages_lost_total')})",
    }
    tiles = [
        figure("Replicas not ready", f"count(up{JOB}) - (sum(monitor_ready{JOB}) or vector(0))", alarm=1),
        figure("Pipeline alerts", f"sum(monitor_pipeline_firing{JOB})", alarm=1),
        figure("Lag", f"max(monitor_lag_seconds{JOB})", alarm=300).unit("s"),
        figure("Series", f"sum(monitor_series{JOB})"),
        figure("Series not exported", f"sum(monitor_series_omitted{JOB})"),
        figure("Undelivered alerts", f"sum(monitor_alerts_undelivered{JOB})", alarm=100),
    ]
    return assemble(
        "anomaly-health",
        "Anomalies: the monitor's health",
        [label_variable("job", "monitor_series_exported")],
        *(tile.span(FULL // len(tiles)) for tile in tiles),
        graph("Points a second", rates("monitor_points_total", "instance")),
        graph("Lag", levels("monitor_lag_seconds", "instance")).unit("s"),
        graph("Unread messages", levels("monitor_lag_messages", "topic")),
        graph("Refused, late and lost, a second", refusals),
        graph("Series by state", levels("monitor_series", "state")),
        graph("Refits a second", rates("monitor_refits_total", "kind")),
        graph("Open incidents", levels("monitor_incidents_open", "kind")).decimals(0),
        graph("Pipeline alerts by cause", levels("monitor_pipeline_firing", "cause")).decimals(0),
        graph("Deliveries a second", rates("monitor_deliveries_total", "receiver", "outcome")),
        graph("CPU", rates("process_cpu_seconds_total", "instance")).unit("percentunit"),
        graph("Memory", levels("process_resident_memory_bytes", "instance")).unit("bytes"),
        graph("Scrape time", levels("scrape_duration_seconds", "instance")).unit("s"),
    )


def merged(expression: str) -> str:
    """A series stays one series when it moves to another replica."""
    return f"max without (instance, job) ({expression})"


def held(name: str, selector: str) -> str:
    """A spike stays in sight however far the graph is zoomed out."""
    return merged(f"max_over_time({name}{selector}[$__rate_interval])")


def peak(selector: str) -> str:
    """Pinned to the range's end, so that `topk` picks the same series at every step."""
    return merged(f"max_over_time(anomaly_score{selector}[$__range] @ end())")


def assemble(uid: str, title: str, variables: list[Any], *panels: Any) -> dashboard.Dashboard:
    others = dashboard.DashboardLink("Dashboards").type(models.DashboardLinkType.DASHBOARDS).tags([TAG])
    board = (
        dashboard.Dashboard(title)
        .uid(uid)
        .tags([TAG])
        .time("now-3h", "now")
        .refresh("30s")
        .tooltip(models.DashboardCursorSync.CROSSHAIR)
        .link(others.keep_time(True).placement(None))
        .variables(
            [dashboard.DatasourceVariable("datasource").label("Data source").type("prometheus"), *variables]
        )
    )
    for number, panel in enumerate(panels, 1):
        board.with_panel(panel.id(number).datasource(SOURCE))
    return board


def label_variable(label: str, metric: str) -> dashboard.QueryVariable:
    return (
        dashboard.QueryVariable(label)
        .label(label.capitalize())
        .datasource(SOURCE)
        .query(f"label_values({metric}, {label})")
        .refresh(models.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(models.VariableSort.ALPHABETICAL_ASC)
    )


def filters() -> dashboard.AdHocVariable:
    return dashboard.AdHocVariable("filters").label("Labels").datasource(SOURCE)


def query(expression: str, position: int = 0) -> prometheus.Dataquery:
    return prometheus.Dataquery().datasource(SOURCE).ref_id(ascii_uppercase[position]).expr(expression)


def figure(title: str, expression: str, alarm: float | None = None) -> stat.Panel:
    return (
        stat.Panel()
        .title(title)
        .with_target(query(expression).instant())
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
        .graph_mode(kinds.BigValueGraphMode.NONE)
        .thresholds(thresholds(alarm))
        .span(FULL // 4)
        .height(4)
    )


def graph(title: str, queries: dict[str, str]) -> timeseries.Panel:
    return lines(title, queries).fill_opacity(10).min(0)


def lines(title: str, queries: dict[str, str]) -> timeseries.Panel:
    """`queries` maps each legend to its expression."""
    legend = common.VizLegendOptions().show_legend(True).display_mode(kinds.LegendDisplayMode.LIST)
    return (
        timeseries.Panel()
        .title(title)
        .targets([query(queries[text], i).range().legend_format(text) for i, text in enumerate(queries)])
        .legend(legend.placement(kinds.LegendPlacement.BOTTOM))
        .tooltip(common.VizTooltipOptions().mode(kinds.TooltipDisplayMode.MULTI))
        .show_points(kinds.VisibilityMode.NEVER)
        .span(THIRD)
        .height(8)
    )


def scores(title: str, queries: dict[str, str]) -> timeseries.Panel:
    line = common.GraphThresholdsStyleConfig().mode(kinds.GraphThresholdsStyleMode.DASHED)
    return graph(title, queries).thresholds(thresholds(1)).thresholds_style(line).axis_soft_max(1.5)


def listing(title: str, expression: str, heading: str, order: str = "sort_desc") -> table.Panel:
    columns = {
        "excludeByName": {"Time": True},
        "indexByName": {"metric": 0},
        "renameByName": {"Value": heading},
    }
    parameters = "var-metric=${__value.raw:percentencode}&${datasource:queryparam}&${__url_time_range}"
    link = {"title": "Chart this metric's highest-scoring series", "url": f"/d/anomaly-series?{parameters}"}
    return (
        table.Panel()
        .title(title)
        .with_target(query(f"{order}({expression})").instant().format(PromQueryFormat.TABLE))
        .with_transformation(models.DataTransformerConfig(id_val="organize", options=columns))
        .show_header(True)
        .thresholds(thresholds(1))
        .override_by_name(heading, styled({"decimals": 2, "custom.cellOptions": {"type": "color-text"}}))
        .override_by_name("metric", styled({"links": [link]}))
        .span(FULL)
        .height(9)
    )


def thresholds(alarm: float | None) -> dashboard.ThresholdsConfig:
    steps = [models.Threshold(color="text" if alarm is None else "green")]
    if alarm is not None:
        steps.append(models.Threshold(value=alarm, color="red"))
    return dashboard.ThresholdsConfig().mode(models.ThresholdsMode.ABSOLUTE).steps(steps)


def fixed(color: str) -> dict[str, str]:
    return {"mode": "fixed", "fixedColor": color}


def styled(properties: dict[str, Any]) -> list[models.DynamicConfigValue]:
    return [models.DynamicConfigValue(id_val=name, value=value) for name, value in properties.items()]


if __name__ == "__main__":
    folder = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).with_name("dashboards")
    for built in (fleet().build(), problems().build(), one_series().build(), health().build()):
        text = JSONEncoder(sort_keys=True, indent=2).encode(built)
        (folder / f"{built.uid}.json").write_text(f"{text}\n", encoding="utf-8")

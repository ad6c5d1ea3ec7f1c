"""`monitor demo`."""

from typing import Any

import click

from monitor.cli import options

_TOPIC = "monitor-demo"


# The brokers, topic and webhook have no variables here: those of a real deployment must not get made-up data.
@options.main.command()
@click.option(
    "--brokers", metavar="HOST:PORT", help="Pass the points through a temporary topic on this Kafka."
)
@click.option("--webhook", metavar="URL", help="Also send the alerts here.")
@options.listen
@options.token
@click.option(
    "--traffic-only", is_flag=True, help="Only write the points to Kafka, for `monitor run` to read."
)
@click.option("--topic", metavar="NAME", help=f"Where --traffic-only writes; {_TOPIC} by default.")
def demo(
    brokers: str | None, webhook: str | None, traffic_only: bool, topic: str | None, **http: Any
) -> None:
    """Watch a built-in fleet with planted incidents. Needs no broker, and keeps no state."""
    if traffic_only and not brokers:
        raise click.UsageError("--traffic-only needs --brokers")
    if traffic_only and webhook:
        raise click.UsageError("--traffic-only makes no alerts for --webhook")
    if topic and not traffic_only:
        raise click.UsageError(
            "--topic goes with --traffic-only; otherwise the demo makes a topic of its own"
        )

    from monitor.daemon.logs import configure_logging
    from monitor.demo.show import send_traffic, show

    configure_logging("error", "text")
    if traffic_only:
        send_traffic(options.settings(None, brokers=brokers, topic=topic or _TOPIC).kafka)
    else:
        served = {f"http.{name}": value for name, value in http.items()}
        show({"kafka.brokers": brokers, "alerts.webhook": webhook, **served})

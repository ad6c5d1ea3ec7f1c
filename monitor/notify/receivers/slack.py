"""Slack's incoming webhooks."""

import re
from typing import Any

from monitor.config.alerts import Slack
from monitor.core.text import clip
from monitor.notify.notification import Notification
from monitor.notify.receivers.http import HttpSender, safe_links

_LISTED = 10
_IN_A_DIGEST, _LINES, _BRIEF = 150, 14, 200
"""Past the first few, a digest's problems are brief lines, several to a section."""
_SECTION_LENGTH = 3000
_ESCAPES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})
_HALF_AN_ESCAPE = re.compile(r"&\w*$")
_ICONS = {"critical": "🔴", "warning": "🟠", "info": "🔵"}


class SlackSender(HttpSender[Slack]):
    """Users' text goes in plain-text objects, where no markup, link or mention is read."""

    spacing = 1.0

    def send(self, notification: Notification) -> None:
        first = notification.ranked[0] if notification.reports else None
        icon = "📋" if not first else "✅" if first.over else _ICONS[first.severity]
        title = _escaped(f"{icon} {notification.title}")
        blocks = [_section(title)]
        if report := notification.only:
            blocks.append(_context(report.byline, report.links))
        lines = notification.lines(_IN_A_DIGEST if notification.digest else _LISTED)
        whole = _LISTED if notification.digest else len(lines)
        for line, url in lines[:whole]:
            blocks += [_section(_escaped(line))] + [_context("details:", {"chart": url})] * bool(url)
        brief = [_escaped(line, _BRIEF) for line, _ in lines[whole:]]
        blocks += [_section("\n".join(brief[at : at + _LINES])) for at in range(0, len(brief), _LINES)]
        self.post({"text": title, "mrkdwn": False, "unfurl_links": False, "blocks": blocks})


def _escaped(text: str, length: int = _SECTION_LENGTH) -> str:
    escaped = clip(text, length).translate(_ESCAPES)
    return escaped if len(escaped) <= length else _HALF_AN_ESCAPE.sub("", escaped[: length - 1]) + "…"


def _section(escaped: str) -> dict[str, Any]:
    return {"type": "section", "text": {"type": "plain_text", "text": escaped, "emoji": False}}


def _context(text: str, links: dict[str, str | None]) -> dict[str, Any]:
    shown = (f"<{url.translate(_ESCAPES)}|{label.lower()}>" for label, url in safe_links(links).items())
    element = {"type": "mrkdwn", "text": " · ".join([text, *shown]), "verbatim": True}
    return {"type": "context", "elements": [element]}

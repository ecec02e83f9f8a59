"""Fills in the HTML templates. Users' text is escaped, and so stays text."""

from typing import Any

import jinja2


def render(template: str, **values: Any) -> str:
    loader = jinja2.PackageLoader("fleetnet.reports")
    templates = jinja2.Environment(
        loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    return templates.get_template(template).render(values)

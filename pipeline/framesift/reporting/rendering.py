"""Filling a page's template. Jinja escapes what goes into markup, and the scripts only ever set text."""

from typing import Any

import jinja2

from framesift.console import offset


def render(page: str, **values: Any) -> bytes:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("framesift.reporting", "pages"), autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.filters["offset"] = offset
    return environment.get_template(page).render(values).encode()

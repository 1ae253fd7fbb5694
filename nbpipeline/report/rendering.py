"""Templates to HTML. Every value is escaped, and a page may load nothing at all."""

import base64
import hashlib
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from nbpipeline.report import decision, trends, wording

_STYLE, _SCRIPT = (
    (files(__package__) / "templates" / name).read_text("utf-8") for name in ("page.css", "page.js")
)


def _source(inline: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(inline.encode()).digest()).decode()}'"


# Only the one style sheet and the one script may run, whatever the data holds.
CONTENT_SECURITY_POLICY = (
    f"default-src 'none'; style-src {_source(_STYLE)}; script-src {_source(_SCRIPT)}; "
    "form-action 'self'; base-uri 'none'"
)

_templates = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.globals.update(
    style=Markup(_STYLE), script=Markup(_SCRIPT), policy=CONTENT_SECURITY_POLICY
)
_templates.filters.update(
    day=wording.day,
    days=wording.days,
    moment=wording.moment,
    shorten=wording.shorten,
    cell=wording.cell,
    factor=wording.factor,
    probability=wording.probability,
    at_cut_off=decision.at_cut_off,
    whole=wording.count,
    counted=wording.counted,
    decimal=wording.decimal,
    signed=wording.signed,
    percent=wording.percent,
    severity=trends.severity,
    sparkline=trends.sparkline,
)


def render_page(template: str, *, root: str | None, **values: object) -> str:
    """`root` is the URL path that the pages are served under, or None in a file, which has none."""
    return _templates.get_template(f"{template}.html").render(root=root, **values)

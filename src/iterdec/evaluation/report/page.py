"""From findings to the page. Everything that reaches a template is escaped, except charts."""

import base64
import hashlib
from collections.abc import Sequence

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from iterdec.core.errors import counted
from iterdec.core.terminal import printable
from iterdec.core.version import __version__
from iterdec.evaluation.report import charts
from iterdec.evaluation.report.comparisons import comparisons
from iterdec.evaluation.report.findings import Findings
from iterdec.evaluation.report.marking import bare, clipped
from iterdec.evaluation.scores import percent


def render(runs: Sequence[Findings]) -> str:
    loader = PackageLoader("iterdec.evaluation.report")
    environment = Environment(
        loader=loader,
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_spelt_out,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"number": "{:,.0f}".format, "percent": percent, "bare": bare}
    environment.filters["side"] = lambda text: clipped(text.replace(" ", "␣"), 16)
    environment.globals.update(charts=charts, counted=counted)
    script = Markup(loader.get_source(environment, "viewer.js")[0])
    return environment.get_template("page.html").render(
        runs=runs,
        comparisons=comparisons(runs),
        version=__version__,
        style=Markup(loader.get_source(environment, "style.css")[0]),
        script=script,
        script_digest=Markup(base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()),
    )


def _spelt_out(value: object) -> object:
    """Control characters would be invisible, or would reorder the text around them."""
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value

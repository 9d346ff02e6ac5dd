"""A document as Markdown, or as one HTML file that needs no script and loads nothing."""

import re
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from monitor.printable import printable
from monitor.reports.period_report.document import Document

CONTENT_SECURITY_POLICY = "default-src 'none'; style-src 'unsafe-inline'"

_BAR_LETTERS = 10
_EIGHTHS = " ▏▎▍▌▋▊▉"
# What Markdown, or GitHub's additions to it, would obey. Inside a word, `_` is only a letter.
_MARKDOWN = re.compile(
    r"[\\`*\[\]<>|&~#$@]|(?<![^\W_])_|_(?![^\W_])|:(?=//|\w+:)|(?<=www)\.", re.IGNORECASE
)


def as_html(document: Document) -> str:
    template = _environment(html=True).get_template("report.html.j2")
    return template.render(document=document, policy=CONTENT_SECURITY_POLICY)


def as_markdown(document: Document) -> str:
    return _environment(html=False).get_template("report.md.j2").render(document=document)


@cache
def _environment(html: bool) -> Environment:
    """Every value that a template writes is escaped, so none can be forgotten."""
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=html,
        finalize=_for_html if html else _for_markdown,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["bar"] = _bar
    return environment


def _for_html(value: object) -> object:
    if isinstance(value, float):  # a place in a chart
        return f"{value:.2f}"
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _for_markdown(value: object) -> str:
    return _MARKDOWN.sub(r"\\\g<0>", printable(str(value)))


def _bar(length: float) -> str:
    """Markdown's chart. Any rate above zero has a mark."""
    whole, eighths = divmod(max(round(length * _BAR_LETTERS * 8), length > 0), 8)
    return ("█" * whole + _EIGHTHS[eighths]).rstrip()

"""A report's data, scripts and style as one HTML file that loads nothing."""

import base64
import hashlib
import json
from pathlib import Path
from string import Template
from typing import Any

from robotd.logs import plain
from robotd.web.assets import STATIC, STRICT_POLICY

_SCRIPTS = ("page.js", "axes.js", "shapes.js", "plot.js", "report.js")
_MARK = b'<meta name="generator" content="robotd report">'


def render(data: dict[str, Any]) -> bytes:
    script = "\n".join((STATIC / name).read_text("utf-8") for name in _SCRIPTS)
    style = (STATIC / "style.css").read_text("utf-8")
    page = Template((STATIC / "report.template").read_text("utf-8")).substitute(
        policy=f"{STRICT_POLICY}; script-src {_hash(script)}; style-src {_hash(style)}",
        script=script,
        style=style,
        # With no "<" in it, nothing can end the element that holds it.
        data=json.dumps(plain(data), separators=(",", ":")).replace("<", "\\u003c"),
    )
    return page.encode()


def is_report(path: Path) -> bool:
    with path.open("rb") as file:
        return _MARK in file.read(200)


def _hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"

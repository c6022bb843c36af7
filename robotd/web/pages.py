"""What the dashboard and the report share: static files, a security policy, and demons' captions."""

import base64
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from robotd.compiler.catalog import AXIS_FIELDS, Catalog, label_of
from robotd.config.agent import DemonConfig, Generator

STATIC = Path(__file__).parent / "static"
# Trusted types make the browser refuse any string that a script would turn into markup.
STRICT_POLICY = (
    "default-src 'none'; img-src data:; base-uri 'none'; form-action 'none'; "
    "require-trusted-types-for 'script'"
)


def pack(values: ArrayLike) -> str:
    with np.errstate(over="ignore"):
        return base64.b64encode(np.asarray(values, "<f4").tobytes()).decode()


_SYMBOLS = {"pi": "π", "goal": "goal", "beta": "β", "horizon_s": "horizon_s", "r": "r", "z": "z"}


class Question(NamedTuple):
    caption: str
    on_policy: bool
    signals: dict[str, str]  # a label for each of r and z that the demon has


def question_of(
    declarations: Mapping[str, DemonConfig], catalog: Catalog, demon: int, period_s: float
) -> Question:
    family = catalog.family_of(demon)
    declared, positions = declarations[family.name], family.positions(demon)
    terms = {axis.key: axis.label(positions[axis.key]) for axis in family.axes}
    for key, field in AXIS_FIELDS.items():
        value = getattr(declared, field)
        if isinstance(value, str | float | int) and (value or key == "beta"):
            terms[key] = label_of(value)
    parts = [
        f"{symbol} = {terms[key]}{_horizon(key, terms[key], period_s)}"
        for key, symbol in _SYMBOLS.items()
        if key in terms
    ]
    sources = {"z": terms.get("goal") or terms.get("z"), "r": terms.get("r")}
    signals = {key: f"{key}: {text}" for key, text in sources.items() if text}
    on_policy = terms["pi"] == "behavior" and not isinstance(declared.pi, Generator)
    return Question(" · ".join(parts), on_policy, signals)


def _horizon(key: str, text: str, period_s: float) -> str:
    try:
        return f" ({float(f'{period_s / float(text):.2g}'):g} s)" if key == "beta" else ""
    except (ValueError, ZeroDivisionError):
        return ""

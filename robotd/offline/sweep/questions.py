"""Tells whether two configs ask the same of their demons, so that their errors can be compared."""

import json
import re
from collections.abc import Sequence
from typing import Any

from robotd.config.schema import Config

_QUESTION = ("pi", "beta", "z", "r", "goal")


def asked(config: Config, families: Sequence[str], *, emulated: bool) -> str:
    """All that decides the true returns of these families, and nothing that only shapes learning."""
    sections = config.model_dump(mode="json", warnings=False)
    demons = {name: {key: demon[key] for key in _QUESTION} for name, demon in sections["demons"].items()}
    parts: dict[str, Any] = {"demons": {name: demons.get(name) for name in families}}
    parts["rate_hz"] = config.loop.rate_hz
    if emulated:
        parts |= {name: sections[name] for name in ("behavior", "actions", "sim", "robot", "safety")}
    # A generator that names no signals draws on those of the features.
    if any(isinstance(part, dict) and part.get("of", {}) is None for part in _values(parts["demons"])):
        parts["palette"] = [group["tiles"] for group in sections["features"] or ()]
    unused = {
        (section, name): definition
        for section, entries in (sections | {"demons": demons}).items()
        if section in ("signals", "policies", "options", "learners", "demons")
        for name, definition in entries.items()
    }
    while used := [(section, name) for section, name in unused if _mentions(parts, name)]:
        parts |= {f"{section}.{name}": unused.pop((section, name)) for section, name in used}
    return json.dumps(parts, sort_keys=True)


def _values(demons: dict[str, Any]) -> list[Any]:
    return [value for demon in demons.values() if demon for value in demon.values()]


def _mentions(part: Any, name: str) -> bool:
    if isinstance(part, dict):
        return name in part or _mentions(list(part.values()), name)
    if isinstance(part, list):
        return any(_mentions(item, name) for item in part)
    return isinstance(part, str) and bool(re.search(rf"(?<!\w){re.escape(name)}(?!\w)", part))

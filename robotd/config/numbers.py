"""Numbers as people type them, in configs and in tables."""

import re

PLAIN_NUMBER = re.compile(r"[-+]?(\d+(_\d+)*(\.\d*)?|\.\d+)([eE][-+]?\d+)?", re.ASCII)
COMMA_NUMBER = re.compile(r"[-+]?\d*,\d+([eE][-+]?\d+)?", re.ASCII)
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}", re.ASCII)


def could_be_thousands(text: str) -> bool:
    """Whether the one mark in a number such as 1,500 might group digits and not begin a fraction."""
    return _THOUSANDS.fullmatch(text) is not None


def both_readings(text: str) -> str:
    return f"'{text}' could mean {text.replace(',', '.')} or {re.sub('[.,]', '', text)}"

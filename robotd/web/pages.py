"""What the dashboard and the report share: static files, a security policy, and the packing of numbers."""

import base64
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

STATIC = Path(__file__).parent / "static"
# Trusted types make the browser refuse any string that a script would turn into markup.
STRICT_POLICY = (
    "default-src 'none'; img-src data:; base-uri 'none'; form-action 'none'; "
    "require-trusted-types-for 'script'"
)


def pack(values: ArrayLike) -> str:
    with np.errstate(over="ignore"):
        return base64.b64encode(np.asarray(values, "<f4").tobytes()).decode()

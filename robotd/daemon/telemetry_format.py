"""What a daemon and a dashboard send each other.

The daemon sends messages in pieces: a line of JSON, then a body. The dashboard sends only lists of demons.
"""

import json
import struct
from collections.abc import Sequence
from typing import Any, Literal

from robotd.logs import plain

# about: opens a connection and follows a reload; its body is the config's text.
# ticks: the latest few; float32 [tick, ROBOT_COLUMNS + signals], then float32 [demon, 4, tick].
# demons: a slice of the whole horde; float32 [DEMON_COLUMNS, demon].
Kind = Literal["about", "ticks", "demons"]

ROBOT_COLUMNS = ("tick_ms", "missed", "action")
DEMON_COLUMNS = ("prediction", "progress", "surprise")
MOST_FOLLOWED = 24
MAX_REQUEST_BYTES = 4 * (1 + MOST_FOLLOWED)


def encode(kind: Kind, head: dict[str, Any], *body: bytes) -> bytes:
    return b"".join((json.dumps([kind, plain(head)]).encode(), b"\n", *body))


def decode(message: bytes) -> tuple[Kind, dict[str, Any], bytes]:
    line, _, body = message.partition(b"\n")
    kind, head = json.loads(line)
    return kind, head, body


def encode_request(generation: int, demons: Sequence[int]) -> bytes:
    """A reload renumbers the demons, so the request says which `about` its numbers come from."""
    return struct.pack(f"<{1 + len(demons)}I", generation, *demons)


def decode_request(request: bytes) -> tuple[int, list[int]]:
    generation, *demons = struct.unpack(f"<{len(request) // 4}I", request)
    return generation, demons

"""The parsers take any chunking, and recover from any garbage."""

import struct

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from robotd.protocol.profile import load_profile
from robotd.robot.imu import RvcParser, WitParser
from robotd.robot.open_interface.stream import StreamParser


def base_frame(number):
    body = struct.pack(">BB B10s Bh BH", 19, 17, 1, bytes([19, 17, 1] * 3), 41, number, 43, 0x1311)
    return body + bytes([-sum(body) & 0xFF])


def rvc_frame(number):
    body = struct.pack("<B6h3x", 0xAA, 0, 0, 0, number, -21846, 1000)
    return b"\xaa\xaa" + body + bytes([sum(body) & 0xFF])


def wit_frame(number):
    body = struct.pack("<BB4h", 0x55, 0x51, number, 0x5155, 2048, 0)
    return body + bytes([sum(body) & 0xFF])


DEVICES = pytest.mark.parametrize(
    ("new_parser", "frame"),
    [
        (lambda: StreamParser(load_profile("create2"), [1, 41, 43]), base_frame),
        (RvcParser, rvc_frame),
        (WitParser, wit_frame),
    ],
    ids=["base", "bno08x", "witmotion"],
)
numbers = st.integers(-32768, 32767)
# Noise, or the start or end of a real frame, which is the likeliest to mislead.
garbage = st.lists(st.binary(max_size=40) | st.tuples(numbers, st.integers(-10, 10)), max_size=6)


def spill(pieces, frame):
    parts = (piece if isinstance(piece, bytes) else (frame(piece[0]), piece[1]) for piece in pieces)
    return b"".join(p if isinstance(p, bytes) else p[0][p[1] :] if p[1] < 0 else p[0][: p[1]] for p in parts)


@DEVICES
@settings(max_examples=60)
@given(garbage, garbage, st.lists(numbers, min_size=3, max_size=6), st.integers(1, 30))
def test_any_chunking_and_any_garbage(new_parser, frame, before, between, values, chunk):
    frames = b"".join(map(frame, values))
    data = spill(before, frame) + frames + spill(between, frame) + frames
    whole, chunked = new_parser(), new_parser()
    found = whole.feed(data)
    assert [
        item for at in range(0, len(data), chunk) for item in chunked.feed(data[at : at + chunk])
    ] == found
    assert chunked.snapshot() == whole.snapshot()
    assert len(chunked.pending) < len(frame(0))
    # An 8-bit sum can pass by chance, which may cost the frame that the garbage touches.
    clean = new_parser().feed(frames)
    assert len(clean) == len(values)
    assert found[1 - len(values) :] == clean[1:]


@DEVICES
def test_no_flipped_bit_passes(new_parser, frame):
    good = frame(1234)
    for bit in range(8 * len(good)):
        damaged = bytearray(good)
        damaged[bit // 8] ^= 1 << bit % 8
        assert new_parser().feed(bytes(damaged) + good) == new_parser().feed(good)


@DEVICES
def test_endless_headers_are_not_hoarded(new_parser, frame):
    parser = new_parser()
    for _ in range(50):
        parser.feed(frame(0)[:3] * 100)
        assert len(parser.pending) < len(frame(0))

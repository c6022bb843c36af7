"""Bytes from real devices and from manuals decode to the values published with them."""

import struct

import pytest

from robotd.config.lines import GRAVITY_M_S2
from robotd.protocol.profile import load_profile
from robotd.robot.imu import RvcParser, WitParser
from robotd.robot.open_interface.stream import StreamParser

CLEANIT_IDS = [13, 21, 22, 24, 25, 26, 35, 39, 40, 41, 42, 43, 44, 45, 58]
QUERY_694 = [7, 18, 21, 22, 23, 24, 25, 26, 28, 29, 30, 31, 35, 43, 44, 45, 46, 47, 48, 49, 50, 51]

# Packets that are not listed read zero.
STREAMS = [
    ("create2-stream-idle", "create2", CLEANIT_IDS,
     {22: 15776, 24: 20, 25: 1890, 26: 2068, 35: 3, 43: 2813, 44: 2409}),
    ("create2-stream-cliff", "create2", [29, 13], {29: 2519}),
    ("roomba550-stream-fixture", "create2", [7, 43, 44], {7: 1, 43: 63998, 44: 549}),
    ("create1-stream-fixture", "create1", [7, 19, 20, 33], {19: 8984, 33: 287}),
    ("spec-create2-stream", "create2", [29, 13], {29: 537}),
]  # fmt: skip
REPLIES = [
    ("roomba550-group3", [3], {21: 4, 22: 14695, 23: 398, 24: 18, 25: 2202, 26: 2696}),
    ("roomba550-group1-lifted", [1], {7: 13, 9: 1, 10: 1, 11: 1, 12: 1, 14: 128}),
    ("create2-group2-after-one-turn", [2], {20: 91}),
    ("roomba694-querylist", QUERY_694,
     {22: 15133, 23: -127, 24: 16, 25: 1588, 26: 2068, 28: 899, 29: 1887, 30: 2273, 31: 788, 35: 2,
      43: 2, 44: 4, 47: 2, 48: 7, 49: 3, 50: 12}),
]  # fmt: skip


@pytest.fixture
def capture(shared):
    return lambda name: bytes.fromhex((shared / "hardware/captures" / f"{name}.hex").read_text())


def nonzero(profile, names, values):
    return {profile.packets[name].id: value for name, value in zip(names, values, strict=True) if value}


def decode_reply(ids, data):
    """robotd never polls, but replies test the same tables."""
    profile = load_profile("create2")
    names = [name for packet_id in ids for name in profile.contents[packet_id]]
    layout = ">" + "".join(profile.packets[name].struct_code for name in names)
    return nonzero(profile, names, struct.unpack(layout, data))


@pytest.mark.parametrize(("name", "model", "ids", "values"), STREAMS)
def test_stream(capture, name, model, ids, values):
    profile = load_profile(model)
    parser = StreamParser(profile, ids)
    (frame,) = parser.feed(capture(name))
    assert nonzero(profile, parser.names, frame) == values
    assert parser.bad_frames == 0


@pytest.mark.parametrize(("name", "ids", "values"), REPLIES)
def test_reply(capture, name, ids, values):
    assert decode_reply(ids, capture(name)) == values


def test_group_100_read_out_of_step(capture):
    data = capture("create2-group100-misaligned")
    assert 22 not in decode_reply([100], data)
    assert decode_reply([100], data[14:].ljust(80, b"\0")) == {
        22: 15608, 23: -111, 24: 20, 25: 1902, 26: 2068, 28: 2372, 29: 2432, 30: 2396, 31: 2076,
        35: 1, 43: 3, 44: 3, 46: 4, 48: 8,
    }  # fmt: skip


def test_spliced_stream_has_no_frame(capture):
    parser = StreamParser(load_profile("create2"), CLEANIT_IDS)
    assert parser.feed(capture("create2-stream-driving-spliced")) == []
    assert parser.bad_frames == 1


def test_the_create_1_manuals_checksum_is_adopted_from_the_fourth_frame_in_a_row(capture):
    frame, profile = capture("spec-create1-stream"), load_profile("create1")
    parser = StreamParser(profile, [29, 13])
    assert (parser.feed(frame), parser.other_checksum_frames) == ([], 1)
    assert parser.feed(4 * frame) == [(537, 0)] * 2
    by_the_manual = profile.model_copy(update={"checksum_includes_header": False})
    assert StreamParser(by_the_manual, [29, 13]).feed(frame) == [(537, 0)]


def test_no_text_hides_the_frame_after_it(capture, shared):
    texts = [path.read_bytes() for path in sorted((shared / "hardware/captures").glob("*.txt"))]
    texts.append(capture("create2-flash-crc-as-received"))
    parser = StreamParser(load_profile("create2"), [29, 13])
    for text in texts:
        assert parser.feed(text + capture("create2-stream-cliff")) == [(2519, 0)]
    assert parser.foreign_bytes == sum(map(len, texts)) > 1000


def test_bno08x(capture):
    (sample,) = RvcParser().feed(capture("spec-bno08x-rvc"))
    assert sample == pytest.approx((-3.638, -0.196, 9.581, 20.85, -1.10, 0.01), abs=1e-3)


def test_witmotion(capture):
    parser = WitParser()
    _, sample = parser.feed(2 * capture("wit-hwt905-cycle"))
    assert [part / GRAVITY_M_S2 for part in sample[:3]] == pytest.approx((0.0059, 0.3218, 1.0532), abs=1e-4)
    assert sample[3:] == pytest.approx((16.897, -0.170, -19.078), abs=1e-3)
    assert parser.bad_frames == 0

import pytest

from robotd.errors import InputError
from robotd.protocol.profile import load_profile


def test_group_sizes_are_those_of_the_specification():
    sizes = {0: 26, 1: 10, 2: 6, 3: 10, 4: 14, 5: 12, 6: 52, 100: 80, 101: 28, 106: 12, 107: 9}
    assert {group: load_profile("create2").data_bytes(group) for group in sizes} == sizes
    assert max(load_profile("create1").contents) == 42


def test_opcode_136_differs_by_model():
    assert (load_profile("create1").opcodes["demo"].data, load_profile("create2").opcodes["max"].data) == (
        1,
        0,
    )


def test_a_profile_extends_another_beside_it(tmp_path):
    (tmp_path / "chassis.yaml").write_text("extends: create-accel\nwheel_base_mm: 300\nwithout: [ir_left]\n")
    (tmp_path / "rover.yaml").write_text("extends: chassis.yaml\npackets:\n  sonar: {id: 27, type: s16}\n")
    profile = load_profile("rover.yaml", tmp_path)
    assert (profile.name, profile.wheel_base_mm, profile.frame_ms) == ("rover", 300, 10)
    assert profile.contents[27] == ("sonar",)
    assert "wall" not in profile.packets
    assert 106 not in profile.contents


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("extends: create3", 1, "Did you mean"),
        ("extends: mine.yaml", 1, "circle"),
        ("extends: create2\nbaud: 1234", 2, "1234 baud"),
        ("extends: create2\nwithout: [ir_lft]", 2, "ir_left"),
        ("packets:\n  a: {id: 70, type: u8}\n  b: {id: 70, type: u8}", 3, "same id"),
        ("packets:\n  a: {id: 70, type: float}", 2, "u8"),
    ],
)
def test_a_bad_profile_gets_one_message(tmp_path, text, line, words):
    (tmp_path / "mine.yaml").write_text(text)
    with pytest.raises(InputError, match=words) as caught:
        load_profile("mine.yaml", tmp_path)
    assert caught.value.location == (str(tmp_path / "mine.yaml"), line)

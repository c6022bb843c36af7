"""The byte protocol, against the manuals' numbers and bytes captured from real devices."""

import math
import re
import struct

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from robotd.sim.create.wire import misread
from tests.support.sim import FULL, RESET, SAFE, START, STOP, WALL_AHEAD, Bench, frames

GROUP_BYTES = {0: 26, 1: 10, 2: 6, 3: 10, 4: 14, 5: 12, 6: 52, 100: 80, 101: 28, 106: 12, 107: 9}
DATA_BYTES = {138: 1, 139: 3, 141: 1, 144: 3, 150: 1}
CREATE2_DATA_BYTES = DATA_BYTES | {162: 2, 163: 4, 164: 4, 167: 15, 168: 3}
CREATE1_DATA_BYTES = DATA_BYTES | {147: 1, 151: 1, 155: 1, 158: 1, 156: 2, 157: 2, 153: 0, 154: 0}
DOCK = {"charger": {"at": [1000, 200], "heading_deg": 0}}


def capture(shared, name):
    return bytes.fromhex((shared / "hardware" / "captures" / name).read_text())


def test_a_frame_is_laid_out_like_a_captured_one(shared):
    real = capture(shared, "create2-stream-idle.hex")[4:46]
    bench = Bench(mode=FULL)
    bench.stream(13, 21, 22, 24, 25, 26, 35, 39, 40, 41, 42, 43, 44, 45, 58)
    (ours,) = frames(bench.run(0.025), 42)
    battery_encoders_and_checksum = {7, 8, 10, 12, 13, 15, 16, 32, 33, 35, 36, 41}
    assert {at for at in range(42) if ours[at] != real[at]} <= battery_encoders_and_checksum
    assert int.from_bytes(ours[7:9]) == pytest.approx(int.from_bytes(real[7:9]), rel=0.05)


def test_a_lifted_robot_answers_like_a_captured_one(shared):
    real = capture(shared, "roomba550-group1-lifted.hex")
    bench = Bench(faults=["lifted"])
    bench.run(0.03)
    ours = bytes(bench.poll(1, "10B"))
    assert (ours[0], ours[1:7]) == (real[0] & 0b1100, real[1:7])  # the real one's bumper was also held


def test_a_query_list_is_like_a_captured_one(shared):
    form = ">3BHhb2H4HB2HB6H"
    real = struct.unpack(form, capture(shared, "roomba694-querylist.hex"))
    bench = Bench(mode=START, faults=["mode_offset"])
    bench.send(149, 22, 7, 18, 21, 22, 23, 24, 25, 26, 28, 29, 30, 31, 35, 43, 44, 45, 46, 47, 48, 49, 50, 51)
    ours = struct.unpack(form, bench.run(0.015))
    assert (ours[:3], ours[12], ours[15]) == (real[:3], real[12], real[15])
    assert ours[3:5] == pytest.approx(real[3:5], rel=0.15)
    assert max(ours[16:]) <= 15


def test_text_is_like_the_captured_text(shared):
    captures = shared / "hardware" / "captures"
    bench = Bench()
    bench.inject("flash_text")
    assert bench.run(0.1) == (captures / "create2-flash-crc.txt").read_bytes()
    bench = Bench(model="create1", faults=["charger"])
    line, real = bench.run(1.5).decode(), (captures / "create1-charging.txt").read_text()
    assert re.sub(r"\d+", "9", line) == re.sub(r"\d+", "9", real).replace("\n", "\r\n")


def test_each_group_has_its_documented_size():
    for model, groups in (("create2", GROUP_BYTES), ("create1", range(7))):
        bench = Bench(model=model)
        for group, size in GROUP_BYTES.items():
            bench.send(142, group)
            assert len(bench.run(0.02)) == (size if group in groups else 0)


@pytest.mark.parametrize(
    ("model", "lengths"), [("create2", CREATE2_DATA_BYTES), ("create1", CREATE1_DATA_BYTES)]
)
def test_each_opcode_takes_its_documented_data(model, lengths):
    commands = [[opcode, *[FULL] * length] for opcode, length in lengths.items()]
    for command in [*commands, [140, 0, 2, FULL, FULL, FULL, FULL]]:
        bench = Bench(model=model)
        bench.send(*command)
        assert (bench.truth.mode, bench.truth.mid_command) == ("safe", False), command


def test_modes():
    bench = Bench(mode=None)
    bench.send(SAFE, 142, 35)
    assert (bench.run(0.1), bench.truth.mode) == (b"", "off")
    for opcode, mode in [(START, 1), (SAFE, 2), (FULL, 3), (130, 2), (START, 1)]:
        bench.send(opcode)
        assert bench.poll(35) == mode
    bench.drive(200, 200, 1)
    assert bench.truth.metres == 0
    bench.stream(35)
    bench.send(STOP)
    assert (bench.run(0.1), bench.truth.mode) == (b"", "off")


def test_drive_and_drive_direct():
    bench = Bench()
    bench.send(0x89, 0xFF, 0x38, 0x01, 0xF4)  # the manual's example: -200 mm/s on a radius of 500 mm
    assert bench.truth.commanded == pytest.approx((-200 * 382.5 / 500, -200 * 617.5 / 500))
    bench.send(0x89, 0, 100, 0xFF, 0xFF)
    assert bench.truth.commanded == (100, -100)
    bench.send(145, 0, 50, 0xFF, 0x9C)
    assert bench.poll(5, "4B4h")[4:] == (100, -1, 50, -100)
    assert bench.truth.commanded == (-100, 50)


def test_speeds_come_in_the_measured_steps():
    bench = Bench()

    def speed(asked):
        bench.drive(asked, asked, 0.6)
        return bench.truth.wheels[0]

    speeds = [speed(asked) for asked in range(130)]
    assert [asked for asked in range(1, 130) if speeds[asked] != speeds[asked - 1]] == [11, 40, 68, 97, 125]
    assert (speeds[11], speed(-200), speed(2000)) == (39, -199.5, 500)


def test_half_a_command_waits_for_ever_and_only_create_accel_times_out():
    bench = Bench()
    bench.drive(100, 100)
    bench.send(145, 0)
    bench.run(600)
    assert bench.truth.commanded == (100, 100)
    bench.send(START, 0, SAFE)
    assert bench.truth.commanded == (SAFE, START)

    bench = Bench(model="create-accel", imu_mounting_deg=[0, 0, 0])
    bench.drive(101, 101, 0.14)
    assert bench.truth.wheels == (101, 101)
    bench.run(0.02)
    assert (bench.truth.commanded, bench.poll(41, "h"), bench.truth.mode) == ((0, 0), 0, "safe")
    bench.run(0.5)
    bench.stream(59, 60, 61)
    sent = frames(bench.run(1.005), 12)
    assert len(sent) == 100
    assert struct.unpack(">3xhxhxhx", sent[-1]) == pytest.approx((0, 0, 1000), abs=25)


def test_frames_come_every_15_ms_at_the_baud_rate_and_can_be_paused():
    bench = Bench()
    bench.stream(100)
    assert bench.run(0.015) == b""
    assert len(bench.run(0.004)) == 46  # 11.52 bytes a millisecond
    bench.run(0.011)
    assert len(frames(bench.run(3), 84)) == 200
    bench.send(150, 0)
    bench.run(0.015)
    assert bench.run(1) == b""
    bench.send(150, 1)
    assert frames(bench.run(0.03), 84)


def test_a_frame_too_long_for_the_baud_rate_is_cut_short():
    bench = Bench()
    bench.send(129, 7)
    bench.emulator.set_baud(19200)
    bench.stream(100)
    data = bench.run(3.015)
    assert len(data) == pytest.approx(3 * 1920, abs=2)
    assert (data.count(bytes([19, 81, 100])), frames(data, 84)) == (200, [])


def test_a_uart_at_the_wrong_rate_reads_what_the_waveform_says():
    # At twice the rate, the start bit is also read as bit 0, and each data bit twice.
    assert misread(b"\xf9", 9600, 19200) == bytes([0b10000110])
    bench = Bench()
    bench.stream(35)
    bench.emulator.set_baud(57600)
    assert frames(bench.run(1), 5) == []
    bench.drive(200, 200)
    assert bench.truth.commanded == (0, 0)


@pytest.mark.parametrize(("start", "speed"), [(2, -285), (32765, 285), (65533, 285)])
def test_encoders_count_and_wrap(start, speed):
    bench = Bench(faults=[f"encoders,value={start}"])
    bench.drive(speed, speed, 2)
    bench.drive(speed, speed, 0.01)
    counts = bench.truth.pose.x_mm / (math.pi * 72 / 508.8)
    assert bench.poll(101, "2H24x") == pytest.approx([(start + counts) % 65536] * 2, abs=1)


def test_packet_43_is_the_left_wheel_and_a_pushed_wheel_counts_up():
    bench = Bench()
    bench.drive(100, 0, 1)
    assert bench.poll(43, "H") > bench.poll(44, "H") == 0
    bench = Bench(faults=["pushed,value=-100"])
    bench.run(1.005)
    pushed_mm = bench.truth.pose.x_mm
    assert pushed_mm < -90
    assert bench.poll(43, "h") == pytest.approx(-pushed_mm / 0.44456, abs=1)


@pytest.mark.parametrize(("model", "degrees"), [("create1", 0), ("create2", 111)])
def test_only_a_create_1_loses_slow_turns(model, degrees):
    bench = Bench(model=model)
    bench.stream(20)
    turned = sum(struct.unpack(">3xhx", frame)[0] for frame in frames(bench.drive(-114, 114, 2.06), 6))
    assert turned == pytest.approx(degrees, abs=2)
    assert bench.truth.pose.heading_deg > 95


def test_a_reset_prints_text_and_forgets_everything():
    bench = Bench()
    bench.stream(35)
    bench.drive(200, 200, 1)
    bench.send(RESET, START)
    assert b"Roomba by iRobot!\r\n" in bench.run(4)
    assert (bench.truth.mode, bench.truth.streaming, bench.truth.wheels) == ("off", False, (0, 0))
    assert b"RDK by iRobot!" in Bench(model="create1", mode=RESET).run(1)


def test_it_sleeps_in_passive_despite_a_stream_and_brc_wakes_it():
    bench = Bench()
    bench.drive(200, 200, 400)
    bench.send(START)
    bench.stream(35)
    bench.run(299)
    assert bench.run(2).endswith(b"processor-sleep\r\n")
    bench.send(START, 142, 35)
    assert bench.run(1) == b""
    bench.emulator.set_brc(True)
    assert b"wakeup" in bench.run(1)
    bench.send(START)
    assert 1 <= bench.poll(43, "H") <= 4


@pytest.mark.parametrize(("pulse_s", "pulses", "baud"), [(0.1, 3, 19200), (0.1, 2, 115200), (0.6, 3, 115200)])
def test_three_short_pulses_select_19200_baud(pulse_s, pulses, baud):
    bench = Bench()
    for low in [True, False] * pulses:
        bench.emulator.set_brc(low)
        bench.run(pulse_s)
    assert bench.truth.baud == baud


def test_the_button_starts_a_cleaning_run_that_only_a_mode_change_stops():
    bench = Bench(WALL_AHEAD)
    bench.emulator.press("clean")
    assert (bench.poll(18), bench.truth.cleaning) == (1, False)
    bench.run(0.3)
    assert bench.poll(18) == 0
    bench.send(START)
    bench.emulator.press("clean")
    bench.send(START)
    bench.drive(0, 0, 10)
    assert (bench.truth.bumps, bench.truth.metres > 1.5, bench.poll(35), bench.poll(41, "h")) == (
        1,
        True,
        1,
        0,
    )
    bench.send(SAFE)
    bench.run(0.3)
    assert bench.truth.wheels == (0, 0)


def test_it_docks_and_charges_but_not_in_full_mode():
    bench = Bench(DOCK)
    assert bench.poll(17) in (164, 168, 172)
    bench.send(143)
    bench.run(20)
    assert (bench.truth.cleaning, bench.poll(34), bench.poll(21)) == (False, 2, 2)
    before = bench.truth.charge_mah
    assert bench.run(36).count(b"bat:") in (35, 36)
    assert bench.truth.charge_mah - before == pytest.approx(13)
    bench.send(SAFE)
    assert bench.truth.mode == "passive"
    bench.send(FULL)
    bench.run(0.02)
    assert (bench.truth.charging, bench.poll(23, "h") < 0) == (False, True)


def test_the_battery_drains_by_its_current_when_asked_to():
    draining, lasting = Bench(battery_drains=True), Bench()
    before = lasting.truth.charge_mah
    draining.run(360)
    lasting.run(360)
    assert (before - draining.truth.charge_mah, lasting.truth.charge_mah) == (pytest.approx(13), before)


def test_a_song_plays_for_its_length():
    bench = Bench()
    bench.send(140, 1, 2, 60, 32, 62, 32, 141, 1)
    bench.run(0.9)
    assert (bench.poll(36), bench.poll(37)) == (1, 1)
    bench.run(0.1)
    assert bench.poll(37) == 0


def test_a_user_s_profile_may_move_packets_and_bits(tmp_path):
    profile = tmp_path / "mine.yaml"
    profile.write_text(
        "extends: create2\nframe_ms: 12\nbody_radius_mm: 100\npackets:\n"
        "  switches: {id: 70, type: u16, bits: {bump_left: 9, bump_right: 4, horn: 0}}\n"
        "  voltage: {id: 71, type: u16}\n  humidity: {id: 72, type: u8}\n"
    )
    bench = Bench(WALL_AHEAD, model=str(profile))
    bench.drive(200, 200, 3)
    bench.stream(70, 71, 72)
    sent = frames(bench.run(1.21), 11)
    assert (len(sent), bench.truth.pose.x_mm) == (100, pytest.approx(400))
    assert struct.unpack(">3xHxHxBx", sent[-1]) == (0x210, pytest.approx(15600, abs=300), 0)


def test_bno08x_frames_follow_the_datasheet_on_a_clock_of_their_own():
    bench = Bench(imu={}, seed=3)
    bench.drive(-114, 114, 100)
    sent = [bench.imu[at : at + 19] for at in range(0, len(bench.imu), 19)]
    assert 0 < abs(len(sent) - 10_000) <= 30
    for index, frame in enumerate(sent):
        assert (frame[:3], frame[18]) == (bytes([0xAA, 0xAA, index % 256]), sum(frame[2:18]) % 256)
    assert struct.unpack_from("<h", sent[-1], 3)[0] / 100 == pytest.approx(
        bench.truth.pose.heading_deg, abs=1
    )


@pytest.mark.parametrize(("baud", "rate_hz"), [(115200, 100), (9600, 10)])
def test_witmotion_frames_follow_the_datasheet(baud, rate_hz):
    bench = Bench(imu={"model": "witmotion", "baud": baud}, imu_mounting_deg=[0, 0, 0])
    bench.run(2)
    sent = list(struct.iter_unpack("<2B4hB", bench.imu))
    assert len(sent) / 4 == pytest.approx(2 * rate_hz, abs=1)
    assert [frame[:2] for frame in sent[:4]] == [(0x55, kind) for kind in (0x51, 0x52, 0x53, 0x54)]
    assert all(
        sum(bench.imu[at : at + 10]) % 256 == bench.imu[at + 10] for at in range(0, len(bench.imu), 11)
    )
    assert (sent[0][2:5], sent[1][2:5]) == (pytest.approx((0, 0, 2048), abs=50), (0, 0, 0))
    bench.drive(-114, 114, 1)
    rate_deg_s = struct.unpack("<6xh3x", bench.imu[-33:-22])[0] / 32768 * 2000
    assert rate_deg_s == pytest.approx(math.degrees(228 / 235), abs=1)


@settings(max_examples=80)
@given(
    st.sampled_from(["create1", "create2", "create-accel"]),
    st.lists(st.lists(st.integers(128, 173) | st.integers(0, 255), max_size=30), max_size=20),
)
def test_any_bytes_leave_a_robot_that_works_after_a_reboot(model, chunks):
    bench = Bench(WALL_AHEAD | DOCK, model=model)
    for chunk in chunks:
        bench.send(*chunk)
        bench.run(0.05)
        assert max(map(abs, bench.truth.wheels)) <= 500
    bench.inject("reboot")
    bench.run(60)
    bench.send(START)
    assert bench.poll(35) == 1


def test_the_longest_stream_request_is_survived():
    bench = Bench()
    bench.stream(*[100] * 255)
    assert len(bench.run(1.015)) == pytest.approx(11520, abs=2)

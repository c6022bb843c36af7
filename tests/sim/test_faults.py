"""Each fault does on the wire what its name says, and only while it is active."""

from pathlib import Path

import pytest

from robotd.config.loader import parse_config
from robotd.errors import InputError
from robotd.protocol.profile import load_profile
from robotd.sim.create.faults import FAULT_NAMES
from robotd.sim.emulator import build_emulator
from tests.support.sim import FULL, SAFE, START, Bench, frames


def streaming(*faults, packets=(35,), **options):
    bench = Bench(**options)
    bench.stream(*packets)
    bench.run(0.025)
    for fault in faults:
        bench.inject(fault)
    return bench


@pytest.mark.parametrize(
    ("name", "sends", "obeys"), [("unplugged", False, False), ("silence", False, True), ("deaf", True, False)]
)
def test_a_broken_link(name, sends, obeys):
    bench = streaming(f"{name},for_s=1")
    assert bench.emulator.plugged == (name != "unplugged")
    assert (bool(bench.drive(100, 100, 0.99)), bench.truth.commanded == (100, 100)) == (sends, obeys)
    bench.run(0.015)
    assert (len(frames(bench.drive(50, 50, 0.15), 5)), bench.truth.commanded) == (10, (50, 50))


def test_bunching_and_backlog_delay_frames_and_lose_none():
    bench = streaming("bunching,for_s=0.8")
    deliveries = [bench.run(0.005) for _ in range(180)]
    assert sum(len(data) >= 25 for data in deliveries) >= 9
    assert len(frames(b"".join(deliveries), 5)) == 60
    bench.inject("backlog,for_s=3")
    assert bench.run(2.99) == b""
    assert len(frames(bench.run(0.025), 5)) == 201


@pytest.mark.parametrize(
    ("fault", "packets", "length", "mode", "share"),
    [
        ("long_frames", [100], 84, SAFE, 0.1),
        ("long_frames", [100], 84, START, 0),
        ("long_frames", [6], 56, SAFE, 0),
        ("line_noise,value=0.2", [6], 56, SAFE, 0.17),
        ("checksum_without_header", [6], 56, SAFE, 1),
    ],
)
def test_the_share_of_bad_frames(fault, packets, length, mode, share):
    bench = streaming(fault, packets=packets, mode=mode)
    assert 1 - len(frames(bench.run(15), length)) / 1000 == pytest.approx(share, abs=0.03)


def test_the_older_manuals_checksum_sums_to_19():
    assert sum(streaming("checksum_without_header").run(0.015)) % 256 == 19


@pytest.mark.parametrize(("name", "lost"), [("flash_text", 0), ("flash_text_inside", 2)])
def test_text_between_and_inside_frames(name, lost):
    data = streaming(f"{name},at_s=1,every_s=120").run(150)
    assert (data.count(b"Flash CRC"), len(frames(data, 5))) == (2, 10_000 - lost)


def test_text_shifts_one_reply_by_37_bytes():
    bench = Bench(faults=["text_before_reply"])
    for length in (117, 80):
        bench.send(142, 100)
        assert len(bench.run(0.02)) == length


def test_stray_bytes_come_about_once_a_second():
    data = streaming("stray_bytes").run(60)
    assert 35 < data.count(0xB0) + data.count(0xB1) == len(data) - 4000 * 5 < 85


@pytest.mark.parametrize("name", ["drop_byte", "flip_byte"])
def test_one_command_is_damaged(name):
    outcomes = set()
    for seed in range(20):
        bench = Bench(seed=seed)
        bench.inject(name)
        bench.drive(100, 100)
        assert bench.truth.commanded != (100, 100)
        outcomes.add((bench.truth.commanded, bench.truth.mid_command))
        bench.send(0, 0, 0, 0, START, SAFE)
    assert len(outcomes) > 1


def test_a_crashed_host_leaves_a_stream_a_speed_and_half_a_command():
    bench = Bench(mode=None, faults=["left_streaming,value=150", "half_command"])
    assert len(frames(bench.run(0.16), 27)) == 10
    assert (bench.truth.commanded, bench.truth.mid_command) == ((150, 150), True)


@pytest.mark.parametrize("name", ["lifted", "charger", "docked", "passive", "false_cliff"])
def test_what_drops_safe_mode_stops_the_wheels_for_good(name):
    bench = Bench()
    bench.drive(200, 200, 1)
    bench.inject(f"{name},for_s=1")
    bench.run(0.5)
    assert (bench.truth.mode, bench.truth.wheels) == ("passive", (0, 0))
    bench.send(SAFE)
    assert (bench.truth.mode == "safe") == (name in ("passive", "false_cliff"))
    bench.run(1)
    bench.send(SAFE)
    bench.run(0.5)
    assert (bench.truth.mode, bench.truth.wheels) == ("safe", (0, 0))


def test_wrong_readings():
    assert Bench(faults=["mode_offset"], mode=FULL).poll(35) == 4
    bench = Bench(faults=["old_odometry", "swapped_encoders", "wheel_size"])
    bench.drive(200, 200, 1.095)
    assert (bench.truth.metres, bench.poll(19, "h")) == (pytest.approx(0.2 * 0.94, abs=0.005), -25)
    bench.drive(200, 0, 1)
    assert bench.poll(44, "H") > bench.poll(43, "H") + 300


def test_low_battery_and_overcurrent_end():
    bench = Bench(faults=["low_battery,for_s=1", "overcurrent,for_s=1"])
    bench.drive(200, 200, 0.8)
    _, voltage, _, _, charge, capacity = bench.poll(3, "BHhbHH")
    assert (voltage < 12000, charge / capacity) == (True, pytest.approx(0.04, abs=0.001))
    assert (bench.poll(14), bench.truth.metres) == (0b11000, 0)
    bench.run(1)
    assert (bench.poll(22, "H") > 15000, bench.poll(14), bench.truth.metres > 0.1) == (True, 0, True)


@pytest.mark.parametrize(("faults", "asleep"), [([], False), (["keep_awake_ignored"], True)])
def test_keep_awake_pulses(faults, asleep):
    bench = Bench(mode=START, faults=faults)
    for _ in range(5):
        bench.run(55)
        bench.emulator.set_brc(True)
        bench.run(1)
        bench.emulator.set_brc(False)
    bench.run(30)
    assert bench.truth.asleep == asleep


def test_only_the_button_wakes_a_robot_whose_brc_is_not_wired():
    bench = Bench(faults=["asleep", "brc_disconnected"])
    bench.emulator.set_brc(True)
    assert bench.truth.asleep
    bench.emulator.press("clean")
    assert (bench.truth.asleep, bench.truth.cleaning) == (False, False)


def test_on_the_dock_it_sleeps_after_a_minute_and_wakes_only_briefly():
    bench = Bench(faults=["docked", "dock_sleep"])
    states = []
    for seconds in (59, 2, None, 0.25, 0.1):
        bench.run(seconds) if seconds else bench.emulator.set_brc(True)
        states.append(bench.truth.asleep)
    assert states == [False, True, False, False, True]


def test_leaving_full_mode_on_the_dock_silences_it_for_minutes():
    bench = streaming("docked", "dock_silence", mode=FULL)
    assert bench.run(0.15)
    bench.send(START)
    assert bench.run(170) == b""
    assert frames(bench.run(20), 5)


@pytest.mark.parametrize("name", ["imu_unplugged", "imu_silent", "imu_reset"])
def test_the_imu_goes_quiet_and_comes_back(name):
    bench = Bench(imu={}, faults=[f"{name},for_s=0.5"])
    bench.run(0.5)
    assert bench.imu == b""
    bench.run(0.5)
    assert bench.imu.count(b"\xaa\xaa") >= 49
    assert bench.imu.startswith(b"%Hillcrest Labs") == (name != "imu_silent")


def test_imu_noise_damages_its_share_of_frames():
    bench = Bench(imu={}, faults=["imu_noise,value=0.3"])
    bench.run(10)
    sent = [bench.imu[at : at + 19] for at in range(0, len(bench.imu), 19)]
    bad = [frame for frame in sent if frame[:2] != b"\xaa\xaa" or sum(frame[2:18]) % 256 != frame[18]]
    assert len(bad) / len(sent) == pytest.approx(0.3, abs=0.05)


def test_the_truth_follows_a_config_s_schedule_and_overlaps_add_up():
    text = """
sim:
  faults:
    - {name: deaf, at_s: 1, for_s: 2}
    - {name: deaf, at_s: 2, for_s: 2}
    - {name: silence, at_s: 5, for_s: 1, every_s: 2}
"""
    emulator = build_emulator(parse_config(text, "robot.yaml"), load_profile("create2"), 0)
    seen = []
    for second in range(10):
        emulator.advance(round((second + 0.5) * 1e9))
        seen.append("".join(name[0] for name in emulator.truth.faults) or "-")
    assert ("".join(seen), emulator.truth.last_fault_end_ns) == ("-ddd-s-s-s", 8 * 10**9)
    emulator.clear("silence")
    emulator.advance(11_500_000_000)
    assert emulator.truth.faults == ()


def test_random_faults_are_seeded_and_come_one_at_a_time():
    def history(seed):
        bench = streaming(seed=seed, imu={}, random_faults={"mean_gap_s": 1, "longest_s": 1})
        return [(bench.run(0.05), bench.truth.faults)[1] for _ in range(4000)]

    first = history(1)
    assert first == history(1) != history(2)
    assert max(map(len, first)) == 1
    assert len(set(first)) > 15


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("def", "Did you mean 'deaf'"),
        ("deaf,for=2", "Did you mean 'for_s'"),
        ("deaf,2", "key=number"),
        ("deaf,for_s=-1", "for_s"),
        ("deaf,at_s=1e999", "at_s"),
        ("deaf,value=1", "takes no value"),
        ("low_battery,value=10", "between 0 and 1"),
    ],
)
def test_a_mistyped_fault_gets_a_message(typed, message):
    with pytest.raises(InputError, match=message):
        Bench(faults=[typed])


def test_the_manual_lists_every_fault():
    manual = (Path(__file__).parents[2] / "docs" / "emulator.md").read_text()
    assert [name for name in FAULT_NAMES if f"| `{name}` |" not in manual] == []

"""Short versions of the experiments on the default rule. The bounds suit minutes of learning."""

from scripts.experiments import change, fast


def test_one_minute_beats_two_under_the_old_defaults_at_short_time_scales(monkeypatch):
    monkeypatch.setattr(fast, "WORLDS", ["room"])
    figures = fast.measure(1, True, fast.prepare(short=True))
    assert figures["room_behavior_0.1s"] < 0.5
    assert figures["room_behavior_0.5s"] < 0.95
    assert figures["room_forward_0.1s"] < 0.6
    assert figures["room_behavior_2s_ridge"] < 1.2


def test_demons_recover_from_a_change_and_outlast_a_wall():
    figures = change.measure(1, True, change.prepare(short=True))
    assert max(error for name, error in figures.items() if name.startswith(("swap", "offset"))) < 1.3
    assert figures["share_pressed"] > 0.9
    assert figures["pinned_0.1s"] < 1.2

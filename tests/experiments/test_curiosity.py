"""Short versions of the experiments on learning progress, curiosity and weeding."""

from scripts.experiments import curious, noise, progress, weed


def test_progress():
    figures = progress.measure(1, short=True)
    assert figures["steady_drift"] > 2 > 1 > max(figures["raw_error"], figures["weight_change"])


def test_noise():
    figures = noise.measure(1, True, noise.prepare(short=True))
    # Two minutes are too few for a trap, so this shows only that each robot finds the radio and leaves it.
    assert all(0 < figures[robot] < 0.9 for robot in ("random", "curious", "error"))


def test_curious():
    figures = curious.measure(1, True, curious.prepare(short=True))
    assert figures["error"] < 0.9 * figures["error_untaught"]
    assert 0 < figures["shaking_after"] < 1


def test_weed():
    figures = weed.measure(1, short=True)
    assert figures["junk_at_end"] < 0.6 * figures["junk_at_start"]
    assert figures["useful"] > 0.15 and not figures["declared_touched"]

import pytest

from robotd import api
from robotd.config.loader import PACKAGED
from robotd.offline.replay.command import Replay, replay
from robotd.robot.devices import Control
from tests.support.recordings import AGENT, LARGE, Run

CONFIG = f"""{AGENT}
policies:
  roam:
    - {{if: wheel_left > 150, do: {{forward: 0.6, left: 0.4}}}}
    - {{do: {{forward: 0.8, back: 0.2}}}}
behavior: {{policy: roam}}
demons:
  speed: {{beta: 0.1, z: wheel_left}}
  ahead: {{pi: forward, beta: 0.05, z: wheel_right}}
  fall: {{beta: 0.03, z: cliff}}
"""
POOL = """  pool: {pi: [forward, left], beta: 0.2, z: {random: 40}}
  odd: {beta: 0.25, z: wall}
  last: {beta: 0.5, z: wall}
"""
ACTIONS = "{stop: [0, 0], forward: [200, 200], back: [-90, -90], left: [-120, 120], right: [120, -120]}"


@pytest.fixture(scope="module", params=[CONFIG, CONFIG + POOL], ids=["small", "large"])
def check(request, tmp_path_factory):
    """Verifies a clip from the middle of a run against an edit of its config."""
    folder, text = tmp_path_factory.mktemp("clip"), request.param
    run = Run(folder / "state", text).run(7).close()
    replay(Replay(run.files, cut=folder / "clip.mcap", from_s=4))

    def verify(old="", new=""):
        assert old in text
        (folder / "my.yaml").write_text(text.replace(old, new, 1))
        return replay(Replay([folder / "clip.mcap"], folder / "my.yaml", verify=True)).fields

    return verify


@pytest.mark.parametrize(
    "edit",
    [
        (),
        ("beta: 0.1", "horizon_s: 0.1"),
        ("demons:\n", "demons:\n  new: {beta: [0.1, 0.07], z: prev(wall)}\n"),
    ],
)
def test_a_clip_passes_with_a_config_that_keeps_its_meaning(check, edit):
    summary = check(*edit)
    assert (summary["verified"], summary["compared_decisions"]) == ("exact", 30)
    assert summary["compared_predictions"] >= 900


@pytest.mark.parametrize(
    ("old", "new", "told"),
    [
        ("beta: 0.1", "beta: 0.11", r"tick 40\d .*prediction of speed"),
        (
            "forward: 0.6, left: 0.4",
            "forward: 0.6, left: 0.1, right: 0.3",
            r"tick [4-6]\d\d .*action (left|right)",
        ),
        ("wheel_left > 150", "wheel_left > 900", r"tick [4-6]\d\d .*action left"),
        ("beta: 0.03", "beta: 0.04", "tick 400: the demon fall asks another question"),  # It predicts 0.
        ("  ahead:", "  other:", "tick 400: the config has no demon ahead"),
        ("behavior:", "safety: {max_speed_mm_s: 100}\nbehavior:", "bytes sent"),
        ("bins: 4", "bins: 5", r"tick 40\d .*prediction"),
        (
            "behavior:",
            f"actions: {ACTIONS}\nbehavior:",
            "action back",
        ),
    ],
)
def test_a_clip_fails_after_an_edit_and_names_it(check, old, new, told):
    with pytest.raises(api.DifferenceError, match=told) as raised:
        check(old, new)
    assert raised.value.exit_status == 1


def test_whole_runs_with_pauses_and_rotations_verify_and_an_unsampled_edit_is_found(tmp_path):
    text, config = CONFIG + POOL + "record: {max_file_mb: 0.04}\n", tmp_path / "my.yaml"
    Run(tmp_path, text).run(2.5).close()
    run = Run(tmp_path, text).run(2.5)
    run.step([Control("pause", ("test",))])
    run.run(13).step([Control("resume")])
    run.run(1).close()
    config.write_text(text)
    assert api.verify(tmp_path, config) == api.verify(tmp_path)
    config.write_text(text.replace("beta: 0.25", "beta: 0.26"))
    with pytest.raises(api.DifferenceError, match="the demon odd asks another question"):
        api.verify(tmp_path, config)


@pytest.mark.parametrize("name", ["default", "planner", "weed", "greedy"])
def test_a_clip_passes_with_its_own_config_whatever_parts_it_has(tmp_path, name):
    text = LARGE if name == "greedy" else (PACKAGED / f"{name}.yaml").read_text()
    (tmp_path / "my.yaml").write_text(text := text + "weeding: {round_s: 2}\n")
    replay(Replay(Run(tmp_path, text).run(8).close().files, cut=tmp_path / "clip.mcap", from_s=4.03))
    assert api.verify(tmp_path / "clip.mcap", tmp_path / "my.yaml")["compared_decisions"] >= 39


def test_each_side_of_a_reload_is_compared_with_the_config(tmp_path):
    wider = CONFIG + "  later: {beta: 0.2, z: wheel_left}\n"
    Run(tmp_path, CONFIG).run(2.5).reload(CONFIG + "# a remark\n").run(0.5).reload(wider).run(0.5).close()
    (tmp_path / "my.yaml").write_text(wider)
    assert api.verify(tmp_path, tmp_path / "my.yaml")["verified"] == "exact"
    (tmp_path / "my.yaml").write_text(CONFIG)
    with pytest.raises(api.DifferenceError, match=r"tick 3\d\d: the config has no demon later"):
        api.verify(tmp_path, tmp_path / "my.yaml")


def test_a_table_cannot_be_verified(tmp_path):
    (tmp_path / "log.csv").write_text("a\n1\n2\n")
    with pytest.raises(api.InputError, match="only a recording"):
        api.verify(tmp_path / "log.csv", {"demons": {"soon": {"beta": 0.5, "z": "a"}}})

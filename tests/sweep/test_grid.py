import math
import re
import sys

import pytest

from robotd.config.loader import parse_config
from robotd.errors import InputError
from robotd.offline.sweep.grid import asked, parse_axes, settings_of
from robotd.offline.sweep.job import JobResult
from robotd.offline.sweep.results import RankedSetting, ranked

CONFIG = """\
signals:
  near: ir > 400   # β and λ come later
  ir: max(ir_left, ir_right)
  seen: wall
features:
  - {tiles: {seen: [0, 1500]}, Bins: 6}
  - {tiles: {helper: [0, 1]}}
policies:
  careful: [{if: bump, do: left}, {do: forward}]
demons:
  main: {pi: careful, β: 0.1, z: near}  # the one that matters
  helper:
    beta: 0.02
    z: bump
"""


def without_comment_gaps(text):
    """A comment stays in its column when the value before it changes in length."""
    return re.sub(" +#", " #", text)


def configs(*options, text=CONFIG):
    return [setting.config for setting in settings_of(parse_config(text, "a.yaml"), parse_axes(options))]


@pytest.mark.parametrize(
    ("option", "old", "new"),
    [
        ("demons.main.beta=0.5", "β: 0.1", "β: 0.5"),
        ("demons.main.λ=1e-1", "z: near}", "z: near, λ: 1e-1}"),
        ("demons.helper.rate = 0.1", "z: bump\n", "z: bump\n    rate: 0.1\n"),
        ("demons.helper.beta=[0.1, 0.2]", "0.02", "[0.1, 0.2]"),
        ("features[0].bins=3", "Bins: 6", "Bins: 3"),
        ("features.0.tiles.seen=[0,900]", "[0, 1500]", "[0, 900]"),
        ("signals.near=max(ir, wall) > 9", "ir > 400", '"max(ir, wall) > 9"'),
        ("learning.ratio=raw", "z: bump\n", "z: bump\nlearning:\n  ratio: raw\n"),
    ],
)
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_a_value_is_set_in_place(option, old, new, line_end):
    [config] = configs(option, text=CONFIG.replace("\n", line_end))
    assert without_comment_gaps(config.text) == without_comment_gaps(CONFIG.replace(old, new))


@pytest.mark.parametrize("demon", ["{beta: 0,5, z: bump}", "{beta: 0,5, r: 0,5}", "{beta:\t0.5, z: bump}"])
def test_a_config_that_is_not_standard_yaml_keeps_its_meaning(demon):
    [config] = configs("learning.rate=0.2", text=f"demons:\n  d: {demon}\n")
    assert (config.value.demons["d"].beta, config.value.learning.rate) == (0.5, 0.2)


def test_values_are_set_without_the_sweep_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "ruamel.yaml", None)
    assert configs("demons.main.beta=0.5")[0].value.demons["main"].beta == 0.5


def test_the_grid_is_the_product_and_a_star_is_every_entry():
    found = configs("demons.*.lambda=0,0.5", "features[*].tilings=1,2")
    values = [
        ({demon.lam for demon in config.value.demons.values()}, {g.tilings for g in config.value.features})
        for config in found
    ]
    assert values == [({0}, {1}), ({0}, {2}), ({0.5}, {1}), ({0.5}, {2})]


@pytest.mark.parametrize("second", ["*both", "{<<: *both}"])
@pytest.mark.parametrize("changed", ["a", "b"])
def test_a_shared_anchor_changes_only_where_asked(changed, second):
    text = f"demons:\n  a: &both {{beta: 0.1, z: bump}}\n  b: {second}\n"
    [config] = configs(f"demons.{changed}.beta=0.5", text=text)
    assert {name: demon.beta for name, demon in config.value.demons.items()} == {
        "a": 0.1,
        "b": 0.1,
        changed: 0.5,
    }


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "nothing is varied"),
        (["learning.rate"], "expected a key"),
        (["learning.rate=0.1,"], "missing"),
        (["learning.rate=0,01"], "decimal comma"),
        (["learning.rate=1", "learning.rate=2"], "set twice"),
        (["learning.rate=0.1,-1"], "with learning.rate=-1: learning.rate: expected more than 0"),
        (["learning.rat=1"], "Did you mean 'rate'"),
        (["demons.mian.rate=1"], "Did you mean 'main'"),
        (["signals.neer=1"], "Did you mean 'near'"),
        (["features[2].bins=1"], "no such entry"),
        (["demons.main.z.deep=1"], "no such entry"),
        (["demons.main.z=[1"], "not valid YAML"),
        ([f"demons.main.{key}={','.join(map(str, range(50)))}" for key in "rz"], "limit is 2,000"),
    ],
)
def test_a_bad_grid_gets_one_message(options, message):
    with pytest.raises(InputError, match=message):
        configs(*options)


@pytest.mark.parametrize(
    ("option", "differs"),
    [
        ("demons.main.beta=0.1,0.2", True),
        ("signals.ir=wall,ir_left", True),
        ("policies.careful[0].do=left,right", True),
        ("sim.world=room,ledges", True),
        ("signals.seen=wall,ir_left", False),
        ("demons.helper.beta=0.1,0.2", False),
        ("demons.main.lambda=0,1", False),
        ("features[0].bins=2,3", False),
    ],
)
def test_a_question_is_all_that_decides_the_return(option, differs):
    assert len({asked(config.value, ["main"], emulated=True) for config in configs(option)}) == 1 + differs


def test_settings_are_judged_on_the_same_demons_and_sources():
    easy = JobResult({"a": (1, 100)})
    rows = ranked(
        [
            RankedSetting("diverged", 1, [easy, JobResult({"a": (math.inf, 1), "b": (1, 1)})]),
            RankedSetting("failed on the hard source", 1, [easy, JobResult({}, "no memory", 1)]),
            RankedSetting("lucky in b", 1, [easy, JobResult({"a": (0.5, 1), "b": (0.001, 1)})]),
            RankedSetting("b never varied", 1, [easy, JobResult({"a": (0.25, 1), "b": (0, 0)})]),
        ]
    )
    assert [(row.setting, row.rank) for row in rows] == [
        ("b never varied", 1), ("lucky in b", 2), ("diverged", 3), ("failed on the hard source", None),
    ]  # fmt: skip
    assert rows[0].error == pytest.approx(0.05)

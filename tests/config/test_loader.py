import pickle

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from robotd.config.loader import load_config, parse_config
from robotd.config.yaml_reader import MAX_BYTES
from robotd.errors import InputError

CLEAN = """\
robot: {autostart: true}
signals:
  Near: wall > 400
features:
  - {tiles: {wall: [0, 1500]}, tilings: 10}
policies:
  amble: {stop: 0.25, forward: 0.75}
learning:
  rate: 0.0001
  ratio: raw
demons:
  Soon:
    beta: 0.02
    lambda: 0.5
    z: Near
"""


def parse(text):
    return parse_config(text, "c.yaml")


def refusal(text):
    with pytest.raises(InputError) as caught:
        parse(text)
    return caught.value


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("robot:", "\ufeffrobot:"),
        ("robot:", "---\nrobot:"),
        ("\n", "\r\n"),
        ("\n", "\r"),
        ("\n", " \t\n\t\n"),
        ("  ", "\xa0\xa0"),
        ("rate: ", "rate:\t"),
        ("0.0001", "1e-4"),
        ("0.0001", "'1E-4'"),
        ("0.0001", ".0001"),
        ("0.02", "0,02"),
        ("0.02", "0,020"),
        ("0.25, forward: 0.75", "0,25, forward: 0,75"),
        ("0.25, forward: 0.75", "0,25,forward: 0,75"),
        ("[0, 1500]", "[0,1500]"),
        ("1500", "1_500"),
        ("tilings: 10", "tilings: 010"),
        ("tilings: 10", "tilings: 1e1"),
        ("true", "Yes"),
        ("true", "on"),
        ("raw", "Raw"),
        ("demons", "DEMONS"),
        ("beta", "Beta"),
        ("beta", "β"),
        ("lambda", "λ"),
        ("learning:", "behavior:\nactions:\nloop: ~\nlearning:"),
        ("    beta: 0.02\n", "    <<: [{β: 0.02, λ: 0.1}, {beta: 0.9}]\n"),
        (
            "demons:\n  Soon:\n    beta: 0.02",
            "x-usual: &usual {beta: 0.02}\ndemons:\n  Soon:\n    <<: *usual",
        ),
    ],
)
def test_a_file_as_people_write_it_equals_the_clean_one(old, new):
    assert old in CLEAN
    assert parse(CLEAN.replace(old, new)).value == parse(CLEAN).value


def test_values_are_read_as_written():
    config = parse(CLEAN).value
    assert (config.learning.rate, config.features[0].tilings, config.robot.autostart) == (1e-4, 10, True)
    assert (config.demons["Soon"].beta, config.demons["Soon"].z) == (0.02, "Near")


def test_names_that_yaml_would_convert_stay_names():
    config = parse("actions: {on: [1, 1], no: [0, 0], 010: [2, 2]}\nbehavior: {policy: no}").value
    assert list(config.actions) == ["on", "no", "010"]
    assert config.behavior.policy == "no"


@pytest.mark.parametrize(
    ("old", "new", "line", "words"),
    [
        ("lambda", "lamda", 14, "demons.Soon: unknown key 'lamda'. Did you mean 'lambda'?"),
        ("0.02", "1.5", 13, "demons.Soon.beta: expected at most 1, not 1.5"),
        ("0.02", "'1.5'", 13, "expected at most 1"),
        (" 0.02", "\n      - 0.1\n      - -2", 15, "demons.Soon.beta[1]: expected at least 0, not -2"),
        (" 0.02", "", 12, "beta is missing"),
        (" Near\n", "\n", 15, "demons.Soon.z: the value is missing"),
        ("0.02", "[0,1, 0,02]", 13, "decimal comma"),
        ("0.02", "[0,1]", 13, "decimal comma"),
        ("[0, 1500]", "[0, 0,5]", 5, "decimal comma"),
        ("[0, 1500]", "[0,05]", 5, "decimal comma"),
        ("[0, 1500]", "[0, 1, 2]", 5, "at most 2, not 3"),
        ("0.0001", "1,500", 9, "could mean 1.500 or 1500"),
        ("0.0001", "true", 9, "learning.rate: expected a number, not 'true'"),
        ("0.0001", ".nan", 9, "finite"),
        ("0.0001", "1e999", 9, "finite"),
        ("0.02", "9" * 5000, 13, "finite"),
        ("tilings: 10", "tilings: 2.5", 5, "features[0].tilings: expected a whole number"),
        ("tilings: 10", "tilings:10", 5, "space after the colon"),
        ("raw", "rae", 10, "Did you mean 'raw'?"),
        ("0.75", "0.5", 7, "sum to 0.75"),
        ("lambda", "β", 14, "duplicate key 'β', first given as 'beta' on line 13"),
        ("lambda", "BETA", 14, "duplicate key"),
        ("policies", "signals", 6, "duplicate key 'signals', first given on line 2"),
        ("  ratio", "\tratio", 10, "tab"),
        ("  ratio", "ratio", 10, "indentation"),
        ("z: Near", "z: [max(a, b), c]", 15, "in quotes"),
        ("z: Near", "z: [a[0], b]", 15, "in quotes"),
        ("z: Near", "z: `Near`", 15, "in quotes"),
        ("z: Near", "z: {each: *}", 15, "in quotes"),
        ("z: Near", "z: {each: *_left}", 15, "in quotes"),
        ("z: Near", "z: {each: ir_*, random: 3}", 15, "does not go with"),
        ("demons:", "```\ndemons:", 11, "Remove such lines"),
        ("z: Near", "z: !!python/name:os.system", 15, "tag"),
        ("z: Near", "z: &loop [*loop]", 15, "anchor"),
        ("z: Near", "z: \0", 15, "control character"),
        ("0.75}", "0.75", 7, "brackets"),
        ("demons:", "---\ndemons:", 12, "second YAML document"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_mistake_gets_its_line_and_cause(old, new, line, words):
    error = refusal(CLEAN.replace(old, new))
    assert error.location == ("c.yaml", line)
    assert words in str(error)


def test_a_document_locates_any_spelling_even_after_pickling():
    document = pickle.loads(pickle.dumps(parse(CLEAN.replace("lambda", "λ").replace("demons", "Demons"))))
    assert [document.locate("demons", "Soon", key).line for key in ("lambda", "lam", "λ")] == [14] * 3
    assert document.locate("demons", "Soon", "interest").line == 12
    assert document.locate("safety").line is None
    assert (
        str(document.error(("features", 0), "no good", "Mend it."))
        == "c.yaml:5: features[0]: no good. Mend it."
    )


def test_limits_refuse_depth_and_expansion():
    assert "32 levels" in refusal("signals: " + "[" * 100_000).cause
    doubling = "".join(f"x-{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))
    assert "200,000 values" in refusal("x-0: &a0 1\n" + doubling).cause
    assert "200,000 values" in refusal(f"x-0: &a {'a' * 100_000}\nwatch: [{'*a, ' * 1000}]").cause
    merging = "".join(f"x-{n + 1}: &a{n + 1} {{<<: *a{n}}}\n" for n in range(2000))
    assert "32 levels" in refusal("x-0: &a0 {}\n" + merging).cause


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"#" * (MAX_BYTES + 1), "4 MiB"),
        (b"\n# caf\xe9", ":2: the file is not UTF-8"),
        (None, "cannot read"),
        (b"\n", "is empty"),
    ],
    ids=["large", "latin-1", "absent", "empty"],
)
def test_an_unreadable_file_gets_a_message(tmp_path, data, words):
    if data is not None:
        (tmp_path / "c.yaml").write_bytes(data)
    with pytest.raises(InputError, match=words):
        load_config(tmp_path / "c.yaml")


PIECES = [
    *"[]{}:,-&*!|>'\"#?%@`\n\t β0\x85\u2028",
    "<<: ",
    "&a ",
    "*a",
    "---\n",
    "null",
    "1e400",
    '"\\ud800"',
    "",
]


@settings(max_examples=400)
@given(
    st.lists(st.tuples(st.integers(0, len(CLEAN)), st.integers(0, 6), st.sampled_from(PIECES)), max_size=4)
)
def test_a_damaged_file_loads_or_gets_a_located_message(edits):
    text = CLEAN
    for start, length, piece in edits:
        text = text[:start] + piece + text[start + length :]
    try:
        parse(text)
    except InputError as error:
        assert error.location.line >= 1

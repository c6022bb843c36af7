import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from robotd.expressions.syntax import FUNCTIONS, MAX_DEPTH, MAX_LENGTH, ExpressionError, Op, parse


@pytest.mark.parametrize(
    ("source", "names"),
    [
        ("a[0] + a[1][2]", [("a[0]", None), ("a[1][2]", None)]),
        ("soon[beta=0.1, z=a[0]](left)", [("soon[beta=0.1, z=a[0]]", "left")]),
        ("`Left Wheel (mm/s)` * größe", [("Left Wheel (mm/s)", None), ("größe", None)]),
        ("`max`(`turn left`) AND imu.x", [("max", "turn left"), ("imu.x", None)]),
        ("min + `if`", [("min", None), ("if", None)]),
    ],
)
def test_names_are_kept_as_written(source, names):
    assert [(term.name, term.argument) for term in parse(source) if term.op == Op.INPUT] == names


@pytest.mark.parametrize(
    ("source", "words"),
    [
        (" ", "empty"),
        ("a +", "expected a number or a name at the end"),
        ("(a", "expected ')'"),
        ("a if b", "expected 'else'"),
        ("a && b", "Write 'and'"),
        ("a = 1", "=="),
        ("a ^ 2", "**"),
        ("a[0", "unclosed"),
        ("Left Wheel + 1", "backticks"),
        ("0,01 * a", "decimal comma"),
        ("max(a, 0,5)", "decimal comma"),
        ("clip(a, 0, 0,5)", "decimal comma"),
        ("clip(a, 1)", "clip(x, low, high)"),
        ("maxx(a, b)", "Did you mean 'max'?"),
        ("1e999", "too large"),
        ("__import__('os').system('true')", "unexpected"),
        ("abs(" * (MAX_DEPTH + 1) + "a" + ")" * (MAX_DEPTH + 1), "nesting"),
        ("-" * 5000 + "a", "nesting"),
        ("a**" * 5000 + "a", "nesting"),
        ("a if b else " * 1000 + "a", "nesting"),
        ("a" * (MAX_LENGTH + 1), "longer"),
    ],
    ids=lambda text: text[:20],
)
def test_a_mistake_is_named(source, words):
    with pytest.raises(ExpressionError) as caught:
        parse(source)
    assert words in str(caught.value)
    assert len(str(caught.value)) < 250


@pytest.mark.parametrize(
    "source",
    ["abs(" * MAX_DEPTH + "a" + ")" * MAX_DEPTH, "a+" * 9000 + "a", "clip(a,0,1)", "max(0,1-a)"],
    ids=lambda text: text[:20],
)
def test_what_is_within_the_limits_and_has_one_reading_parses(source):
    assert parse(source)[-1].operands


PIECES = [
    *"()[]`,+-*/%<>=!. a1e_",
    "**",
    " if ",
    " else ",
    " not ",
    " and ",
    "true",
    *(f"{f}(" for f in FUNCTIONS),
]


@settings(max_examples=1000)
@given(st.text(max_size=20) | st.lists(st.sampled_from(PIECES), max_size=14).map("".join))
def test_any_text_gives_an_expression_or_a_message(source):
    try:
        terms = parse(source)
    except ExpressionError as error:
        assert error.cause and error.next_step
    else:
        assert all(operand < position for position, term in enumerate(terms) for operand in term.operands)

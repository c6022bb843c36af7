import copy
import json
import math
import pickle
import random
from math import inf, nan

import numpy as np
import pytest

from robotd.expressions.compiler import Compiler
from robotd.expressions.program import Machine
from robotd.expressions.syntax import ExpressionError


def make_compiler(signals):
    def lookup(name, _action):
        if name not in inputs:
            raise ExpressionError(f"unknown signal '{name}'")
        return inputs[name]

    compiler = Compiler(100, signals, lookup, knows=lambda name: name in inputs)
    inputs = {"x": compiler.input(0), "y": compiler.input(0), "late": compiler.input(2)}
    inputs["Left Wheel"] = inputs["x"]
    return compiler, inputs


def run(formula, xs, y=0.0, **signals):
    compiler, inputs = make_compiler(signals)
    result = compiler.formula(formula)
    machine = Machine(compiler.finish())
    history = []
    for x in xs:
        machine.values[[inputs["x"], inputs["y"]]] = x, y
        machine.run(0)
        machine.values[inputs["late"]] = x
        machine.run(2)
        history.append(machine.values[result])
    return history


def digest(formula, **signals):
    compiler, inputs = make_compiler(signals)
    for name in signals:
        compiler.signal(name)
    result = compiler.formula(formula)
    return compiler.finish().digests({register: name.encode() for name, register in inputs.items()})[result]


PYTHON = {
    name: getattr(math, name) for name in ("sqrt", "exp", "log", "sin", "cos", "tanh", "floor", "ceil")
} | {
    "atan2": lambda y, x: math.atan2(y + 0.0, x + 0.0),
    "norm": math.hypot,
    "sign": lambda x: (x > 0) - (x < 0),
    "mean": lambda *xs: sum(xs) / len(xs),
    "clip": lambda x, low, high: min(max(x, low), high),
}
SHAPES = [
    *(f"N {symbol} N" for symbol in "+-*/%"),
    *("-N", "(N)", "(N) ** 2", "2 ** -x", "(N if C else N)", "(N if C else N if C else N)", "(C)"),
    *(
        f"{name}(N)"
        for name in ("abs", "sqrt", "exp", "log", "sin", "cos", "tanh", "floor", "ceil", "round", "sign")
    ),
    *("min(N, N)", "max(N, N, N)", "mean(N, N)", "norm(N, N)", "clip(N, N, N)", "atan2(N, 2)"),
]
CONDITIONS = [*(f"N {symbol} N" for symbol in ("<", "<=", ">", ">=", "==", "!=")), "N < N <= N"]
CONDITIONS += ["C and C", "C or C", "not C"] * 2


def random_formula(rng, kind="N", depth=3):
    if depth == 0:
        return rng.choice(["x", "y", "0.5", "2", "3"] if kind == "N" else ["x > 0", "y < x", "True", "False"])
    shape = rng.choice(SHAPES if kind == "N" else CONDITIONS)
    return "".join(random_formula(rng, part, depth - 1) if part in "NC" else part for part in shape)


def test_random_formulas_agree_with_python_both_run_and_folded():
    rng = random.Random(1)
    compared = 0
    for _ in range(1000):
        formula, x, y = random_formula(rng), rng.choice([0.0, 2.0, -1.25, 0.75]), rng.choice([2.0, -3.5])
        try:
            expected = float(eval(formula, PYTHON | {"x": x, "y": y}))
        except (ArithmeticError, ValueError):
            continue
        assert run(formula, [x], y) == [pytest.approx(expected, abs=1e-9)], formula
        folding, _ = make_compiler({"x": x, "y": y})
        assert folding.constant_value(folding.formula(formula)) == pytest.approx(expected, abs=1e-9), formula
        compared += 1
    assert compared > 700


@pytest.mark.parametrize(
    ("formula", "xs", "expected"),
    [
        ("1 / x", [0], [inf]),
        ("x / x + 1 % x", [0], [nan]),
        ("1 % x", [0], [nan]),
        ("sqrt(x)", [-1], [nan]),
        ("x > 0", [nan], [nan]),
        ("x != 0", [nan], [nan]),
        ("not x", [nan], [nan]),
        ("min(1, x)", [nan], [nan]),
        ("clip(x, 0, 1)", [nan, inf], [nan, 1]),
        ("x ** 0", [nan], [nan]),
        ("1 if x else 2", [nan], [nan]),
        ("x if y else 2", [nan], [2]),
        ("x and y", [nan], [0]),
        ("x or y", [nan, 5], [nan, 1]),
        ("x or not y", [nan], [1]),
        ("Left Wheel", [4], [4]),
        ("2 * `Left Wheel`", [4], [8]),
        ("x - prev(x)", [50, 51, 53], [0, 1, 2]),
        ("prev(x, 3)", [1, 2, 3, 4, 5, 6, 7, 8], [1, 1, 1, 1, 2, 3, 4, 5]),
        ("prev(prev(x))", [1, 2, 3, 4], [1, 1, 1, 2]),
        ("prev(late)", [1, 2, 3], [0, 1, 2]),
        ("prev(x)", [1, nan, 3, 4], [1, 1, nan, 3]),
        ("average(x, 1)", [nan, 2, inf, 2], [nan, 2, nan, 2]),
        ("duration(x)", [1, 1, nan, 1, 0, 1], [0.01, 0.02, nan, 0.03, 0, 0.01]),
        ("since(x)", [0, 1, 0, nan, 0], [3600, 0, 0.01, nan, 0.03]),
        ("duration(x) >= 0.5", [1] * 51, [0] * 49 + [1, 1]),
    ],
)
def test_values_over_time(formula, xs, expected):
    np.testing.assert_array_equal(run(formula, xs), expected)


def test_an_average_has_the_stated_time_constant():
    assert run("average(x, 0.5)", [1] + [0] * 50)[-1] == pytest.approx(1 / math.e)


@pytest.mark.parametrize("definition", ["average(x, 0.02)", "x + 0.6 * prev(fading)"])
def test_a_decay_reaches_zero_without_becoming_denormal(definition):
    history = run("fading", [1] + [0] * 300, fading=definition)
    assert history[-1] == 0
    assert min(value for value in history if value) ** 2 > np.finfo(np.float32).tiny


def test_recursion_starts_from_zero_and_outlives_a_nan():
    np.testing.assert_array_equal(run("total", [1, 2, nan, 4], total="prev(total) + x"), [1, 3, nan, 7])


@pytest.mark.parametrize("formula", ["b + 0 * a", "0 * a + b"])
def test_mutual_recursion_does_not_depend_on_which_is_met_first(formula):
    assert run(formula, [1, 0, 0, 0, 0, 0], a="prev(b)", b="x + a + prev(a)") == [1, 1, 2, 3, 5, 8]


def test_a_long_chain_of_signals_compiles():
    assert run("s0", [1], **{f"s{n}": f"s{n + 1} + 1" for n in range(3000)}, s3000="x") == [3001]


@pytest.mark.parametrize(
    ("signals", "culprit", "words"),
    [
        ({"a": "b", "b": "c + prev(a)", "c": "average(b, 1)"}, "b", "b -> c -> b"),
        ({"a": "b", "b": "bmup"}, "b", "unknown signal 'bmup'"),
        ({"a": "prev(b)", "b": "a + nothing"}, "b", "unknown signal"),
        ({"a": "prev(b)", "b": "1 +"}, "b", "expected"),
        ({"a": "Left Weel"}, "a", "unknown signal 'Left Weel'"),
        ({"a": "sqr(x)"}, "a", "Did you mean 'sqrt'?"),
        ({"a": "b(left)", "b": 1.0}, "a", "only a demon"),
        ({"a": "prev(x, y)"}, "a", "whole number"),
        ({"a": "prev(a, 0)"}, "a", "whole number"),
        ({"a": "average(x, 0)"}, "a", "above 0"),
        ({"a": "+".join(f"prev(x + {n}, 10000)" for n in range(101))}, "a", "limit"),
    ],
)
def test_an_error_names_the_signal_at_fault(signals, culprit, words):
    with pytest.raises(ExpressionError) as caught:
        make_compiler(signals)[0].signal("a")
    assert caught.value.signal == culprit
    assert words in str(caught.value)


def test_the_same_computation_gets_the_same_register():
    compiler, inputs = make_compiler({"near": "x > 400"})
    assert compiler.formula("duration(near) * 2") == compiler.formula("(1+1) * duration(4e2<x)")
    assert (compiler.stage(compiler.formula("x + late")), compiler.stage(compiler.formula("prev(late)"))) == (
        2,
        0,
    )
    remembered = compiler.formula("prev(y)")
    assert compiler.finish().inputs_of([remembered]) == {inputs["y"]}


def test_digests_follow_meaning_and_not_names_or_order():
    original = digest("a", a="prev(b) + x", b="prev(a) * y")
    assert digest("q", other="prev(other) - 7", p="y*prev(q)", q="(x + prev(p))") == original
    assert digest("a", a="prev(b) + x", b="prev(a) * x") != original
    assert digest("a", a="prev(b) + x", b="prev(a, 2) * y") != original
    formulas = ["x - y", "y - x", "x < y", "x <= y", "average(x, 1)", "average(x, 2)", "prev(x)", "x", "1"]
    assert len(set(map(digest, formulas))) == len(formulas)


def test_memory_can_be_saved_copied_and_forgotten():
    compiler, inputs = make_compiler({"total": "prev(total) + duration(x) + average(x, 1)"})
    results = [compiler.signal("total"), compiler.formula("prev(x, 3)")]
    program = pickle.loads(pickle.dumps(compiler.finish()))

    def feed(machine, xs):
        history = []
        for x in xs:
            machine.values[inputs["x"]] = x
            machine.run(0)
            history.append(machine.values[results])
        return history

    original, restored = Machine(program), Machine(program)
    beginning = feed(original, [1, 2, nan, inf])
    restored.restore_memory(json.loads(json.dumps(original.memory_snapshot(), allow_nan=False)))
    copied = copy.deepcopy(original)
    expected = feed(original, [3, 4, 5, 6])
    np.testing.assert_array_equal(feed(restored, [3, 4, 5, 6]), expected)
    np.testing.assert_array_equal(feed(copied, [3, 4, 5, 6]), expected)
    original.restart()
    np.testing.assert_array_equal(feed(original, [1, 2, nan, inf]), beginning)
    with pytest.raises(ValueError, match="does not fit"):
        restored.restore_memory([99.0] * program.memory_size)

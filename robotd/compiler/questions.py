"""Demons' questions in words, and the search for those that mention something.

A weeded demon's present question is in its agent's blueprint, not in the one that the config compiled to.
"""

import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from robotd.arrays import Floats, Mask
from robotd.compiler.blueprint import Blueprint
from robotd.compiler.catalog import AXIS_FIELDS, Family, beta_of_horizon, label_of
from robotd.compiler.scope import BEHAVIOR, GREEDY
from robotd.config.agent import Generator

_KEYS = ("pi", "goal", "beta", "horizon_s", "r", "z")
_ENDS_ON = re.compile(r"1 if ((?:(?!\bif\b).)+) else (\d*\.?\d+(?:[eE]-\d+)?)")
_LEAST_NAMED_SHARE = 0.1  # of a generated policy's actions


class Question(NamedTuple):
    caption: str  # one sentence
    on_policy: bool
    signals: dict[str, str]  # a label for each of r and z that the demon has


class Formulas(NamedTuple):
    """Writes generated rows in the language of configs."""

    signal: Callable[[int], str]  # by register
    number: Callable[[float], str]

    def target(self, row: np.void) -> str:
        pairs = zip(row["weights"].tolist(), row["signals"].tolist(), strict=True)
        terms = [f"{self.number(weight)} * {self.signal(register)}" for weight, register in pairs if weight]
        return f"abs({' + '.join([*terms, self.number(float(row['offset']))]).replace('+ -', '- ')})"

    def switches(self, rule: np.void) -> str:
        return self._passes(rule, 0)

    def ends(self, rule: np.void) -> str:
        return self._passes(rule, 1)

    def _passes(self, rule: np.void, which: int) -> str:
        return f"{self.signal(int(rule['signals'][which]))} > {self.number(float(rule['levels'][which]))}"


def question_of(blueprint: Blueprint, demon: int) -> Question:
    family, sources, rules = blueprint.catalog.family_of(demon), blueprint.sources, blueprint.policies.rules
    declared = blueprint.config.value.demons[family.name]
    terms = _constant_terms(blueprint, family)
    positions = family.positions(demon)
    terms |= {axis.key: axis.label(positions[axis.key]) for axis in family.axes}
    formulas = Formulas(lambda register: _operand(blueprint.drawn_on[register]), _rounded)
    for key in ("r", "z"):
        if isinstance(getattr(declared, key), Generator):
            row = sources.generated[~getattr(sources, key)[blueprint.target_of(demon)]]
            terms[key] = formulas.target(row)

    if isinstance(declared.pi, Generator):
        option = blueprint.policies.option[sources.policy[blueprint.bank_of(demon)]]
        below, above = (_mixture(blueprint, shares) for shares in blueprint.policies.shares[option])
        policy = f"If it picks {above} while {formulas.switches(rules[option])}, and otherwise {below}"
    else:
        policy = _policy(blueprint, terms["pi"])

    if given := next((key for key in ("beta", "horizon_s") if key in terms), None):
        ending = _ending(blueprint, given, terms[given])
    else:
        rule = rules[~sources.beta[blueprint.bank_of(demon)]]
        ending = f"once {formulas.ends(rule)}, or else {_ending(blueprint, 'beta', _rounded(rule['beta']))}"

    r, z, goal = (terms.get(key) for key in ("r", "z", "goal"))
    if goal:
        asked = f"what is the sum of {r}, plus 1 for reaching {goal}," if r else f"how likely is {goal}"
        asked += " before it gives up"
    elif r and z:
        asked = f"what is the sum of {r} from now, plus {z} at the end,"
    else:
        asked = f"what is the sum of {r} from now to the end," if r else f"what will {z or 0} be"
    signals = {key: f"{key}: {text}" for key, text in (("z", goal or z), ("r", r)) if text}
    return Question(f"{policy}, {asked} {ending}?", terms["pi"] == BEHAVIOR, signals)


def mentioning(blueprint: Blueprint, word: str) -> Mask:
    """By demon: whether a signal, expression, policy, action or time of its question holds the word.

    It makes no sentence, so that a million demons take a moment, and so it skips the generated numbers.
    """
    word, sources, policies = word.casefold(), blueprint.sources, blueprint.policies
    registers = [register for register, text in blueprint.drawn_on.items() if word in text.casefold()]
    targets = np.asarray(np.isin(sources.generated["signals"], registers).any(axis=1))
    switches, ends = np.isin(policies.rules["signals"], registers).T
    actions = np.array([word in name.casefold() for name in blueprint.actions])
    options = switches | (_named(policies.shares) & actions).any(axis=(1, 2))

    def holds(key: str, text: str) -> bool:
        if key in ("beta", "horizon_s"):
            text = _ending(blueprint, key, text)
        return key in _KEYS and word in text.casefold()

    found = np.zeros(blueprint.n_demons, np.bool_)
    for family in blueprint.catalog.families.values():
        members = slice(family.first, family.first + family.size)
        own, slots, terms = found[members], blueprint.slot_of[members], _constant_terms(blueprint, family)
        own[:] = any(holds(key, text) for key, text in terms.items())
        before = 1
        for axis in family.axes:
            if axis.labels:
                along = np.array([holds(axis.key, label) for label in axis.labels])
                own.reshape(before, axis.size, -1)[:, along] = True
            elif axis.key == "pi":
                banks = blueprint.banks.bank_of(slots)
                option = policies.option[sources.policy[banks]]
                own |= options[option] | (ends[option] & (sources.beta[banks] < 0))
            else:
                own |= targets[~getattr(sources, axis.key)[blueprint.banks.target_of(slots)]]
            before *= axis.size
    return found


def _constant_terms(blueprint: Blueprint, family: Family) -> dict[str, str]:
    declared = blueprint.config.value.demons[family.name]
    values = {key: getattr(declared, AXIS_FIELDS[key]) for key in _KEYS}
    return {
        key: label_of(value)
        for key, value in values.items()
        if isinstance(value, str | float | int) and (value or key == "beta")
    }


def _policy(blueprint: Blueprint, name: str) -> str:
    if name == BEHAVIOR:
        return "Under its usual behavior"
    if name == GREEDY:
        return "If it is greedy for the largest answer"
    return f"If it keeps to {name}" if name in blueprint.actions else f"If it follows {name}"


def _ending(blueprint: Blueprint, key: str, text: str) -> str:
    try:
        number = float(text)
    except ValueError:
        if found := _ENDS_ON.fullmatch(text):
            otherwise = "or else " if float(found[2]) else ""
            return f"once {found[1]}, {otherwise}{_ending(blueprint, key, found[2])}"
        return f"when it ends by β = {text}"
    beta = number if key == "beta" else beta_of_horizon(number, blueprint.config.value.loop.rate_hz)
    if not 0 < beta < 1:
        return "on the next tick (β = 1)" if beta else "with no time limit (β = 0)"
    if key == "horizon_s":
        return f"in about {text} s"
    return f"in about {_rounded(blueprint.period_ns / 1e9 / beta, 2)} s (β = {text})"


def _named(shares: Floats) -> Mask:
    named: Mask = shares >= np.minimum(_LEAST_NAMED_SHARE, shares.max(axis=-1, keepdims=True))
    return named


def _mixture(blueprint: Blueprint, shares: Floats) -> str:
    likeliest = np.argsort(-shares)[: _named(shares).sum()]
    return " or ".join(f"{blueprint.actions[action]} ({shares[action]:.0%})" for action in likeliest)


def _operand(text: str) -> str:
    return text if text.isidentifier() else f"({text})"


def _rounded(number: float, digits: int = 3) -> str:
    return f"{float(f'{number:.{digits}g}'):g}"

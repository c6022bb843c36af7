"""GQ(λ) demons on the caller's own features, with the checks that the kernels leave to their callers."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from robotd.api.arguments import chances, distributions, features, probabilities, shaped
from robotd.arrays import Floats, Singles, Slots
from robotd.horde import horde
from robotd.horde.banks import (
    DEFAULT_ETA,
    FIXED_STEP_LAMBDA,
    GREEDY,
    MAX_BANK_SIZE,
    Banks,
    Baseline,
    Method,
    Rule,
    Shape,
    default_shared,
    squared_norm,
)

_DEMONS_AT_ONCE = 64  # whose weights stay in the cache while they are measured and written


@dataclass(frozen=True)
class Demons:
    """`count` demons that differ only in their r and z, and so share one trace.

    `pi` is "behavior", "greedy", an action's number, or a probability for each action.
    Steps adapt, unless `alpha` is given, or `rate`, which is α·|x|² for features of value 1.
    """

    count: int = 1
    _: KW_ONLY
    beta: float
    pi: Literal["behavior", "greedy"] | int | Sequence[float] = "behavior"
    lam: float | None = None
    rate: float | None = None
    alpha: float | None = None
    eta: float = DEFAULT_ETA
    ratio: Literal["bounded", "raw"] = "bounded"
    baseline: Literal["zero", "mean", "reading"] | None = None
    bounds: bool | None = None

    def __post_init__(self) -> None:
        probabilities("beta and lam", [self.beta, self.lam or 0], (2,))
        steps = [step for step in (self.rate, self.alpha) if step is not None]
        if not (self.count >= 1 and all(0 < step < math.inf for step in steps) and 0 <= self.eta < math.inf):
            raise ValueError("count and the step size must be above 0, and eta at least 0")
        if self.ratio not in ("bounded", "raw"):
            raise ValueError(f"ratio must be 'bounded' or 'raw', not {self.ratio!r}")
        if self.baseline not in (None, "zero", "mean", "reading"):
            raise ValueError(f"baseline must be 'zero', 'mean' or 'reading', not {self.baseline!r}")


class Horde:
    """Groups of demons that learn from one stream of states. Demons are numbered through the groups in order.

    A state is `n_active` distinct features out of `n_features`. With several actions, each has a copy of the
    features, and all share one more copy of value `shared`, unless that is 0.
    """

    def __init__(
        self,
        groups: Sequence[Demons],
        *,
        n_features: int,
        n_active: int,
        n_actions: int = 1,
        shared: float | None = None,
    ) -> None:
        if shared is None:
            shared = default_shared(any(group.rate or group.alpha for group in groups))
        if not (groups and 1 <= n_active <= n_features and n_actions >= 1 and 0 <= shared < math.inf):
            raise ValueError("give a group, an action, n_active from 1 to n_features, and shared at least 0")
        shared = shared if n_actions > 1 else 0.0
        self.n_demons = sum(group.count for group in groups)
        self._beta = np.array([group.beta for group in groups], np.float64)
        self._pi = np.array([_target_policy(group.pi, n_actions) for group in groups])
        self._on_policy = [number for number, group in enumerate(groups) if _is(group, "behavior")]
        banks, self._group_of = _banks(groups, squared_norm(n_active, shared))
        shape = Shape(n_features, n_active, n_actions, len(groups), self.n_demons, shared)
        self._horde = core = horde.Horde(banks, shape)
        lams = [FIXED_STEP_LAMBDA if group.lam is None else group.lam for group in groups]
        core.lam[:] = np.take(lams, self._group_of)
        self._usual = {"beta": self._beta[self._group_of], "interest": core.interest.copy()}
        core.policies[:], core.beta[:] = self._pi, self._usual["beta"]
        self._unusual = False  # whether the last step had its own beta, interest or pi
        self._needs_readings = bool((banks.baseline == Baseline.READING).any())
        self._seen = np.zeros(n_features, np.bool_)
        self._slots = np.arange(self.n_demons, dtype=np.int32)

    def step(
        self,
        active: ArrayLike,
        *,
        z: ArrayLike = 0.0,
        r: ArrayLike = 0.0,
        values: ArrayLike = 1.0,
        action: int = 0,
        behavior: ArrayLike | None = None,
        beta: ArrayLike | None = None,
        interest: ArrayLike | None = None,
        pi: ArrayLike | None = None,
    ) -> Singles:
        """Learns the step into this state, and returns each demon's prediction for it and `action`.

        `z` and `r` are by demon, as seen on arriving here. `action` is the one now taken, drawn with the
        probabilities `behavior`. `beta`, `interest` and `pi` are by group, for questions that depend on the
        state; on-policy and greedy groups ignore their row of `pi`.
        """
        core = self._horde
        if self._unusual or beta is not None or interest is not None or pi is not None:
            for name, value in self._questions((), beta, interest, pi).items():
                getattr(core, name)[:] = value
        if behavior is not None or action or core.shape.n_actions > 1:
            core.behavior[:] = chances(behavior, action, core.shape.n_actions)
            for group in self._on_policy:
                core.policies[group] = core.behavior
        self._set_state(active, values, z, r)
        core.step(int(action), True)
        return core.predictions.copy()

    def run(
        self,
        active: ArrayLike,
        *,
        z: ArrayLike = 0.0,
        r: ArrayLike = 0.0,
        values: ArrayLike = 1.0,
        action: ArrayLike = 0,
        behavior: ArrayLike | None = None,
        beta: ArrayLike | None = None,
        interest: ArrayLike | None = None,
        pi: ArrayLike | None = None,
        cut: ArrayLike = False,
    ) -> Singles:
        """Many steps in one call, which gives their predictions as [step, demon].

        `active` has a row for each step. Every other argument is as for `step`, or has a row for each step
        too. `cut` says, for each step, that it does not follow from the last.
        """
        core, steps = self._horde, np.shape(active)[:1]
        inputs = {"active": features(active, core.shape.n_active, self._seen, steps)}
        inputs["behavior"] = chances(behavior, action, core.shape.n_actions, steps)
        inputs |= self._questions(steps, beta, interest, pi)
        for name, value in (("values", values), ("z", z), ("r", r)):
            inputs[name] = shaped(name, value, getattr(core, name).shape, steps)
        if not np.isfinite(inputs["values"]).all():
            raise ValueError("the features' values must be finite")
        if inputs["behavior"].ndim > 1:
            inputs["policies"] = np.broadcast_to(inputs["policies"], steps + self._pi.shape)
        inputs["policies"] = inputs["policies"].copy()
        inputs["policies"][..., self._on_policy, :] = inputs["behavior"][..., None, :]
        for name in [name for name, value in inputs.items() if value.ndim == getattr(core, name).ndim]:
            getattr(core, name)[:] = inputs.pop(name)
        return core.step_many(np.broadcast_to(action, steps), True, cut, self._slots, **inputs)

    def predict(
        self, active: ArrayLike, *, values: ArrayLike = 1.0, z: ArrayLike | None = None, r: ArrayLike = 0.0
    ) -> Floats:
        """The value of each action in a state, as [demon, action]. Nothing is learned."""
        if z is None and self._needs_readings:
            raise ValueError("give the state's z and r: the baseline 'reading' builds on them")
        self._set_state(active, values, 0.0 if z is None else z, r)
        out = np.empty((self.n_demons, self._horde.shape.n_actions))
        self._horde.action_values(self._slots, out)
        return out

    def cut(self) -> None:
        """The next state does not follow from the last one."""
        self._horde.cut()

    def take_resets(self) -> list[int]:
        """The demons that diverged, and so started afresh, since the last call."""
        return [int(demon) for demon in self._horde.take_resets()]

    def get_state(self) -> dict[str, NDArray[Any]]:
        """A copy of all that was learned, as arrays for `set_state`, and for `numpy.savez`."""
        return dict(zip(("weights", "traits"), self._horde.read_weights(self._slots), strict=True))

    def set_state(self, state: dict[str, NDArray[Any]]) -> None:
        self._write(state["weights"], state["traits"])

    def get_weights(self) -> Singles:
        """A copy, as [demon, w or v, row]. Rows are each action's features, and then the shared ones.

        A demon's mean is spread over its w, which is exact where the features' values have a constant sum.
        """
        (weights, traits), shape = self._horde.read_weights(self._slots), self._horde.shape
        if total := self._horde.values.sum():
            mean = traits["origin"] + traits["mean"]
            weights[:, 0, : shape.n_actions * shape.n_features] += mean[:, None] / total
        return weights

    def set_weights(self, weights: ArrayLike) -> None:
        """The demons then predict w·x, and go on without a baseline."""
        self._write(weights, None)

    def _write(self, weights: ArrayLike, traits: NDArray[Any] | None) -> None:
        given, shape = np.asarray(weights), (self.n_demons, 2, self._horde.shape.n_rows)
        if given.shape != shape or (traits is not None and len(traits) != self.n_demons):
            raise ValueError(f"expected weights of shape {shape}, and traits for each demon")
        if not np.isfinite([given.min(), given.max()]).all():
            raise ValueError("the weights must be finite")
        for first in range(0, self.n_demons, _DEMONS_AT_ONCE):
            some = slice(first, first + _DEMONS_AT_ONCE)
            self._horde.write_weights(
                self._slots[some], given[some], None if traits is None else traits[some]
            )

    def _questions(
        self, steps: tuple[int, ...], beta: ArrayLike | None, interest: ArrayLike | None, pi: ArrayLike | None
    ) -> dict[str, Floats]:
        asked = {"policies": self._pi if pi is None else distributions("pi", pi, self._pi.shape, steps)}
        for name, given in (("beta", beta), ("interest", interest)):
            by_group = None if given is None else probabilities(name, given, self._beta.shape, steps)
            asked[name] = self._usual[name] if by_group is None else by_group[..., self._group_of]
        self._unusual = beta is not None or interest is not None or pi is not None
        return asked

    def _set_state(self, active: ArrayLike, values: ArrayLike, z: ArrayLike, r: ArrayLike) -> None:
        core = self._horde
        core.active[:] = features(active, core.shape.n_active, self._seen)
        for name, into, value in (("values", core.values, values), ("z", core.z, z), ("r", core.r, r)):
            if isinstance(value, (float, int)):
                into.fill(value)
            else:
                into[:] = shaped(name, value, into.shape)


def _is(group: Demons, keyword: str) -> bool:
    return isinstance(group.pi, str) and group.pi == keyword


def _method(group: Demons, x_squared: float) -> Method:
    alpha = group.alpha or (group.rate or 0) / x_squared
    # `predict` may be asked about any state, so by default nothing rests on that state's z.
    baseline = Baseline[(group.baseline or ("zero" if alpha else "mean")).upper()]
    rule = Rule[group.ratio.upper()]
    return Method.of(alpha, group.eta, rule, baseline, group.bounds, group.lam is not None, group.beta)


def _banks(groups: Sequence[Demons], x_squared: float) -> tuple[Banks, Slots]:
    """The banks, and the group of each."""
    numbers, sizes = [], []
    for number, group in enumerate(groups):
        most = 1 if _is(group, "greedy") else MAX_BANK_SIZE
        for first in range(0, group.count, most):
            numbers.append(number)
            sizes.append(min(most, group.count - first))
    methods = [_method(group, x_squared) for group in groups]
    policy = [GREEDY if _is(groups[number], "greedy") else number for number in numbers]
    banks = Banks.of(sizes, np.cumsum([0, *sizes[:-1]]), policy, [methods[number] for number in numbers])
    return banks, np.array(numbers)


def _target_policy(pi: str | int | Sequence[float], n_actions: int) -> Floats:
    if isinstance(pi, str):
        if pi not in ("behavior", "greedy"):
            raise ValueError(f"pi must be 'behavior', 'greedy', an action or probabilities, not {pi!r}")
        return np.full(n_actions, 1 / n_actions)
    if np.ndim(pi):
        return distributions("pi", pi, (n_actions,))
    if pi not in range(n_actions):
        raise ValueError(f"pi names action {pi}, and the actions are 0 to {n_actions - 1}")
    return np.equal(np.arange(n_actions), pi).astype(np.float64)

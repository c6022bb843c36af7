"""GQ(λ) demons on the caller's own features, with the checks that the kernels leave to their callers."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from robotd.arrays import Floats
from robotd.horde import horde
from robotd.horde.banks import GREEDY, MAX_BANK_SIZE, Banks, Rule, Shape


@dataclass(frozen=True)
class Demons:
    """`count` demons that differ only in their r and z, and so share one trace.

    `pi` is "behavior", "greedy", an action's number, or a probability for each action.
    The step size is `alpha`, or else `rate` / |x|² for features of value 1.
    """

    count: int = 1
    _: KW_ONLY
    beta: float
    pi: Literal["behavior", "greedy"] | int | Sequence[float] = "behavior"
    lam: float = 0.9
    rate: float = 0.03
    alpha: float | None = None
    eta: float = 0.001
    ratio: Literal["bounded", "raw"] = "bounded"

    def __post_init__(self) -> None:
        _probabilities("beta and lam", [self.beta, self.lam], (2,))
        step_size = self.rate if self.alpha is None else self.alpha
        if not (self.count >= 1 and 0 < step_size < math.inf and 0 <= self.eta < math.inf):
            raise ValueError("count and the step size must be above 0, and eta at least 0")
        if self.ratio not in ("bounded", "raw"):
            raise ValueError(f"ratio must be 'bounded' or 'raw', not {self.ratio!r}")


class Horde:
    """Groups of demons that learn from one stream of states. Demons are numbered through the groups in order.

    A state is `n_active` distinct features out of `n_features`. With several actions, each has a copy of the
    features, and all share one more copy of value `shared`.
    """

    def __init__(
        self,
        groups: Sequence[Demons],
        *,
        n_features: int,
        n_active: int,
        n_actions: int = 1,
        shared: float = 2.0,
    ) -> None:
        if not (groups and 1 <= n_active <= n_features and n_actions >= 1 and 0 <= shared < math.inf):
            raise ValueError("give a group, an action, n_active from 1 to n_features, and shared at least 0")
        shared = shared if n_actions > 1 else 0.0
        self.n_demons = sum(group.count for group in groups)
        self._beta = np.array([group.beta for group in groups], np.float64)
        self._pi = np.array([_target_policy(group.pi, n_actions) for group in groups])
        self._on_policy = np.array([_is(group, "behavior") for group in groups])
        banks, self._group_of = _banks(groups, n_active * (1 + shared**2))
        shape = Shape(n_features, n_active, n_actions, len(groups), self.n_demons, shared)
        self._horde = horde.Horde(banks, shape)
        self._horde.lam[:] = [groups[group].lam for group in self._group_of]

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
        interest: ArrayLike = 1.0,
        pi: ArrayLike | None = None,
    ) -> NDArray[np.float32]:
        """Learns the step into this state, and returns each demon's prediction for it and `action`.

        `z` and `r` are by demon, as seen on arriving here. `action` is the one now taken, drawn with the
        probabilities `behavior`. `beta`, `interest` and `pi` are by group, for questions that depend on the
        state; on-policy and greedy groups ignore their row of `pi`.
        """
        core, groups = self._horde, self._beta.shape
        n_actions = core.shape.n_actions
        if behavior is None and n_actions > 1:
            raise ValueError("give `behavior`: the probability that each action had of being taken")
        core.behavior[:] = _distributions("behavior", 1 if behavior is None else behavior, (n_actions,))
        if action not in range(n_actions) or not core.behavior[int(action)]:
            raise ValueError(f"the action must be below {n_actions}, and have a probability above 0")
        core.policies[:] = self._pi if pi is None else _distributions("pi", pi, self._pi.shape)
        core.policies[self._on_policy] = core.behavior
        core.beta[:] = (self._beta if beta is None else _probabilities("beta", beta, groups))[self._group_of]
        core.interest[:] = _probabilities("interest", interest, groups)[self._group_of]
        core.z[:], core.r[:] = _shaped("z", z, core.z.shape), _shaped("r", r, core.r.shape)
        self._set_state(active, values)
        core.step(int(action), decision=True)
        return core.predictions.copy()

    def predict(self, active: ArrayLike, *, values: ArrayLike = 1.0) -> Floats:
        """The value of each action in a state, as [demon, action]. Nothing is learned."""
        self._set_state(active, values)
        out = np.empty((self.n_demons, self._horde.shape.n_actions))
        self._horde.action_values(np.arange(self.n_demons, dtype=np.int32), out)
        return out

    def cut(self) -> None:
        """The next state does not follow from the last one."""
        self._horde.cut()

    def take_resets(self) -> list[int]:
        """The demons that diverged, and so started afresh, since the last call."""
        return [int(demon) for demon in self._horde.take_resets()]

    def get_weights(self) -> NDArray[np.float32]:
        """A copy, as [demon, w or v, row]. Rows are each action's features, and then the shared ones."""
        return self._horde.read_weights(np.arange(self.n_demons))[0]

    def set_weights(self, weights: ArrayLike) -> None:
        if not np.isfinite(weights).all():
            raise ValueError("the weights must be finite")
        self._horde.write_weights(np.arange(self.n_demons), weights)

    def _set_state(self, active: ArrayLike, values: ArrayLike) -> None:
        core, shape, given = self._horde, self._horde.shape, np.asarray(active)
        if given.shape != (shape.n_active,) or given.dtype.kind not in "iu":
            raise ValueError(f"`active` must hold {shape.n_active} whole numbers: the state's features")
        features = set(given.tolist())
        if len(features) < len(given) or min(features) < 0 or max(features) >= shape.n_features:
            raise ValueError(f"the active features must be distinct, and from 0 to {shape.n_features - 1}")
        core.active[:], core.values[:] = given, _shaped("values", values, given.shape)


def _is(group: Demons, keyword: str) -> bool:
    return isinstance(group.pi, str) and group.pi == keyword


def _banks(groups: Sequence[Demons], x_squared: float) -> tuple[Banks, NDArray[np.intp]]:
    """The banks, and the group of each."""
    numbers, sizes = [], []
    for number, group in enumerate(groups):
        most = 1 if _is(group, "greedy") else MAX_BANK_SIZE
        for first in range(0, group.count, most):
            numbers.append(number)
            sizes.append(min(most, group.count - first))
    owners = [groups[number] for number in numbers]
    banks = Banks(
        size=np.array(sizes),
        first_target=np.cumsum([0, *sizes[:-1]]),
        policy=np.where([_is(group, "greedy") for group in owners], GREEDY, numbers),
        alpha=np.array([group.alpha or group.rate / x_squared for group in owners]),
        eta=np.array([group.eta for group in owners]),
        rule=np.array([Rule[group.ratio.upper()] for group in owners]),
        essential=np.zeros(len(sizes), np.bool_),
        key=np.arange(len(sizes), dtype=np.uint64),
    )
    return banks, np.array(numbers)


def _target_policy(pi: str | int | Sequence[float], n_actions: int) -> Floats:
    if isinstance(pi, str):
        if pi not in ("behavior", "greedy"):
            raise ValueError(f"pi must be 'behavior', 'greedy', an action or probabilities, not {pi!r}")
        return np.full(n_actions, 1 / n_actions)
    if np.ndim(pi):
        return _distributions("pi", pi, (n_actions,))
    if pi not in range(n_actions):
        raise ValueError(f"pi names action {pi}, and the actions are 0 to {n_actions - 1}")
    return np.equal(np.arange(n_actions), pi).astype(np.float64)


def _shaped(name: str, given: ArrayLike, shape: tuple[int, ...]) -> Floats:
    array = np.asarray(given, np.float64)
    if array.shape not in ((), shape):
        raise ValueError(f"`{name}` must be one number or have the shape {shape}, not {array.shape}")
    return array if array.shape else np.full(shape, array)


def _probabilities(name: str, given: ArrayLike, shape: tuple[int, ...]) -> Floats:
    array = _shaped(name, given, shape)
    if not 0 <= array.min() <= array.max() <= 1:
        raise ValueError(f"{name} must be from 0 to 1")
    return array


def _distributions(name: str, given: ArrayLike, shape: tuple[int, ...]) -> Floats:
    array = _probabilities(name, given, shape)
    if np.abs(array.sum(axis=-1) - 1).max() > 1e-5:
        raise ValueError(f"the probabilities in `{name}` must sum to 1")
    return array

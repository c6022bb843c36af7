"""Small hordes, and random streams to feed them."""

import numpy as np

from robotd.horde.banks import Banks, Baseline, Rule, Shape


def make_banks(
    sizes, *, policy=0, rule=Rule.BOUNDED, alpha=0.01, eta=0.1, first_target=0, essential=False, key=None,
    baseline=Baseline.ZERO, clips=False, sets_lambda=False, horizon=0, period=1, excluded=0,
):  # fmt: skip
    def each(value, kind):
        return np.broadcast_to(np.asarray(value, kind), len(sizes)).copy()

    return Banks(
        size=np.asarray(sizes, np.int32),
        first_target=each(first_target, np.int32),
        policy=each(policy, np.int32),
        alpha=each(alpha, np.float64),
        eta=each(eta, np.float64),
        rule=each(rule, np.int8),
        baseline=each(baseline, np.int8),
        clips=each(clips, np.bool_),
        sets_lambda=each(sets_lambda, np.bool_),
        horizon=each(horizon, np.float64),
        period=each(period, np.int32),
        excluded=each(excluded, np.int64),
        essential=each(essential, np.bool_),
        key=each(np.arange(len(sizes)) if key is None else key, np.uint64),
    )


def make_shape(n_targets=100, shared=2.0, n_features=24, n_active=4):
    return Shape(n_features, n_active, n_actions=3, n_policies=3, n_targets=n_targets, shared=shared)


class Stream:
    """Random inputs. A bank's β, λ and I depend on its key alone, so that hordes can be compared."""

    KEYS = 16

    def __init__(self, shape, seed, *, hold=3, real_values=False, long_traces=False):
        self.shape, self.hold, self.real_values, self.long_traces = shape, hold, real_values, long_traces
        self.rng = np.random.default_rng(seed)
        self.tick, self.action = 0, 0
        self.tiles = np.zeros(shape.n_active, int)

    def feed(self, *hordes):
        """Fill the hordes' inputs for one more tick. Gives (action, decision)."""
        rng, shape = self.rng, self.shape
        span = shape.n_features // shape.n_active
        moved = rng.random(shape.n_active) < 0.3
        self.tiles[moved] = rng.integers(span, size=moved.sum())
        values = rng.uniform(-1, 1.5, shape.n_active) if self.real_values else 1
        behavior = rng.dirichlet(np.full(shape.n_actions, 20))
        policies = [behavior, np.eye(shape.n_actions)[0], rng.dirichlet(np.full(shape.n_actions, 3))]
        if self.long_traces:
            beta, lam = rng.uniform(0, 0.02, self.KEYS), rng.uniform(0.9, 1, self.KEYS)
        else:
            beta = rng.choice([0, 0.05, 0.3, 1], self.KEYS, p=[0.3, 0.5, 0.17, 0.03])
            lam = rng.choice([0, 0.5, 0.9, 1], self.KEYS, p=[0.03, 0.17, 0.5, 0.3])
        interest = rng.choice([0, 0.4, 1], self.KEYS)
        r, z = rng.normal(0.3, 1, (2, shape.n_targets))
        decision = self.tick % self.hold == 0
        if decision:
            self.action = int(rng.choice(shape.n_actions, p=behavior))
        self.tick += 1
        for horde in hordes:
            keys = horde.banks.key
            horde.active[:] = self.tiles + span * np.arange(shape.n_active)
            horde.values[:], horde.behavior[:], horde.policies[:] = values, behavior, policies
            horde.beta[:], horde.lam[:], horde.interest[:] = beta[keys], lam[keys], interest[keys]
            horde.r[:], horde.z[:] = r, z
        return self.action, decision

    def run(self, ticks, *hordes):
        for _ in range(ticks):
            action, decision = self.feed(*hordes)
            for horde in hordes:
                horde.step(action, decision)


def all_weights(horde):
    return horde.read_weights(np.arange(len(horde.predictions)))[0]

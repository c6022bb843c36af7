"""The talk's GQ(λ) rule in plain float64 numpy: the oracle for every fast path."""

import numpy as np

from robotd.horde.banks import GREEDY, Rule


class GQ:
    """The talk's listing. x, interest and rho belong to tick t; the rest to t + 1."""

    def __init__(self, n, alpha, eta):
        self.w, self.v, self.e = np.zeros(n), np.zeros(n), np.zeros(n)
        self.alpha, self.eta = alpha, eta

    def learn(self, x, x_bar, interest, rho, beta, z, r, lam, correction=None):
        """`correction` replaces (1 - λ)·x̄. A target that is not finite counts as no error."""
        delta = r + beta * z + (1 - beta) * self.w @ x_bar - self.w @ x
        delta = delta if np.isfinite(delta) else 0.0
        self.e = rho * self.e + interest * x
        correction = (1 - lam) * x_bar if correction is None else correction
        v_e, v_x = self.v @ self.e, self.v @ x
        self.w += self.alpha * (delta * self.e - (1 - beta) * v_e * correction)
        self.v += self.alpha * self.eta * (delta * self.e - v_x * x)
        self.e *= (1 - beta) * lam
        return delta


def feature_vectors(horde):
    """x(s, a) for every action, from a horde's inputs."""
    shape = horde.shape
    x = np.zeros((shape.n_actions, shape.n_rows))
    for action in range(shape.n_actions):
        x[action, action * shape.n_features + horde.active] = horde.values
        if shape.shared:
            x[action, shape.n_actions * shape.n_features + horde.active] = shape.shared * horde.values
    return x


class OracleDemon:
    """One demon of a horde, driven from the same input arrays."""

    def __init__(self, horde, slot):
        banks = horde.banks
        self.horde = horde
        self.bank = bank = int(np.searchsorted(banks.first_slot, slot, side="right") - 1)
        self.target = banks.first_target[bank] + slot - banks.first_slot[bank]
        self.rule, self.policy = banks.rule[bank], banks.policy[bank]
        eta = 0 if self.rule == Rule.WATKINS else banks.eta[bank]
        self.gq = GQ(horde.shape.n_rows, banks.alpha[bank], eta)
        self.last = None
        self.prediction = 0.0
        self.closest_call = np.inf  # between a greedy demon's best two actions, short of a tie

    def cut(self):
        self.last = None

    def _policies(self, x, action, decision):
        if not decision:
            return (np.eye(len(x))[action],) * 2
        if self.policy != GREEDY:
            return self.horde.policies[self.policy], self.horde.behavior
        own = len(x) * self.horde.shape.n_features
        values = x[:, :own] @ self.gq.w[:own]
        best = values == values.max()
        self.closest_call = min([self.closest_call, *(values.max() - values[~best])])
        return best / best.sum(), self.horde.behavior

    def step(self, action, decision, skipped=False):
        horde, x = self.horde, feature_vectors(self.horde)
        beta, lam = horde.beta[self.bank], horde.lam[self.bank]
        pi, b = self._policies(x, action, decision)
        rho = pi[action] / b[action]
        if self.rule != Rule.RAW:
            rho = float(rho > 0) if (self.rule, self.policy) == (Rule.WATKINS, GREEDY) else min(1, rho)
        if skipped or self.last is None or not np.isfinite(beta + lam):
            self.gq.e[:] = 0
        else:
            correction = {
                Rule.RAW: None,
                Rule.BOUNDED: (pi - lam * np.minimum(pi, b)) @ x,
                Rule.WATKINS: 0 * x[0],
            }[self.rule]
            z, r = float(horde.z[self.target]) if beta else 0.0, float(horde.r[self.target])
            last_x, last_interest, last_rho = self.last
            self.gq.learn(last_x, pi @ x, last_interest, last_rho, beta, z, r, lam, correction)
        self.last = x[action], np.nan_to_num(horde.interest[self.bank]), rho
        if not skipped:
            self.prediction = self.gq.w @ x[action]

"""GQ(λ) in plain float64 numpy, as the talk lists it and as robotd runs it: the oracle for the kernel."""

from collections import Counter
from types import SimpleNamespace

import numpy as np

from robotd.horde.banks import GREEDY, Baseline, Rule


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


class Visits:
    """What every demon's step sizes share: how fresh the situation is, and how rare each row."""

    def __init__(self, shape):
        self.counts, self.total = np.zeros(shape.n_rows), 0.0
        self.last_active = np.full(shape.n_features, -np.inf)
        self.tick = self.staleness = self.usual_staleness = 0

    def note(self, active, rows):
        self.tick += 1
        new = np.mean(self.tick - self.last_active[active] > 1000)
        self.last_active[active] = self.tick
        self.staleness = self.staleness * max(0, 1 - 8 * new) + 1
        self.usual_staleness += (np.log(self.staleness) - self.usual_staleness) / min(self.tick, 2**19)
        freshness = min(1, max(300, 2 * np.exp(self.usual_staleness)) / self.staleness) ** 4
        self.counts, self.total = self.counts / (1 + 2**-19), self.total / (1 + 2**-19) + freshness
        self.counts[rows] += freshness
        return freshness, 2 ** np.floor(np.log2(np.float32(1 / (self.counts / self.total + 0.005))))


class OracleDemon:
    """One demon of a horde, driven from the same input arrays. docs/algorithms.md has this in symbols."""

    def __init__(self, horde, slot):
        banks, n = horde.banks, horde.shape.n_rows
        self.horde, self.bank, self.target = horde, banks.bank_of(slot), banks.target_of(slot)
        for name in ("rule", "policy", "alpha", "eta", "baseline", "clips", "sets_lambda", "horizon"):
            setattr(self, name, getattr(banks, name)[self.bank])
        self.eta *= self.rule != Rule.WATKINS
        self.w, self.v, self.e, self.v_e = np.zeros(n), np.zeros(n), np.zeros(n), 0.0
        self.visits, self.last, self.missed, self.follows = Visits(horde.shape), None, None, False
        self.mean = self.persistence = self.persistence_gain = self.persistence_evidence = 0.0
        self.low = self.high = self.origin = self.experience = self.prediction = 0.0
        self.mean_evidence, self.spans, self.recent, self.usual = 1.0, 0.0, 0.0, 0.0
        self.watched = []
        self.sums = Counter()  # since the last review
        self.age, self.pace, self.mean_length = 0, 0.0, 0.0
        self.closest_call = np.inf  # between a greedy demon's best two actions, short of a tie

    def cut(self):
        self.follows = False

    def step(self, action, decision, skipped=False):
        horde, shape, bank = self.horde, self.horde.shape, self.bank
        blocks = [action, shape.n_actions] if shape.shared else [action]
        rows = np.add.outer(shape.n_features * np.array(blocks), horde.active).ravel()
        freshness, rarity = self.visits.note(horde.active, rows)
        now = SimpleNamespace(
            all_x=feature_vectors(horde), action=action, decision=decision,
            beta=horde.beta[bank], lam=horde.lam[bank],
            z=float(horde.z[self.target]), r=float(horde.r[self.target]),
            interest=np.nan_to_num(horde.interest[bank]) * (1 if self.alpha else freshness),
            rarity=1 if self.alpha else rarity,
        )  # fmt: skip
        now.x = now.all_x[action]
        if self.missed and not skipped:  # It starts its trace at the last tick that it sat out.
            self._step(self.missed, follows=False)
        if not skipped:
            self._step(now, self.follows)
        self.missed, self.follows = now if skipped else None, True

    def value(self, x, reading):
        return self.mean + self.persistence * (reading - self.mean) + self.w @ x

    def clip(self, value):
        return np.clip(value, self.low, self.high) if self.clips else value

    def _policies(self, now):
        if not now.decision:
            return (np.eye(len(now.all_x))[now.action],) * 2
        if self.policy != GREEDY:
            return self.horde.policies[self.policy], self.horde.behavior
        own = len(now.all_x) * self.horde.shape.n_features
        values = now.all_x[:, :own] @ self.w[:own]
        values[self.horde.banks.excluded[self.bank] >> np.arange(len(values)) & 1 == 1] = -np.inf
        best = values == values.max()
        self.closest_call = min([self.closest_call, *(values.max() - values[~best])])
        return best / best.sum(), self.horde.behavior

    def _step(self, now, follows):
        if self.age % 8 == 0 and self.age:
            self._review()
        self.age += 1
        self._read_targets(now)
        # For the step out of the last state.
        step = self.alpha or (self.experience and self._adapted_step(self.last))
        if follows and self.last and np.isfinite(now.beta + now.lam):
            decay = self._learn(self.last, now, step)
        else:
            decay, now.held = 0.0, 1.0
            self.reading_trace = self.error_trace = self.length = self.step_sum = 0.0
            self.pace = np.nan_to_num(now.beta) if self.age == 1 else self.pace
        value, scaled = self.value(now.x, now.reading), now.rarity * now.x
        self.prediction, now.v_x = self.clip(value), self.v @ now.x
        self.w += min(now.interest * step, 1 / (scaled @ now.x)) * (self.prediction - value) * scaled
        self.e = decay * self.e + now.interest * scaled
        self.v_e = decay * self.v_e + now.interest * now.v_x
        self.reading_trace = decay * self.reading_trace + now.interest * now.held * (now.reading - self.mean)
        self.length, self.step_sum = (
            decay * self.length + 1,
            decay * self.step_sum + now.interest * scaled @ now.x,
        )
        self.mean_length += (self.length - self.mean_length) / min(self.age, 30_000)
        self.last = now

    def _read_targets(self, now):
        now.reading = now.z + self.horizon * now.r
        if not self.experience and np.isfinite(now.reading):
            self.watched.append(now.reading)
            counted = self.watched[32:] or self.watched[-1:]
            if len(counted) == 1:
                self.low = self.high = now.reading
            self.low, self.high = min(self.low, now.reading), max(self.high, now.reading)
            self.origin = self.mean = np.mean(counted) if self.baseline else 0.0
            self.experience = float(bool(self.alpha) or len(self.watched) == 48)
            self.mean_evidence = 16 / self.horizon if self.horizon else 1.0
            self.persistence = self.persistence_gain = self.persistence_evidence = self.reading_trace = 0.0
            self.error_trace = self.spans = self.recent = self.usual = self.sums["gain"] = self.sums[
                "squares"
            ] = 0.0
            if self.last:
                self.last.reading = self.mean
        per_tick = self.horizon if np.isnan(now.beta) else 1 / max(now.beta, 1e-30)
        outcome = (now.z if np.isfinite(now.z) else self.origin) + per_tick * now.r
        self.low, self.high = np.fmin(self.low, outcome), np.fmax(self.high, outcome)
        now.reading = now.reading if np.isfinite(now.reading) else self.mean

    def _adapted_step(self, last):
        size = max(7 / self.experience, 0.0002) / (last.x @ last.x * self.mean_length)
        return min(size, 1 / max(self.step_sum, last.rarity * last.x @ last.x))

    def _learn(self, last, now, step):
        """Gives the trace's decay."""
        beta, gamma = now.beta, 1 - now.beta
        ended = min(1, 1 - np.nan_to_num(last.beta) + self.pace)
        self.pace += (beta * ended - self.pace) / min(self.age, 30_000)
        lam = max(0, 1 - 4 * max(self.pace, 1e-4)) if self.sets_lambda else now.lam
        pi, b = self._policies(now)
        rho = pi[now.action] / b[now.action]
        if self.rule != Rule.RAW:
            rho = float(rho > 0) if (self.rule, self.policy) == (Rule.WATKINS, GREEDY) else min(1, rho)
        now.held = min(1, rho) if now.decision else last.held
        corrected = {
            Rule.RAW: pi - lam * pi,
            Rule.BOUNDED: pi - lam * np.minimum(pi, b),
            Rule.WATKINS: 0 * pi,
        }

        paid = now.r + (beta * now.z if beta else 0)
        expected, predicted = self.value(pi @ now.all_x, now.reading), self.value(last.x, last.reading)
        delta = np.nan_to_num(paid + gamma * self.clip(expected) - self.clip(predicted))
        v_e = self.v @ self.e if self.alpha else self.v_e
        self.w += step * (delta * self.e - gamma * v_e * now.rarity * (corrected[self.rule] @ now.all_x))
        self.v += step * self.eta * (delta * self.e - last.v_x * last.rarity * last.x)

        gain, weight = np.nan_to_num(paid - beta * self.mean), last.interest * ended
        drop = last.reading - self.mean - gamma * (now.reading - self.mean)
        self.persistence_gain += self.reading_trace * gain
        self.persistence_evidence += self.reading_trace * drop
        self.error_trace = gamma * self.error_trace + delta
        spans = last.interest * min(1 / 1000, max(self.pace, 1e-4) / 5)
        self.sums.update(
            gain=weight * last.held * gain, followed=weight * last.held * beta, ended=weight * beta
        )
        self.sums.update(spans=spans, squares=spans * self.error_trace**2)
        return gamma * lam * rho

    def _review(self):
        sums, self.sums = self.sums, Counter()
        kept = 1 - sums["followed"] / 2500
        self.mean_evidence = kept * self.mean_evidence + sums["followed"]
        self.persistence_gain *= kept
        self.persistence_evidence *= kept
        if self.baseline == Baseline.READING and self.persistence_evidence > 0:
            best = np.clip(self.persistence_gain / self.persistence_evidence, 0, 1)
            self.persistence += 0.15 * (best - self.persistence)
        if self.baseline:
            self.mean += sums["gain"] / self.mean_evidence

        self.spans = max(self.spans + sums["spans"], 1e-30)
        self.recent += (sums["squares"] - sums["spans"] * self.recent) / min(self.spans, 1)
        self.usual += (sums["squares"] - sums["spans"] * self.usual) / min(self.spans, 30)
        if self.experience:
            excess = max(self.recent / max(self.usual, 1e-36) - 2.5, 0)
            kept = 3000 if self.policy == GREEDY else 100
            lost = min(10 * sums["spans"] * excess, 1) * max(self.experience - kept, 0)
            self.experience += sums["ended"] - lost

"""The horde: many GQ(λ) demons learning from one stream of features. Arrays in, arrays out."""

import weakref
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from robotd.horde import memory, records, tick, weights
from robotd.horde.banks import GREEDY, MAX_BANK_SIZE, MOST_TICKS_LATE, Banks, Rule, Shape
from robotd.horde.memory import address_of
from robotd.horde.tick import BAD_INPUT, NO_DEADLINE, PLAN_SPACING
from robotd.horde.turns import BANK_OVERHEAD, SHORTEST_TURN
from robotd.horde.workers import Workers, threads_that_pay
from robotd.jit import is_saved

_BATCH_ROWS = 30_000  # about 20 µs of work between looks at the clock
_FIRST_STAMP = 2 * MOST_TICKS_LATE  # so that no tick seems to follow a fresh bank's stamp of 0
_QUESTIONS = ("policies", "beta", "lam", "interest", "r", "z")
_BANK_SETTINGS = "first_slot first_target policy rule alpha eta baseline clips sets_lambda horizon excluded"
# What a demon has learned beside its weights, as `read_weights` gives it.
TRAITS = np.dtype([(name, np.float32) for name in records.TRAIT_PLANES])
RUNNING_BYTES = 4 * records.N_PLANES  # all of a demon's numbers beside its weights
# The experience, in questions ended, that is assumed of weights that come without theirs.
_PLAIN_EXPERIENCE = 100
_NO_RESETS: NDArray[np.int64] = np.zeros(0, np.int64)


def _check(banks: Banks, shape: Shape) -> None:
    """The kernels trust these, and would otherwise reach outside their arrays."""
    size, target, policy = map(np.asarray, (banks.size, banks.first_target, banks.policy))
    demands = {
        f"a bank holds 1 to {MAX_BANK_SIZE} demons": (size >= 1) & (size <= MAX_BANK_SIZE),
        "a bank's targets must lie within n_targets": (target >= 0) & (target + size <= shape.n_targets),
        "a bank's policy must be GREEDY or below n_policies": (policy >= GREEDY)
        & (policy < shape.n_policies),
        "a greedy bank holds one demon": (policy != GREEDY) | (size == 1),
        "n_active must be from 1 to n_features": 1 <= shape.n_active <= shape.n_features,
        f"a period is from 1 to {MOST_TICKS_LATE}": (banks.period >= 1) & (banks.period <= MOST_TICKS_LATE),
        "there must be an action": shape.n_actions >= 1,
    }
    for demand, met in demands.items():
        if not np.all(met):
            raise ValueError(demand)


def _bank_table(banks: Banks, shape: Shape) -> NDArray[Any]:
    table = records.lay_out(banks.size, shape.n_rows, shape.n_active)
    for field in _BANK_SETTINGS.split():
        table[field] = getattr(banks, field)
    table["reach"] = banks.period
    table["key"] = np.asarray(banks.key, np.uint64).view(np.int64)
    table["eta"][table["rule"] == Rule.WATKINS] = 0  # it has no auxiliary weights
    return table


def _rows_per_demon(shape: Shape) -> int:
    return shape.n_active * (2 if shape.shared else 1)


def step_is_compiled() -> bool:
    return is_saved(tick.run)


def default_threads(banks: Banks, shape: Shape) -> int:
    work = banks.n_demons + BANK_OVERHEAD * len(banks)
    return threads_that_pay(work * _rows_per_demon(shape), len(banks))


class Horde:
    """Fill the input arrays in place with the current tick's values, call `step`, read `predictions`.

    Inputs:
        active, values: the state's distinct features, and their values (ones unless changed)
        policies, behavior: each π(·|s) and b(·|s), read only at a decision
        beta, lam, interest: per bank, within [0, 1] or NaN
        r, z: per target

    `threads` defaults to as many as pay. `adopted` is for a Handover: per bank, the address of a region
    to take over, or 0; new memory is then left for the Handover to touch.
    """

    def __init__(
        self,
        banks: Banks,
        shape: Shape,
        *,
        threads: int | None = None,
        adopted: NDArray[np.int64] | None = None,
    ) -> None:
        _check(banks, shape)
        self.banks, self.shape, self.threads = banks, shape, threads
        n_banks, n_demons = len(banks), banks.n_demons
        self.full_limit = n_demons + BANK_OVERHEAD * n_banks

        self.active = np.arange(shape.n_active, dtype=np.int32)
        self.values = np.ones(shape.n_active, np.float32)
        self.policies = np.zeros((shape.n_policies, shape.n_actions))
        self.behavior = np.full(shape.n_actions, 1 / shape.n_actions)
        self.beta, self.lam, self.interest = np.zeros(n_banks), np.zeros(n_banks), np.ones(n_banks)
        self.r, self.z = np.zeros((2, shape.n_targets), np.float32)
        self.predictions = np.zeros(n_demons, np.float32)

        self.table, self.periods = _bank_table(banks, shape), np.array(banks.period, np.int32)
        self.readers = np.zeros(n_banks, np.int64)  # how many need each bank to be prompt
        addresses = np.zeros(n_banks, np.int64) if adopted is None else adopted
        memory.place(self.table, np.arange(n_banks), addresses)
        self.chunks = memory.allocate(self.table, np.flatnonzero(addresses == 0))
        if adopted is None:
            for _ in memory.touch(self.chunks):
                pass

        self.n_threads = n_threads = threads or default_threads(banks, shape)
        self._allocate_state()
        self._allocate_scratch(n_threads)
        self.context = self._describe(n_threads, _rows_per_demon(shape))
        self._address = address_of(self.context)
        self._follows, self._updated = self.context["follows"], self.context["updated"]
        self._skipped, self._any_diverged = self.context["skipped"], self.context["any_diverged"]
        self._workers = Workers(self.context)
        self._end_workers = weakref.finalize(self, self._workers.close)
        self._started = self._spent = self._unmapped = False
        self.paused = False  # skip every bank, as when there is no time

    def _allocate_state(self) -> None:
        """What passes from tick to tick beside the banks."""
        self.diverged = np.zeros(len(self.predictions), np.bool_)
        self.last_active = np.zeros(self.shape.n_features, np.int64)  # stamps, to tell a repeated feature
        self.row_visits, self.visits = np.zeros(self.shape.n_rows), np.zeros(1, records.VISITS)
        self.frames = np.zeros(self.banks.n_frames, records.FRAME)  # the last few ticks, by their stamps
        shape, targets = self.shape, self.shape.n_targets + records.MOST_LANES  # Padding reads past the end.
        kinds = {
            np.int32: {"features": shape.n_active, "changed": shape.n_active},
            np.float32: {"values": shape.n_active, "scaled": shape.n_blocks * shape.n_active},
            np.float64: {"policies": self.policies.size, "behavior": shape.n_actions},
        }
        kinds[np.float32] |= dict.fromkeys(("r", "z"), targets)
        kinds[np.float64] |= dict.fromkeys(("beta", "lam", "interest"), len(self.banks))
        self.framed: dict[str, NDArray[Any]] = {
            name: np.zeros((len(self.frames), size), kind)
            for kind, sizes in kinds.items()
            for name, size in sizes.items()
        }
        for name, array in self.framed.items():
            self.frames[name] = [address_of(row) for row in array]
        self.turns = np.zeros(1, records.TURNS)
        self.turns["allowance"], self.turns["ticks_left"] = self.full_limit, SHORTEST_TURN
        self.history = np.full(2 * records.HISTORY, self.full_limit, np.int64)
        self.work_before = np.zeros(len(self.banks) + 1, np.int64)  # all zero: the order is yet to be made

    def _allocate_scratch(self, n_threads: int) -> None:
        self._ring = np.lexsort((self.table["key"], ~np.asarray(self.banks.essential, np.bool_)))
        self._order = np.zeros(len(self.banks), np.int64)
        self._next_bank = np.zeros(16, np.int64)[8:]  # on a cache line of its own
        self._plans = np.zeros(PLAN_SPACING * (n_threads + 1), records.PLAN)
        self._pi = np.zeros((len(self._plans), self.shape.n_actions + 8))
        self._others = np.zeros(self._pi.shape, records.OTHER)
        self._plans["pi"] = [address_of(row) for row in self._pi]
        self._plans["others"] = [address_of(row) for row in self._others]
        self._changes = np.zeros((2, len(self._plans), 2 * self.shape.n_active + 8), records.CHANGE)
        for name, lists in zip(("exits", "entries"), self._changes, strict=True):
            self._plans[name] = [address_of(row) for row in lists]

    def _describe(self, n_threads: int, rows_per_demon: int) -> NDArray[Any]:
        """The record from which the kernels find everything."""
        context, shape = np.zeros(1, records.HORDE), self.shape
        for name in (
            "active", "values", "policies", "behavior", "beta", "lam", "interest", "r", "z", "predictions",
            "diverged", "last_active", "row_visits", "visits", "periods", "frames", "turns", "history",
            "work_before", "_ring", "_order", "_next_bank", "_plans",
        ):  # fmt: skip
            context[name.lstrip("_")] = address_of(getattr(self, name))
        for name in ("n_features", "n_active", "n_actions", "n_blocks", "n_rows", "n_policies", "n_targets"):
            context[name] = getattr(shape, name)
        context["shared"] = np.float32(shape.shared)
        context["banks"], context["n_banks"] = address_of(self.table), len(self.banks)
        context["n_demons"], context["n_essential"] = len(self.predictions), np.sum(self.banks.essential)
        wipe_rows = max(8, rows_per_demon)
        context["wipe_rows"], context["wipe_steps"] = wipe_rows, -(-shape.n_rows // wipe_rows)
        context["stamp"], context["n_threads"], context["n_frames"] = (
            _FIRST_STAMP,
            n_threads,
            len(self.frames),
        )
        batch = _BATCH_ROWS // rows_per_demon * int(np.median(self.periods) if len(self.periods) else 1)
        context["grain"] = max(1, min(batch, self.full_limit // n_threads))
        return context

    def __setattr__(self, name: str, value: Any) -> None:
        held = getattr(self, name, None)
        if isinstance(held, np.ndarray) and value is not held:
            raise AttributeError(f"fill the array in place: horde.{name}[:] = ...")
        super().__setattr__(name, value)

    def step(
        self, action: int, decision: bool, deadline_ns: int | None = None, limit: int | None = None
    ) -> int:
        """Learn the transition from the last tick into this one, then predict.

        Stops at `deadline_ns` on CLOCK_MONOTONIC, or after `limit` of the `full_limit` units of work. Gives
        the limit with which a replay skips exactly the same banks.
        """
        if not self._started:
            self._start()
        fitted: int = tick.run(
            self._address,
            0,
            int(action),
            bool(decision),
            NO_DEADLINE if deadline_ns is None else int(deadline_ns),
            0 if self.paused else self.full_limit if limit is None else int(limit),
        )
        if fitted == BAD_INPUT:
            raise ValueError("the action and features must be in range, features distinct and values finite")
        return fitted

    def step_many(
        self, actions: ArrayLike, decisions: ArrayLike, cuts: ArrayLike, slots: ArrayLike, **inputs: ArrayLike
    ) -> NDArray[np.float32]:
        """A step for each action, with a row of each named input, after a `cut` where `cuts` says so.

        Gives the predictions of `slots`, as [step, demon]. `updated` then counts all the steps.
        """
        taken, kept_slots = np.ascontiguousarray(actions, np.int64), np.ascontiguousarray(slots, np.int32)
        flags = [np.ascontiguousarray(np.broadcast_to(f, taken.shape), np.bool_) for f in (decisions, cuts)]
        kept = np.empty((len(taken), len(kept_slots)), np.float32)
        self.make_prompt(kept_slots)
        feeds, sources = np.zeros(len(inputs), records.FEED), []
        for k, (name, rows) in enumerate(inputs.items()):
            into = getattr(self, name)
            sources.append(np.ascontiguousarray(rows, into.dtype))
            if sources[k].shape != (len(taken), *into.shape):
                raise ValueError(f"{name} needs the shape {(len(taken), *into.shape)}")
            feeds[k] = address_of(into), address_of(sources[k]), into.nbytes, into.nbytes
        arrays = {"feeds": feeds, "actions": taken, "kept_slots": kept_slots, "kept": kept}
        for name, array in (arrays | {"decisions": flags[0], "cuts": flags[1]}).items():
            self.context[name] = address_of(array)
        self.context[["n_steps", "n_feeds", "n_kept"]] = len(taken), len(feeds), len(kept_slots)
        try:
            if len(taken):
                self.step(0, False)
        finally:
            self.context["n_steps"] = 0
        return kept

    def make_prompt(self, slots: ArrayLike) -> None:
        """From the next step on, these demons' banks predict on every tick."""
        chosen = np.asarray(slots, np.int64)
        if chosen.size and not 0 <= chosen.min() <= chosen.max() < len(self.predictions):
            raise IndexError("no demon has this slot")
        banks = self.banks.bank_of(chosen)
        self.periods[banks] = 1
        self.readers[banks] += 1  # once for a bank, however many of its demons are chosen

    @property
    def late(self) -> int:
        """The demons that may learn and predict a few ticks late."""
        return int(self.table["size"][self.periods > 1].sum())

    def catch_up(self) -> None:
        """Steps the late banks through the ticks that they have yet to see, however long that takes."""
        if self.late and not self._spent:
            self.context["catching_up"] = 1
            self.step(0, False)
            self.context["catching_up"] = 0

    @property
    def updated(self) -> int:
        """The demons that learned on the last step."""
        return self._updated.item()  # type: ignore[no-any-return]

    @property
    def skipped(self) -> int:
        """The demons for which the last step had no time."""
        return self._skipped.item()  # type: ignore[no-any-return]

    def cut(self) -> None:
        """The next step has no predecessor."""
        self._follows[0] = 0

    @property
    def learned_steps(self) -> NDArray[np.int64]:
        """By bank: the steps that it has learned from in this horde."""
        steps: NDArray[np.int64] = self.table["learned"]
        return steps

    def action_values(
        self, slots: NDArray[np.int32], out: NDArray[np.float64], active: NDArray[np.int32] | None = None
    ) -> None:
        """Fill out[k, a] with w·x(s, a) as the weights stand, for the present state or else for `active`."""
        weights.action_values(self.live_address(), slots, self.active if active is None else active, out)

    def take_resets(self) -> NDArray[np.int64]:
        """The slots that diverged, and so were reset, since the last call."""
        if not self._any_diverged.item():
            return _NO_RESETS
        slots = np.flatnonzero(self.diverged)
        self.diverged[slots], self._any_diverged[0] = False, 0
        return slots

    def reset(self, slots: ArrayLike) -> None:
        """Make these demons forget all. They predict 0 until their weights are wiped, a few rows a step."""
        weights.reset(self.live_address(), np.array(slots, np.int32, ndmin=1))

    def read_weights(self, slots: ArrayLike) -> tuple[NDArray[np.float32], NDArray[np.void]]:
        """w and v as [demon, 2, row], and a TRAITS record for each. Neighbours are read fastest."""
        chosen = np.array(slots, np.int32, ndmin=1)
        out = np.empty((len(chosen), 2, self.shape.n_rows), np.float32)
        traits = np.empty((len(chosen), records.N_TRAIT_PLANES), np.float32)
        weights.read(self.live_address(), chosen, out, traits)
        return out, traits.view(TRAITS)[:, 0]

    def write_weights(
        self, slots: ArrayLike, w_and_v: ArrayLike, traits: NDArray[np.void] | None = None
    ) -> None:
        """The reverse of `read_weights`. `traits` may have other fields too.

        Weights that come with no more than a scale, or nothing, predict w·x and go on without a baseline.
        """
        chosen, given = np.array(slots, np.int32, ndmin=1), np.require(w_and_v, np.float32, ["C", "W"])
        if given.shape != (len(chosen), 2, self.shape.n_rows):
            raise ValueError(f"expected weights of shape {(len(chosen), 2, self.shape.n_rows)}")
        known = {} if traits is None else {name: traits[name] for name in traits.dtype.names or ()}
        whole = np.zeros(len(chosen), TRAITS)
        for name in known.keys() & records.TRAIT_PLANES:
            whole[name] = known[name]
        if "scale" not in known:  # The weights vouch for whatever they can predict.
            whole["scale"] = (
                np.abs(given).max(axis=(1, 2)) * np.abs(self.values).sum() * (1 + self.shape.shared)
            )
        whole["scale"] = np.abs(np.nan_to_num(whole["scale"], posinf=0))
        if "experience" not in known:
            used = whole["scale"] > 0
            whole["low"], whole["high"], whole["experience"] = (
                -whole["scale"],
                whole["scale"],
                _PLAIN_EXPERIENCE * used,
            )
            whole["mean_evidence"] = whole["persistence_evidence"] = np.where(used, np.inf, 0)
        weights.write(
            self.live_address(), chosen, given, whole.view(np.float32).reshape(-1, records.N_TRAIT_PLANES)
        )

    def warm_up(self) -> None:
        """Compile or load the step, and start the workers at this thread's priority. Changes nothing."""
        tick.run(self.live_address(), 0, -1, False, NO_DEADLINE, 0)  # refused before it has any effect
        self._start()

    def _start(self) -> None:
        if self._spent:
            raise ValueError("this horde has handed over to another")
        self._workers.start()
        self._started = True

    def live_address(self) -> int:
        """Of the record from which the kernels find everything."""
        if self._unmapped:
            raise ValueError("this horde has given up its memory")
        return self._address

    def close(self) -> None:
        """End the worker threads. The horde still works, on the caller's thread alone."""
        self._end_workers()

    def watch_rows(self, banks: NDArray[np.int64]) -> None:
        """From now on flag the rows that change in these banks, and no others. All start out flagged."""
        self._changed_rows = [flags := np.ones((len(banks), self.shape.n_rows), np.uint8)]
        self.table["changed_rows"] = 0
        self.table["changed_rows"][banks] = address_of(flags) + self.shape.n_rows * np.arange(len(banks))

    def follow(self, other: "Horde", parents: NDArray[np.int64]) -> None:
        """Take over the last tick of a horde with the same features. `parents` are its banks, or -1."""
        for name in ("active", "values", "behavior", "last_active", "row_visits", "visits"):
            getattr(self, name)[:] = getattr(other, name)
        stamp = other.context["stamp"].item()
        mine, theirs = stamp % len(self.frames), stamp % len(other.frames)
        for name in ("features", "values", "scaled"):
            self.framed[name][mine] = other.framed[name][theirs]
        for name in ("beta", "r", "z"):  # They were laid out for the other horde.
            self.framed[name][mine] = np.nan
        self.framed["interest"][mine, parents >= 0] = other.framed["interest"][theirs, parents[parents >= 0]]
        self.frames[records.FRAME_NUMBERS][mine] = other.frames[records.FRAME_NUMBERS][theirs]
        self.frames["n_changed"][mine], self.frames["follows"][mine] = self.shape.n_active, 0
        for name in ("stamp", "follows"):
            self.context[name] = other.context[name]

    def stop_learning(self) -> None:
        """Another horde now steps some of these banks."""
        self._started, self._spent = False, True

    def give_up_memory(self) -> list[memory.Chunk]:
        """The horde is of no use afterwards."""
        self.close()
        self.stop_learning()
        chunks, self.chunks, self._unmapped = self.chunks, [], True
        return chunks

    def __deepcopy__(self, _: object) -> Self:
        twin = type(self)(self.banks, self.shape, threads=self.threads)
        twin.follow(self, np.arange(len(self.banks)))
        for name in (*_QUESTIONS, "predictions", "turns", "history"):
            getattr(twin, name)[:] = getattr(self, name)
        for name, array in self.framed.items():
            twin.framed[name][:] = array
        twin.frames[records.FRAME_NUMBERS] = self.frames[records.FRAME_NUMBERS]
        for copy, region in zip(*(memory.regions(h.chunks, h.table) for h in (twin, self)), strict=True):
            copy[:] = region
        return twin

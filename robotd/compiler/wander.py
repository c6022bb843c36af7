"""The built-in policy `wander`: it travels, turns away from what it meets, and tries everything.

It is a function of the readings and the last action, so its probabilities are exact.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce

from robotd.expressions.compiler import Compiler
from robotd.expressions.syntax import Op

Speeds = tuple[int, int]

# Rates are chances per second that the present action ends, so they hold for any `decide_every`.
UNIFORM_RATE = 0.1  # for a uniformly random one, which keeps every action possible everywhere
CRUISE_RATE = 0.15
TURNED_AWAY_RATE = 2.5
# These two fall with time: most runs are short, and yet long questions get answers.
TRIAL_RATE = "max(0.1, 1.3 / (1 + run_s))"
PRESSING_RATE = "max(1.5, 12 / (1 + 5 * duration(blocked)))"

BACK_OFF_S = 0.3
QUARTER_TURN_MM = 360  # how much further one wheel goes than the other
LONGEST_ESCAPE_S = 8  # after which a bumper may be stuck on, and other actions get their turn
# An obstacle this soon after a turn is a corner, where turning back would trap the robot.
CORNER_S = 3
BACK_TO_CRUISING = 0.84
TURNS_AMONG_TRIALS = 0.6


class _Kinds:
    """Actions by what they are good for. A kind may be empty."""

    def __init__(self, speeds: Sequence[Speeds]) -> None:
        def those(*tests: Callable[[int, int], bool]) -> list[int]:
            """The actions that pass the first test that any passes."""
            passing = ([a for a, wheels in enumerate(speeds) if test(*wheels)] for test in tests)
            return next(filter(None, passing), [])

        self.every = list(range(len(speeds)))
        self.cruises = those(lambda left, right: left == right > 0, lambda left, right: left + right > 0)
        self.backs = those(lambda left, right: left == right < 0)
        # Only a turn in place is never vetoed.
        self.turns = those(
            lambda left, right: left == -right != 0,
            lambda left, right: left != right and left + right < 0,
            lambda left, right: left != right,
        )
        self.lefts = [a for a in self.turns if speeds[a][0] < speeds[a][1]]
        self.rights = [a for a in self.turns if a not in self.lefts]
        self.reversing = those(lambda left, right: left + right < 0)
        self.others = [a for a in self.every if a not in self.cruises + self.turns]


class Wander:
    def __init__(
        self,
        compiler: Compiler,
        speeds: Sequence[Speeds],
        decision_s: float,
        repeat: float,
        last_action: int,
        reading: Callable[[str], int],
    ) -> None:
        """`reading(name)` gives a register, which is always 0 if the hardware lacks that signal."""
        self._compiler, self._speeds, self._kinds = compiler, speeds, _Kinds(speeds)
        self._decision_s, self._repeat = decision_s, repeat
        self._names = {name: reading(name) for name in ("bump", "bump_left", "bump_right", "cliff", "reflex")}
        self._names["last_action"] = last_action
        self._names["run_s"] = self._formula("duration(last_action == prev(last_action))")
        self._names["blocked"] = self._formula(
            "bump or cliff or (reflex and not reversing)", reversing=self._doing(self._kinds.reversing)
        )

    def shares(self) -> tuple[int, ...]:
        """The register of each action's probability."""
        kinds = self._kinds
        # Whether this run began at an obstacle, or met one.
        self._names["escaping"] = self._formula(f"since(blocked) <= run_s + 1 and run_s < {LONGEST_ESCAPE_S}")
        ending = self._compiler.constant(0)
        for action in kinds.every:
            ending = self._formula(
                "own if doing else other", own=self._ending(action), doing=self._doing([action]), other=ending
            )
        chance = -math.expm1(-UNIFORM_RATE * self._decision_s)
        share = f"{1 - chance!r} * ((1 - ending) * doing + ending * next) + {chance / len(kinds.every)!r}"
        return tuple(
            self._formula(share, ending=ending, doing=self._doing([action]), next=following)
            for action, following in enumerate(self._next())
        )

    def _ending(self, action: int) -> int:
        """The chance that this action ends at a decision."""
        kinds, (left, right) = self._kinds, self._speeds[action]
        usual = self._chance(CRUISE_RATE if action in kinds.cruises else TRIAL_RATE)
        if action in kinds.turns and left + right <= 0:
            quarter_s = min(QUARTER_TURN_MM / abs(left - right), LONGEST_ESCAPE_S / 2)
            escape = f"(since(blocked) >= {quarter_s!r}) * {self._prompt_chance(TURNED_AWAY_RATE)}"
            return self._formula(f"{escape} if escaping else {usual}")
        if action in kinds.reversing:
            return self._formula(f"run_s >= {BACK_OFF_S - 0.02} if escaping else {usual}")
        return self._formula(f"{self._prompt_chance(PRESSING_RATE)} if blocked else {usual}")

    def _next(self) -> list[int]:
        """What follows an action that ends."""
        kinds = self._kinds
        turns = kinds.turns or kinds.backs or kinds.every
        names = {
            "cruising": self._doing(kinds.cruises),
            "backing": self._doing(kinds.backs),
            "turning": self._doing(kinds.turns),
            # From -1, to turn left, to 1.
            "side": self._formula(
                f"sign(since(left) - since(right)) if since(left or right) < {CORNER_S}"
                " else sign(since(bump_right) - since(bump_left))",
                left=self._doing(kinds.lefts),
                right=self._doing(kinds.rights),
            ),
        }
        following = []
        for action in kinds.every:
            turn = _share(action, turns)
            trial = TURNS_AMONG_TRIALS * turn + (1 - TURNS_AMONG_TRIALS) * _share(action, kinds.others, turns)
            cruise = _share(action, kinds.cruises, kinds.every)
            left, right = _share(action, kinds.lefts, turns), _share(action, kinds.rights, turns)
            away = f"(({left!r} * (1 - side) + {right!r} * (1 + side)) / 2)"
            back = _share(action, kinds.backs) if kinds.backs else away
            source = (
                f"({back} if bump and not backing else {away}) if blocked"
                f" else {away} if backing and escaping"
                f" else {trial!r} if cruising"
                f" else {cruise!r} if turning and escaping"
                f" else {BACK_TO_CRUISING * cruise + (1 - BACK_TO_CRUISING) * trial!r}"
            )
            following.append(self._formula(source, **names))
        return following

    def _chance(self, rate: float | str) -> str:
        return f"(1 - exp({-self._decision_s!r} * ({rate})))"

    def _prompt_chance(self, rate: float | str) -> str:
        """Makes up for the decisions that `behavior.repeat` takes, which would keep the robot at a wall."""
        return f"min(1, {self._chance(rate)} / {1 - self._repeat!r})"

    def _doing(self, actions: Sequence[int]) -> int:
        tests = [self._formula(f"last_action == {action}") for action in actions]
        return reduce(partial(self._compiler.apply, Op.OR), tests) if tests else self._compiler.constant(0)

    def _formula(self, source: str, **names: int) -> int:
        return self._compiler.private_formula(source, self._names | names)


def _share(action: int, *kinds: Sequence[int]) -> float:
    """Its share of an even choice from the first kind that is not empty."""
    kind = next(filter(None, kinds))
    return (action in kind) / len(kind)

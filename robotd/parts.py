"""The contract between the agent and its parts: learners, curiosity, weeding, scores and the like.

A new part subclasses `Part`, overrides what it needs, and joins `PARTS` in core/agent.py. What it lists in
`states` and `traits` is then checkpointed, recorded, replayed and carried through reloads.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from robotd.arrays import Floats, Integers, Slots
from robotd.behavior.choice import Choice
from robotd.compiler.blueprint import Blueprint
from robotd.events import Event
from robotd.expressions.program import Machine
from robotd.hashing import key_of
from robotd.horde.horde import Horde

Arrays = Mapping[str, NDArray[Any]]
# Overrides the behavior at a decision: given the horde and the registers, it rewrites b in place.
Pilot = Callable[[Horde, Floats, Floats], None]
SomePart = TypeVar("SomePart", bound="Part")


class Deadline(NamedTuple):
    """When a tick's learning must end. The driver lends its clock, since the core has none."""

    at_ns: int
    clock: Callable[[], int]


class State(NamedTuple):
    """Live arrays that belong together. They are read and filled in place, between two ticks."""

    name: str  # for people
    key: int  # its meaning: under another config, the state with this key takes the arrays over
    learned: Arrays  # these outlive a restart
    transient: Arrays = {}  # these outlive only a reload, like traces and the option being followed


class States:
    """All the states of an agent. Stored, an array is named by its state's meaning and shapes."""

    def __init__(self, states: Iterable[State]) -> None:
        self.by_prefix: dict[str, State] = {}
        for state in states:
            shapes = [(name, array.shape, array.dtype.str) for name, array in sorted(state.learned.items())]
            prefix = f"{int(state.key):016x}-{key_of(shapes) >> 32:08x}"
            while prefix in self.by_prefix:
                prefix += "+"
            self.by_prefix[prefix] = state

    def arrays(self, *, transient: bool) -> dict[str, NDArray[Any]]:
        return {
            f"{prefix}/{name}": array
            for prefix, state in self.by_prefix.items()
            for name, array in {**state.learned, **(state.transient if transient else {})}.items()
        }

    def fill(self, saved: Arrays) -> list[State]:
        """Fills each state for which `saved` has all that it learned, and returns those."""
        filled = []
        for prefix, state in self.by_prefix.items():
            pairs = {
                name: (array, found)
                for name, array in {**state.learned, **state.transient}.items()
                if (found := saved.get(f"{prefix}/{name}")) is not None
                and (found.shape, found.dtype) == (array.shape, array.dtype)
            }
            if pairs and pairs.keys() >= state.learned.keys():
                for array, found in pairs.values():
                    np.copyto(array, found)
                filled.append(state)
        return filled


class AgentView(ABC):
    """What parts may use of their agent."""

    blueprint: Blueprint
    seed: int
    horde: Horde
    machine: Machine
    events: list[Event]
    parts: list["Part"]
    pilot: Pilot | None = None
    posed: Sequence[Integers] = ()  # codes by slot, which change when a demon is given another question

    # Of the present tick
    steps = 0  # counts it from `observe` on
    follows_on = False  # from the step before it, with no ticks lost
    deciding = False
    choice: Choice  # what was done
    own_choice: Choice  # what this config chose; it differs only in a replay
    frozen = False  # a part is in charge of the wheels, and nothing learns
    learns = False  # known from `before_step` on
    deadline: Deadline | None = None
    # What a replay cannot work out, such as how much planning there was time for: anything that JSON holds.
    notes: dict[str, Any]  # to be recorded
    replayed_notes: dict[str, Any] | None = None  # None unless they bind

    def part(self, kind: type[SomePart]) -> SomePart | None:
        return next((part for part in self.parts if isinstance(part, kind)), None)

    def forget(self, slots: Slots, *, replaced: bool) -> None:
        for part in self.parts:
            part.forget(slots, replaced=replaced)

    @abstractmethod
    def read_predictions(self) -> None:
        """Reads the demons that the config's expressions and policies use."""


class Part:
    """Every method does nothing unless it is overridden, and a tick calls only those that are.

    A part is handed its agent and must not keep it, or a reload could not free the old one at once.
    """

    states: Sequence[State] = ()
    # A number for each slot, which goes wherever that demon's weights go. A fresh demon's is left alone.
    traits: Arrays = {}

    def __init__(self, agent: AgentView) -> None:
        """The parts before it in `PARTS` exist by now."""

    @classmethod
    def wanted(cls, blueprint: Blueprint) -> bool:
        return True

    @classmethod
    def memory_bytes(cls, blueprint: Blueprint) -> int:
        """What it would need that grows with the horde."""
        return 0

    @classmethod
    def warm_up(cls, agent: AgentView) -> None:
        """Compiles its kernels and changes nothing. The agent may be one that never runs."""

    # The tick, in order. The wheels are written between `commit` and `observe`.

    def sense(self, agent: AgentView) -> None:
        """Before the expressions are computed."""

    def propose(self, agent: AgentView) -> None:
        """The features are known, and the policies are not yet."""

    def commit(self, agent: AgentView) -> None:
        """At a decision, once the action is drawn."""

    def observe(self, agent: AgentView) -> None:
        """The questions are posed. It may set `agent.frozen`."""

    def before_step(self, agent: AgentView) -> None:
        """Just before the horde learns."""

    def after_step(self, agent: AgentView) -> None:
        """The horde has learned, and made its predictions."""

    # Breaks

    def interrupt(self) -> None:
        """Ticks were lost: the next one does not follow from the last."""

    def forget(self, slots: Slots, *, replaced: bool) -> None:
        """These demons' weights start afresh. If `replaced`, they now ask other questions."""

    # Saving and loading

    def read_traits(self, slots: Slots) -> Arrays:
        return {name: array[slots] for name, array in self.traits.items()}

    def write_traits(self, slots: Slots, saved: Arrays) -> None:
        for name in self.traits.keys() & saved.keys():
            self.traits[name][slots] = saved[name]

    def loaded(self, agent: AgentView) -> None:
        """Its states and traits were filled, perhaps from a damaged file. The next tick has yet to run."""

    # A reload carries `states` and `traits` over by itself. These are for whatever else should go on.

    def prepare_to_inherit(self, old: Self | None, heirs: Slots, sources: Slots) -> Iterator[None]:
        """In short steps, while the old agent runs. The demons in `heirs` go on from those in `sources`."""
        yield from ()

    def inherit(self, old: Self) -> None:
        """Between the old agent's last tick and the filling of this part's states."""

    def inherit_traits(self, old: Self, heirs: Slots, sources: Slots) -> None:
        self.write_traits(heirs, old.read_traits(sources))

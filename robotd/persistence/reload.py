"""The half of a reload that runs in the loop: a little between each two ticks, and never waiting."""

import time
from collections.abc import Iterator

from robotd.core.core import Core
from robotd.events import Event
from robotd.persistence.checkpoint_contents import slices, write_demons, write_traits
from robotd.persistence.checkpoint_resume import tell_learners
from robotd.persistence.checkpoint_saving import Checkpointer
from robotd.persistence.recording import Recorder
from robotd.persistence.reload_plan import ReloadPlan
from robotd.persistence.reload_succession import Succession
from robotd.store.checkpoint_file import SCALE


class Reload:
    """Call `advance` between ticks until it says that all is done."""

    def __init__(self, core: Core, recorder: Recorder, saver: Checkpointer, plan: ReloadPlan) -> None:
        self._core, self._recorder, self._saver, self._plan = core, recorder, saver, plan
        self.report: list[Event] = []  # filled once the new config runs, with all its weights
        self._deadline_ns: int | None = None
        self._loads = plan.later_loads
        self._swapped = False
        self._steps = self._run()

    def advance(self, deadline_ns: int | None = None) -> bool:
        self._deadline_ns = deadline_ns
        return next(self._steps, True)

    def close(self) -> None:
        """The run is ending. Its last checkpoint must hold the weights that were still to be loaded."""
        while self._swapped and not self.report:
            self.advance()

    def _out_of_time(self) -> bool:
        return self._deadline_ns is not None and time.monotonic_ns() >= self._deadline_ns

    def _run(self) -> Iterator[bool]:
        plan = self._plan
        succession = Succession(self._core, plan.blueprint, plan.inheritance)
        yield False
        succession.build_agent()
        yield False
        scribe = self._recorder.scribe_for(plan.blueprint, plan.checkpoint_ids)
        yield False
        for _ in succession.prepare(plan.extras):
            if self._out_of_time():
                yield False
        yield False
        while not succession.handover.advance(self._deadline_ns):
            yield False
        events = self._swap(succession)
        self._recorder.reloaded(scribe)
        yield from self._load_the_rest()
        self._saver.held = False
        fields = {"message": "The edited config is running.", "config": plan.blueprint.config.file}
        self.report = [Event("reloaded", "info", fields | plan.counts), *plan.events, *events]
        self._core.events += self.report
        yield False
        while self._saver.keeping_aside or not succession.handover.release(self._deadline_ns):
            yield False

    def _swap(self, succession: Succession) -> list[Event]:
        plan, old, new = self._plan, succession.old, succession.new
        filled = succession.swap()
        for load in plan.first_loads:
            write_demons(new, *load)
        for slots, _, traits in plan.later_loads:
            write_traits(new, slots, traits)
        succession.settle()
        self._swapped = self._saver.held = True
        self._saver.reloaded(plan.keys)
        carried_on = new.keepsakes.arrays(passing=False)
        left = {name: a for name, a in old.keepsakes.arrays(passing=False).items() if name not in carried_on}
        self._saver.keep_aside(old, plan.removed_keys, plan.removed_slots, left, replaced=plan.replaces)
        return tell_learners(plan.blueprint, filled)

    def _load_the_rest(self) -> Iterator[bool]:
        agent = self._core.agent
        if not self._loads:
            return
        yield False
        while self._loads:
            slots, weights, traits = self._loads.popleft()
            for some in slices(len(slots), agent.blueprint.shape.n_rows):
                agent.horde.write_weights(slots[some], weights[some], traits[SCALE][some])
                if self._out_of_time():
                    yield False

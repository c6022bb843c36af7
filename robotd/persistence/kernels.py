"""The kernels that an agent does not need, and that a reload may."""

import contextlib
from collections.abc import Callable, Iterator
from functools import partial

from numba.core import event

from robotd.config.agent import KEYS
from robotd.core.agent import PARTS, Agent
from robotd.core.learners import run_toy
from robotd.horde import handover


def spare_warm_ups(agent: Agent) -> Iterator[Callable[[], None]]:
    """Each compiles or loads some of them, and changes nothing."""
    yield partial(handover.warm_up, agent.horde)
    yield partial(_read_predictions, agent)
    yield from (partial(part.warm_up, agent) for part in PARTS)
    yield from (partial(run_toy, kind) for kind in KEYS)


def _read_predictions(agent: Agent) -> None:
    before = agent.snapshot()
    try:
        agent.read_predictions()
    finally:
        agent.restore(before)


def load_spare_kernels(agent: Agent) -> None:
    """Those that are compiled already. Between ticks, loading one may take longer than the slack."""
    with event.install_listener("numba:compile", _Refusal()):
        for warm_up in spare_warm_ups(agent):
            with contextlib.suppress(_NotCompiledError):
                warm_up()


class _NotCompiledError(Exception):
    pass


class _Refusal(event.Listener):  # type: ignore[misc]
    def on_start(self, _event: object) -> None:
        raise _NotCompiledError

    def on_end(self, _event: object) -> None:
        pass

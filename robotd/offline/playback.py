"""What replay, export and evaluation need from old data, be it recordings or a table."""

from collections.abc import Iterator, Sequence
from typing import Protocol

from robotd.compiler.blueprint import Blueprint
from robotd.core.agent import Agent
from robotd.events import Event


class Playback(Protocol):
    """Runs an agent over the data, once. Read its properties anew after each tick: a reload changes them."""

    events: list[Event]

    @property
    def blueprint(self) -> Blueprint: ...

    @property
    def agent(self) -> Agent: ...

    @property
    def progress(self) -> float:
        """The share of the input that has been read."""

    @property
    def signal_names(self) -> Sequence[str]: ...

    def signal_values(self) -> Sequence[float]: ...

    def __iter__(self) -> Iterator[int]:
        """Yields each tick's number once it has been acted on and learned from."""

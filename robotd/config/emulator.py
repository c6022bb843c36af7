"""The `sim` section."""

from pydantic import Field

from robotd.config.model import Section


class SimConfig(Section):
    world: str = Field("room", description="A packaged world's name, or the path of a world file")

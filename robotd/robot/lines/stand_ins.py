"""Conditions over a base's own sensors that take the place of a bumper or a cliff sensor."""

from robotd.expressions.compiler import Compiler
from robotd.expressions.program import Machine
from robotd.protocol.lines import LineTable
from robotd.robot.lines.formats import Numbers


class StandIns:
    """They have no memory, so they need no snapshot."""

    def __init__(self, profile: LineTable) -> None:
        compiler = Compiler(1, {}, lambda name, _action: inputs[name], lambda _text: False)
        inputs: dict[str, int] = {name: compiler.input(0) for name in profile.stand_in_inputs}
        self._inputs = [(register, profile.names.index(name)) for name, register in inputs.items()]
        self._results = {
            name: compiler.private_formula(text, inputs) for name, text in profile.stand_in.items()
        }
        self._machine = Machine(compiler.finish())

    def holding(self, values: Numbers) -> list[str]:
        """Those that are true, or that cannot be worked out."""
        registers = self._machine.values
        for register, place in self._inputs:
            registers[register] = float("nan") if (value := values[place]) is None else value
        self._machine.run(0)
        return [name for name, register in self._results.items() if registers[register] != 0]

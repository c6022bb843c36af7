"""Lets compiled code elsewhere call the horde's kernels by address."""

from typing import Any

import numba
from numba.core import cgutils
from numba.extending import intrinsic

from robotd.horde import progress_look, tick, weights
from robotd.horde.horde import Horde
from robotd.horde.progress import Progress

# The kernel of `Horde.action_values`, small enough to call directly with `Horde.live_address()`.
action_values_at = weights.action_values


def step_call(horde: Horde) -> tuple[int, int, int]:
    """The address of `tick.run`, and what it takes for this horde and for no deadline."""
    address = horde.live_address()
    return kernel_address(tick.run, (address, 0, 0, False, 0, 0)), address, tick.NO_DEADLINE


def look_address(horde: Horde, meter: Progress) -> int:
    """Of the kernel behind `meter.step`."""
    return kernel_address(progress_look.step, (horde.context, 0, *meter.arrays))


def kernel_address(kernel: Any, arguments: tuple[Any, ...]) -> int:
    """A direct call would compile the whole of a large kernel once more, into its caller."""
    signature = tuple(map(numba.typeof, arguments))
    kernel.compile(signature)
    compiled = kernel.overloads[signature]
    return int(compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name))


@intrinsic
def call_at(_: Any, address: Any, like: Any, arguments: Any) -> Any:
    """Calls a kernel with arguments of the types that it was compiled for. The result is like `like`."""
    result, kinds = numba.types.unliteral(like), tuple(map(numba.types.unliteral, arguments))

    def emit(context: Any, builder: Any, _: Any, given: Any) -> Any:
        kernel = builder.inttoptr(given[0], context.call_conv.get_function_type(result, kinds).as_pointer())
        values = cgutils.unpack_tuple(builder, given[2])
        return context.call_conv.call_function(builder, kernel, result, kinds, values)[1]

    return result(address, like, arguments), emit

"""Explicit SIMD for numba: a value that holds one float32 for each of several demons.

Every operation acts lane by lane, so a demon gets the same bits at any width and beside any neighbours.
A plain number stands for that number in every lane. LLVM maps the vectors to AVX or NEON registers.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from robotd.horde.native import CACHE_LINE_BYTES, call

Lanes: TypeAlias = Any
_I32, _I64 = ir.IntType(32), ir.IntType(64)


class LanesType(types.Type):  # type: ignore[misc]
    def __init__(self, count: int) -> None:
        self.count = count
        super().__init__(name=f"Lanes{count}")

    @property
    def vector(self) -> Any:
        return ir.VectorType(ir.FloatType(), self.count)


@register_model(LanesType)
class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, lanes: LanesType) -> None:
        super().__init__(manager, lanes, lanes.vector)


@intrinsic(prefer_literal=True)
def zeros(_: Any, count: Any) -> Any:
    lanes = LanesType(count.literal_value)
    return lanes(count), lambda *_: lanes.vector(None)


@intrinsic
def lane_numbers(_: Any, like: Any) -> Any:
    return like(like), lambda *_: like.vector([float(lane) for lane in range(like.count)])


@intrinsic
def load(_: Any, like: Any, address: Any) -> Any:
    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        return builder.load(builder.inttoptr(arguments[1], like.vector.as_pointer()), align=4)

    return like(like, types.int64), emit


@intrinsic
def store(_: Any, address: Any, value: Any) -> Any:
    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> None:
        builder.store(arguments[1], builder.inttoptr(arguments[0], value.vector.as_pointer()), align=4)

    return types.void(types.int64, value), emit


@intrinsic
def prefetch_next(_: Any, like: Any, address: Any) -> Any:
    """Start to fetch the lanes that follow those at the address, if they fill whole cache lines."""

    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> None:
        for line in range(4 * like.count // CACHE_LINE_BYTES):
            ahead = builder.add(arguments[1], _I64(4 * like.count + line * CACHE_LINE_BYTES))
            pointer = builder.inttoptr(ahead, ir.IntType(8).as_pointer())
            call(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, _I32(0), _I32(3), _I32(1))

    return types.void(like, types.int64), emit


def _lanewise(operands: tuple[Any, ...], emit: Callable[..., Any], result: Any = None) -> Any:
    """The signature and code of an operation whose operands are lanes or numbers."""
    lanes = next(operand for operand in operands if isinstance(operand, LanesType))

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        def spread(operand: Any, value: Any) -> Any:
            if operand == lanes:
                return value
            number = context.cast(builder, value, operand, types.float32)
            first = builder.insert_element(lanes.vector(None), number, _I32(0))
            return builder.shuffle_vector(first, first, ir.VectorType(_I32, lanes.count)(None))

        return emit(builder, *map(spread, operands, values))

    return (result or lanes)(*operands), generate


def _math(name: str) -> Callable[..., Any]:
    return lambda builder, *x: call(builder, f"llvm.{name}.v{x[0].type.count}f32", x[0].type, *x)


@intrinsic
def muladd(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c, fused where the CPU can."""
    return _lanewise((a, b, c), _math("fmuladd"))


@intrinsic
def magnitude(_: Any, a: Any) -> Any:
    return _lanewise((a,), _math("fabs"))


@intrinsic
def if_at_most(_: Any, a: Any, limit: Any, then: Any, otherwise: Any) -> Any:
    """`then if a <= limit else otherwise`. NaN gives `otherwise`."""
    return _lanewise(
        (a, limit, then, otherwise),
        lambda builder, a, b, c, d: builder.select(builder.fcmp_ordered("<=", a, b), c, d),
    )


@intrinsic
def larger(_: Any, a: Any, b: Any) -> Any:
    """`a` if either is NaN, like the next."""
    return _lanewise((a, b), lambda builder, a, b: builder.select(builder.fcmp_ordered(">", b, a), b, a))


@intrinsic
def smaller(_: Any, a: Any, b: Any) -> Any:
    return _lanewise((a, b), lambda builder, a, b: builder.select(builder.fcmp_ordered("<", b, a), b, a))


@intrinsic
def any_negative(_: Any, a: Any) -> Any:
    def emit(builder: Any, value: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered("<", value, value.type(None)), ir.IntType(a.count))
        return builder.icmp_unsigned("!=", bits, bits.type(0))

    return _lanewise((a,), emit, types.boolean)


@intrinsic
def first_lane(_: Any, a: Any) -> Any:
    return _lanewise((a,), lambda builder, value: builder.extract_element(value, _I32(0)), types.float32)


def _define(operation: Any, instruction: str) -> None:
    @type_callable(operation)
    def _result_type(_: Any) -> Any:
        return lambda a, b: next((x for x in (a, b) if isinstance(x, LanesType)), None)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        _, generate = _lanewise(signature.args, lambda builder, a, b: getattr(builder, instruction)(a, b))
        return generate(context, builder, signature, values)

    for operands in ((LanesType, LanesType), (LanesType, types.Number), (types.Number, LanesType)):
        lower_builtin(operation, *operands)(lower)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")

"""What the kernels need and numba lacks: raw pointers, atomics, libc, and the CPU's float mode.

The kernels reach memory by address. That spares them reference counts and argument unpacking, which
would cost more than a small horde's whole step, and lets a bank's memory pass from one horde to the next.
"""

import platform
import time
from collections.abc import Callable
from typing import Any, TypeAlias

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from robotd.jit import njit

Record: TypeAlias = Any  # a numpy record, seen by reference in compiled code

# No fast-math: it would remove the NaN checks, and let a sum's order depend on the SIMD width.
_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
entry = njit(cache=True, **_OPTIONS)
threaded_entry = njit(cache=True, nogil=True, **_OPTIONS)
kernel = njit(no_cpython_wrapper=True, **_OPTIONS)  # cached as a part of the entries that call it
inlined = njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)
# For a large function with one caller: numba would otherwise optimize all that it calls once more.
spliced = njit(inline="always", **_OPTIONS)

CACHE_LINE_BYTES = 64
SEMAPHORE_BYTES = 64  # at least sizeof(sem_t)
_I32, _I64 = ir.IntType(32), ir.IntType(64)
_BYTE_POINTER = ir.IntType(8).as_pointer()


def call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    """Emit a call to an LLVM intrinsic or a libc function."""
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def _cast_to(target: Any) -> Any:
    @intrinsic
    def cast(_: Any, address: Any) -> Any:
        def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
            return builder.inttoptr(arguments[0], context.get_value_type(target))

        return target(types.int64), emit

    return cast


def record_array(dtype: np.dtype[Any]) -> Any:
    """Gives the compiled function (address, index) -> that record of an array of `dtype`."""
    size = dtype.itemsize

    @intrinsic
    def element(typing: Any, address: Any, index: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            offset = builder.mul(arguments[1], _I64(size))
            pointer = context.get_value_type(signature.return_type)
            return builder.inttoptr(builder.add(arguments[0], offset), pointer)

        return numba.from_dtype(dtype)(types.int64, types.int64), emit

    return element


float32s = _cast_to(types.CPointer(types.float32))
float64s = _cast_to(types.CPointer(types.float64))
int32s = _cast_to(types.CPointer(types.int32))
int64s = _cast_to(types.CPointer(types.int64))
uint8s = _cast_to(types.CPointer(types.uint8))


def _on_integers(emit: Callable[..., Any]) -> Any:
    """Make a compiled function of int64s, giving an int64, from a function that emits its code."""

    def typed(*arguments: Any) -> Any:
        def generate(_: Any, builder: Any, __: Any, values: Any) -> Any:
            result = emit(builder, *values)
            if result is None:
                return _I64(0)
            return result if result.type == _I64 else builder.sext(result, _I64)

        return types.int64(*[types.int64] * len(arguments)), generate

    by_arity = [
        lambda _: typed(),
        lambda _, a: typed(a),
        lambda _, a, b: typed(a, b),
        lambda _, a, b, c: typed(a, b, c),
    ]
    return intrinsic(by_arity[emit.__code__.co_argcount - 1])


@_on_integers
def lowest_bit(builder: Any, word: Any) -> Any:
    return builder.cttz(word, ir.IntType(1)(1))


@_on_integers
def prefetch(builder: Any, address: Any) -> None:
    pointer = builder.inttoptr(address, _BYTE_POINTER)
    call(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, _I32(0), _I32(3), _I32(1))


@_on_integers
def copy_bytes(builder: Any, target: Any, source: Any, count: Any) -> None:
    pointers = [builder.inttoptr(address, _BYTE_POINTER) for address in (target, source)]
    cgutils.raw_memcpy(builder, *pointers, count, 1)


@_on_integers
def zero_bytes(builder: Any, target: Any, count: Any) -> None:
    cgutils.memset(builder, builder.inttoptr(target, _BYTE_POINTER), count, 0)


@_on_integers
def atomic_load(builder: Any, address: Any) -> Any:
    return builder.atomic_rmw("add", builder.inttoptr(address, _I64.as_pointer()), _I64(0), "seq_cst")


@_on_integers
def compare_and_swap(builder: Any, address: Any, expected: Any, wanted: Any) -> Any:
    """Gives what the address held: `expected` if the swap was made."""
    pointer = builder.inttoptr(address, _I64.as_pointer())
    return builder.extract_value(builder.cmpxchg(pointer, expected, wanted, "seq_cst", "seq_cst"), 0)


@_on_integers
def monotonic_ns(builder: Any) -> Any:
    timespec = cgutils.alloca_once(builder, _I64, size=2)
    call(builder, "clock_gettime", _I32, _I32(time.CLOCK_MONOTONIC), timespec)
    seconds, nanoseconds = (builder.load(builder.gep(timespec, [_I32(field)])) for field in (0, 1))
    return builder.add(builder.mul(seconds, _I64(10**9)), nanoseconds)


@_on_integers
def current_cpu(builder: Any) -> Any:
    return call(builder, "sched_getcpu", _I32)


def _on_semaphore(name: str) -> Any:
    return _on_integers(lambda builder, address: call(builder, name, _I32, address))


sem_post, sem_wait, sem_trywait = map(_on_semaphore, ("sem_post", "sem_wait", "sem_trywait"))

_ON_ARM = platform.machine() == "aarch64"
_FLUSH_TO_ZERO = 1 << 24 if _ON_ARM else 0x8040  # FPCR.FZ; MXCSR.FTZ and DAZ


def _write_float_mode(builder: Any, mode: Any) -> None:
    if _ON_ARM:
        call(builder, "llvm.aarch64.set.fpcr", ir.VoidType(), mode)
    else:
        cell = cgutils.alloca_once_value(builder, builder.trunc(mode, _I32))
        call(builder, "llvm.x86.sse.ldmxcsr", ir.VoidType(), builder.bitcast(cell, _BYTE_POINTER))


restore_float_mode = _on_integers(_write_float_mode)


@_on_integers
def flush_denormals(builder: Any) -> Any:
    """Have this thread treat denormals as zero. Gives the mode to restore."""
    if _ON_ARM:
        mode = call(builder, "llvm.aarch64.get.fpcr", _I64)
    else:
        cell = cgutils.alloca_once(builder, _I32)
        call(builder, "llvm.x86.sse.stmxcsr", ir.VoidType(), builder.bitcast(cell, _BYTE_POINTER))
        mode = builder.zext(builder.load(cell), _I64)
    _write_float_mode(builder, builder.or_(mode, _I64(_FLUSH_TO_ZERO)))
    return mode


@inlined
def random_share(seed: int, counter: int) -> float:
    """A repeatable number in [0, 1), from the SplitMix64 finalizer."""
    bits = np.uint64(seed) + np.uint64(counter + 1) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return float(bits >> np.uint64(11)) / 2.0**53

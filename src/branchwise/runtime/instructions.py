"""Two machine instructions that Numba does not use unasked. LLVM makes them portable."""

from typing import Any

from llvmlite import ir

from branchwise.runtime.arrays import Array, Floats
from branchwise.runtime.compiling import instruction

_INT = ir.IntType(32)


def _emit_add_pair(builder: Any, address: Any, first: Any, second: Any) -> None:
    pair_type = ir.VectorType(ir.DoubleType(), 2)
    pair = builder.insert_element(pair_type(None), first, _INT(0))
    pair = builder.insert_element(pair, second, _INT(1))
    address = builder.bitcast(address, pair_type.as_pointer())
    builder.store(builder.fadd(builder.load(address, align=8), pair), address, align=8)


@instruction(_emit_add_pair)
def add_pair(sums: Floats, index: int, first: float, second: float) -> None:
    """Add to two neighbouring elements at once."""
    sums[index : int(index) + 2] += first, second


def _emit_prefetch(builder: Any, address: Any) -> None:
    address = builder.bitcast(address, ir.IntType(8).as_pointer())
    signature = ir.FunctionType(ir.VoidType(), [address.type, _INT, _INT, _INT])
    function = builder.module.declare_intrinsic("llvm.prefetch", [address.type], signature)
    for_reading, to_every_cache, as_data = _INT(0), _INT(3), _INT(1)
    builder.call(function, [address, for_reading, to_every_cache, as_data])


@instruction(_emit_prefetch)
def prefetch(array: Array, index: int) -> None:
    """Start to bring an element into the cache. An index past the end is harmless."""

"""Compiling a loop with numba, as a function that reads its arguments from a frame."""

import math
from collections.abc import Callable, Iterator
from functools import cache
from importlib import import_module
from itertools import count
from typing import Any

import numpy as np
from llvmlite import binding, ir

from ngramdb._util import loops
from ngramdb._util.machine_code import ArgumentType

numba: Any = import_module("numba")
cgutils: Any = import_module("numba.core.cgutils")
extending: Any = import_module("numba.extending")

_OPTIONS = {"error_model": "numpy", "_nrt": False}  # so that nothing raises or allocates


def object_file(
    function: Callable[..., Any], kinds: tuple[Any, ...], called: set[Any], machine: Any
) -> tuple[bytes, bool]:
    """Compile a loop and the functions that are `called`, for some kinds of arguments.

    Returns an object file whose function `entry` runs the loop, and whether a process can use that
    without numba.
    """
    for each in called:
        _register(each)
    types = _type_of(kinds)

    def emit(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        cells = (builder.load(cgutils.gep(builder, arguments[0], i)) for i in count())
        return _unpacked(context, builder, types, cells)

    unpack = extending.intrinsic(lambda _typing, frame: (types(frame), emit))

    def with_result(frame: Any) -> Any:
        return function(*unpack(frame))

    def without_result(frame: Any) -> int:
        function(*unpack(frame))
        return 0

    entries = {int: with_result, bool: with_result, None: without_result}
    entry = entries[function.__annotations__.get("return")]
    options = _OPTIONS | {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    (result,) = numba.njit("int64(CPointer(int64))", **options)(entry).overloads.values()
    module = binding.parse_assembly(result.library.get_llvm_str())
    module.get_function(result.fndesc.llvm_func_name).name = "entry"
    needed = (each.name for each in module.functions if each.is_declaration)
    stands_alone = all(name.startswith("llvm.") or hasattr(math, name) for name in needed)
    return machine.emit_object(module), stands_alone and not result.library.has_dynamic_globals


def _type_of(kind: Any) -> Any:
    if not isinstance(kind, ArgumentType):
        return numba.types.BaseTuple.from_types(list(map(_type_of, kind)), type(kind))
    number, layout = numba.from_dtype(kind.dtype), "C" if kind.is_contiguous else "A"
    return numba.types.Array(number, kind.dimensions, layout) if kind.dimensions else number


def _unpacked(context: Any, builder: Any, type: Any, cells: Iterator[Any]) -> Any:
    """Emit the code that rebuilds an argument from the next cells of a frame."""
    if isinstance(type, numba.types.BaseTuple):
        parts = [_unpacked(context, builder, each, cells) for each in type]
        return context.make_tuple(builder, type, parts)
    if isinstance(type, numba.types.Float):
        number = builder.bitcast(next(cells), ir.DoubleType())
        return context.cast(builder, number, numba.float64, type)
    if not isinstance(type, numba.types.Array):
        return context.cast(builder, next(cells), numba.int64, type)
    array = context.make_array(type)(context, builder)
    # After its header, numpy's `PyArrayObject` has these fields, each as wide as a pointer.
    fields = builder.add(next(cells), ir.Constant(ir.IntType(64), object.__basicsize__))
    address, _, *lists = _words_at(context, builder, fields, 4)
    shape, strides = (_words_at(context, builder, each, type.ndim) for each in lists)
    data = builder.inttoptr(address, array.data.type)
    size = context.get_abi_sizeof(context.get_data_type(type.dtype))
    context.populate_array(
        array, data=data, shape=shape, strides=strides, itemsize=size, meminfo=None
    )
    return array._getvalue()


def _words_at(context: Any, builder: Any, address: Any, number: int) -> list[Any]:
    """Emit the code that loads some integers as wide as a pointer."""
    start = builder.inttoptr(address, context.get_value_type(numba.intp).as_pointer())
    return [builder.load(cgutils.gep(builder, start, i)) for i in range(number)]


@cache
def _register(function: Callable[..., Any]) -> None:
    """Let compiled code call a function."""
    version = _COMPILED_VERSIONS.get(function, function)
    options = _OPTIONS | {"forceinline": True}
    extending.overload(function, jit_options=options, strict=False)(lambda *_: version)


def _prefetch(_typing: Any, address: Any) -> Any:
    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        int32, pointer = ir.IntType(32), ir.IntType(8).as_pointer()
        signature = ir.FunctionType(ir.VoidType(), [pointer, int32, int32, int32])
        function = builder.module.declare_intrinsic("llvm.prefetch", [pointer], signature)
        builder.call(function, [builder.inttoptr(arguments[0], pointer), *map(int32, (0, 3, 1))])

    return numba.void(address), emit


def _load(_typing: Any, address: Any) -> Any:
    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.load(builder.inttoptr(arguments[0], ir.IntType(64).as_pointer()), align=1)

    return numba.uint64(address), emit


_prefetch_at, _load_at = map(extending.intrinsic, [_prefetch, _load])

_COMPILED_VERSIONS: dict[Any, Callable[..., Any]] = {
    loops.u64: lambda number: np.uint64(number),
    loops.eight_bytes: lambda data, start: _load_at(data.ctypes.data + np.uint64(start)),
    loops.float_of_bits: lambda bits: np.float64(np.uint32(bits).view(np.float32)),
    loops.prefetch: lambda array, index: _prefetch_at(
        array.ctypes.data + np.uint64(index * array.strides[0])
    ),
}

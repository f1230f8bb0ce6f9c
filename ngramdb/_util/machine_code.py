"""Keeping the machine code of loops on disk, and calling it.

numba has a cache of its own, but getting at it takes a third of a second, which is the time to
score millions of tokens. llvmlite alone loads the same code in 30 ms. So numba is imported only to
compile a loop that this user has never run.
"""

import ctypes
import hashlib
import mmap
import os
import re
import struct
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from importlib import import_module
from pathlib import Path
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np

from ngramdb.errors import warn

# Code that can't be kept is compiled by every process, so it takes more work to repay that.
_MICROSECONDS_TO_COMPILE = 1_000_000

# numba's calling convention: a status is returned, given places for a result and for an exception.
_ENTRY = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_void_p)
_RESULT = ctypes.c_int64 * 1  # it serves as both, since the exception is never read

_UNCHANGED = rb"^(\w+)-(\w+) r-[-x]p .*libllvmlite.*\n(?:[A-Z].*\n)*?Anonymous: +0 kB"  # in smaps

_loading = threading.Lock()
_engines: list[Any] = []  # they own the memory that holds the code


class ArgumentType(NamedTuple):
    """The type of a number, whose `dimensions` are 0, or of an array."""

    dtype: np.dtype[Any]
    dimensions: int
    is_contiguous: bool


def run_compiled(
    function: Callable[..., Any], arguments: tuple[Any, ...], microseconds: float
) -> int | None:
    """Run a loop's machine code and return its result, or None if there is no code to be had.

    `microseconds` is the time that interpreting the loop would have taken so far.
    """
    if microseconds < _MICROSECONDS_TO_COMPILE and not _folder():
        return None
    frame: list[int] = []
    kinds = _flatten(arguments, frame)
    with _loading:
        entry = _entry(function, kinds)
    if not entry:
        return None
    result = _RESULT()
    if entry(result, result, struct.pack(f"{len(frame)}q", *frame)):
        raise ArithmeticError(f"{function.__name__} failed")
    return int(result[0])


def _flatten(arguments: tuple[Any, ...], frame: list[int]) -> Any:
    """Add each number, and the address of each array's object, to a frame. Return their kinds."""
    kinds: list[Any] = []
    for each in arguments:
        if isinstance(each, np.ndarray):
            frame.append(id(each))
            kinds.append(_kind(each.dtype, each.ndim, each.flags.c_contiguous))
        elif isinstance(each, tuple):
            kinds.append(_flatten(each, frame))
        else:
            kinds.append(kind := _kind(np.dtype(type(each)), 0, True))
            is_float = kind.dtype.kind == "f"
            bits = int(np.float64(each).view(np.int64) if is_float else each)
            frame.append(bits - (bits >> 63 == 1) * (1 << 64))
    return getattr(arguments, "_make", tuple)(kinds)


_kind = cache(ArgumentType)  # which is quicker than making one


@cache
def _folder() -> Path | None:
    """Return the folder that keeps machine code, if this user can write it and no other can."""
    with suppress(OSError, RuntimeError):
        cache = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
        folder = Path(cache, "ngramdb").resolve()
        # Whoever owns a folder above could swap this one, as when sudo keeps a user's home.
        owners = {each.stat().st_uid for each in (folder, *folder.parents) if each.exists()}
        if os.name == "nt" or owners <= {0, os.geteuid()}:
            folder.mkdir(0o700, parents=True, exist_ok=True)
            is_private = os.name == "nt" or not folder.stat().st_mode & 0o022
            return folder if is_private and os.access(folder, os.W_OK) else None
    return None


@cache
def _entry(function: Callable[..., Any], kinds: tuple[Any, ...]) -> Any:
    """Load or compile a loop for some kinds of arguments, and return it as a C function."""
    try:
        llvm, processor, release = _llvm()
        machine = llvm.Target.from_default_triple().create_target_machine(*processor, jit=True)
        recipe = sys.version, llvm.llvm_version_info, processor, kinds, *_recipe(function)
        name = f"{function.__name__}-{_digest(repr(recipe).encode()).hex()}"
        if not (code := _kept(name)):
            compile = import_module("ngramdb._util.compiling").object_file
            code, stands_alone = compile(function, kinds, set(_functions(function)), machine)
            if stands_alone:
                _keep(name, code)
        _engines.append(engine := llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine))
        engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        engine.finalize_object()
        release()
        return _ENTRY(engine.get_function_address("entry"))
    except ImportError:  # numba has no wheel for this machine
        return None
    except Exception as error:
        warn(f"numba failed to compile {function.__name__}, so it is slower: {error!r:.200}")
        return None


def start_early() -> None:
    """Start LLVM now, since that briefly takes 50 MB, which a job may not have later."""
    with _loading, suppress(ImportError, OSError):  # loading a loop will deal with those
        _llvm()


@cache
def _llvm() -> tuple[Any, tuple[str, str], Callable[[], None]]:
    """Return llvmlite's binding, the processor's name and features, and a function to call after.

    LLVM's library takes 45 MB of a job's memory, though it is needed only to load a loop. On Linux,
    the function gives back the parts that are unchanged, and so can be read from the file again.
    """
    llvm, spans = import_module("llvmlite.binding"), []
    with suppress(OSError):
        spans = re.findall(_UNCHANGED, Path("/proc/self/smaps").read_bytes(), re.MULTILINE)

    def release() -> None:
        for start, stop in ((int(low, 16), int(high, 16)) for low, high in spans):
            pages = ctypes.c_void_p(start), ctypes.c_size_t(stop - start)
            ctypes.CDLL(None).madvise(*pages, mmap.MADV_DONTNEED)

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    release()
    return llvm, (llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()), release


def _functions(function: Any) -> Iterator[Any]:
    """Yield a function, and all those that it calls."""
    yield function
    for value in map(function.__globals__.get, function.__code__.co_names):
        if isinstance(value, FunctionType) and value is not function:
            yield from _functions(value)


def _recipe(function: Callable[..., Any]) -> Iterator[Any]:
    """Yield all that a loop's machine code is made from, so that stale code is never found."""
    yield Path(__file__).with_name("compiling.py").read_bytes()
    for each in _functions(function):
        code = each.__code__
        yield code.co_code, code.co_consts, code.co_names, each.__defaults__
        for value in map(each.__globals__.get, code.co_names):
            if isinstance(value, int | float | tuple | bytes | np.generic | np.ndarray):
                yield repr(value.tolist() if isinstance(value, np.ndarray) else value)


def _digest(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()[:16]


def _kept(name: str) -> bytes | None:
    """Return the code that was kept under a name, unless it is damaged or only partly written."""
    with suppress(OSError):
        data = (folder / name).read_bytes() if (folder := _folder()) else b""
        if _digest(data[16:]) == data[:16]:
            return data[16:]
    return None


def _keep(name: str, code: bytes) -> None:
    with suppress(OSError):
        if folder := _folder():
            (folder / name).write_bytes(_digest(code) + code)

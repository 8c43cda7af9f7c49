"""The JIT options, in one place, and the kinds of compiled function."""

import contextlib
import functools
import hashlib
import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import platformdirs
from llvmlite import binding as llvm
from numba.core.codegen import get_host_cpu_features
from numba.experimental import structref
from numba.extending import overload, register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

# No fast-math: NaN and infinity keep their meaning, and sums keep their order.
_OPTIONS: Any = {"error_model": "numpy"}
# Kernels allocate nothing, so they can do without reference counts, which cost more than the sums.
_KERNEL_OPTIONS: Any = _OPTIONS | {"_nrt": False, "forceinline": True, "no_cfunc_wrapper": True}


def kernel(function: Function) -> Function:
    """A step that only compiled code calls. It may not allocate."""
    return register_jitable(**_KERNEL_OPTIONS)(function)


def generic(declaration: Function) -> Function:
    """A kernel that is chosen, at compile time, by the NamedTuple class of its first argument.

    Passing kernels as arguments would do the same, but numba cannot cache that.
    """
    dispatcher = functools.singledispatch(declaration)

    @overload(dispatcher, jit_options=_KERNEL_OPTIONS, strict=False)
    def choose(*arguments: Any) -> Any:
        return dispatcher.dispatch(arguments[0].instance_class)

    return cast(Function, dispatcher)


def implements(declaration: Any, owner: type) -> Callable[[Function], Function]:
    """Make a kernel the version of a `generic` for one class."""
    return lambda function: kernel(declaration.register(owner, function))


def entry(function: Function) -> Function:
    """A kernel that Python calls. It is cached on disk where that is possible."""
    return _cached(function, _nrt=False)


def counting_entry(function: Function) -> Function:
    """An entry that may allocate, or open a `Box`.

    It counts references and kernels do not, so no kernel may hand it an array, even within a law.
    """
    return _cached(function)


def _cached(function: Function, **own: bool) -> Function:
    folder = cache_folder()
    # numba reads this setting as it decorates, so other users of numba keep their own.
    config: Any = numba.config
    theirs, config.CACHE_DIR = config.CACHE_DIR, str(folder or "")
    try:
        options: Any = _OPTIONS | own | {"cache": folder is not None, "no_cfunc_wrapper": True}
        return cast(Function, numba.njit(**options)(function))
    finally:
        config.CACHE_DIR = theirs


def compiled_note(name: str) -> Path | None:
    """A file that says, by existing, that the named kernels are cached."""
    folder = cache_folder()
    return folder and folder / "compiled" / f"{name}.nbi"


@functools.cache
def cache_folder() -> Path | None:
    """Below NUMBA_CACHE_DIR, or the user's cache folder.

    numba will not even read a folder that it cannot write to. So if the first is read-only, as in
    a container image, the second starts as a copy of it.
    """
    name, chosen = _cache_name(), os.environ.get("NUMBA_CACHE_DIR")
    with contextlib.suppress(OSError):
        if chosen:
            return _writable(Path(chosen, name))
    try:
        folder = _writable(Path(platformdirs.user_cache_dir("stream-tpp"), name))
        if chosen and not any(folder.iterdir()):
            _copy_kernels(Path(chosen, name), folder)
    except (OSError, RuntimeError):  # the second is for a user without a home
        return None
    return folder


def _cache_name() -> str:
    """After all kernel sources, since numba misses edits to a callee in another file.

    After the processor too, so that kernels built for another do not count as cached.
    """
    config: Any = numba.config
    processor = config.CPU_NAME or llvm.get_host_cpu_name()
    features = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
    digest = hashlib.sha256(f"{numba.__version__} {processor} {features}".encode())
    for path in sorted(Path(__file__).parent.parent.rglob("*.py")):
        source = path.read_bytes()
        if path.parent.name == "compiled" or b"stream_tpp.compiled" in source:
            digest.update(source)
    return f"kernels-{digest.hexdigest()[:16]}"


def _writable(folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    tempfile.TemporaryFile(dir=folder).close()
    return folder


def _copy_kernels(origin: Path, folder: Path) -> None:
    """Each file appears whole, since another process may be reading the folder."""
    for path in origin.glob("*/*.nb[ci]"):
        copy = folder / path.relative_to(origin)
        copy.parent.mkdir(exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=copy.parent, delete=False) as partial:
            partial.write(path.read_bytes())
        Path(partial.name).replace(copy)


@structref.register
class _BoxType(numba.types.StructRef):
    pass


class Box(structref.StructRefProxy):
    """State behind one pointer, so that a call from Python need not unpack every array."""

    content: Any


structref.define_proxy(Box, _BoxType, ["content"])


@counting_entry
def box(content: Any) -> Box:
    return Box(content)  # type: ignore[no-untyped-call]

"""Turn IR into machine code with llvmlite, keep it on disk, and load it into this process.

An object file is named by a digest of its IR and its target. It is written under another name and
renamed into place, and it begins with a checksum, so no process loads half a kernel or a damaged
one.
"""

import ctypes
import hashlib
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from lossmith.engine.backends.ir import Module
from lossmith.engine.threads import fork_safe_lock
from lossmith.errors import InputError

UNIQUE = "UNIQUE"  # in an exported name, where it is replaced by the module's digest

_LONG_MODULE = 400_000  # characters of IR, past which a careful choice of registers takes too long
_CHECKSUM = 32  # bytes
_X86_V3 = ("avx2", "bmi", "bmi2", "f16c", "fma", "lzcnt", "movbe")

lock = fork_safe_lock()
_loaded: dict[str, bytes] = {}  # the engine reads these where they lie


class Target(NamedTuple):
    triple: str
    cpu: str = ""
    features: str = ""

    @property
    def has_avx512(self) -> bool:
        return all(f"+avx512{kind}" in self.features for kind in ("f", "dq", "bw", "vl"))

    @property
    def has_float16(self) -> bool:
        return self.triple.startswith(("aarch64", "arm64")) or "+f16c" in self.features


@cache
def host() -> Target | None:
    """What kernels are compiled for, or None if this process cannot run any."""
    choice = os.environ.get("LOSSMITH_CPU") or "native"
    if choice not in ("native", "avx2", "baseline", "none"):
        raise InputError(f"LOSSMITH_CPU must be native, avx2, baseline or none, not {choice!r}.")
    is_usual = (sys.implementation.name, sys.byteorder) == ("cpython", "little")
    if choice == "none" or not is_usual or sys.maxsize < 2**32:
        return None
    with lock:
        try:
            import llvmlite.binding as llvm

            llvm.initialize_native_target()
            llvm.initialize_native_asmprinter()
            llvm.check_jit_execution()
        except (ImportError, OSError):
            return None
        triple = llvm.get_process_triple()
        try:
            features = llvm.get_host_cpu_features()
        except RuntimeError:  # not every system tells
            return Target(triple)
        if choice == "native":
            return Target(triple, llvm.get_host_cpu_name(), features.flatten())
        if choice == "avx2" and all(map(features.get, _X86_V3)):
            return Target(triple, "x86-64-v3", "+f16c")
        return Target(triple)


def load(module: Module, target: Target, names: Sequence[str]) -> list[int] | None:
    """The addresses of the module's functions. None if it calls one that this process lacks."""
    with lock:
        import llvmlite.binding as llvm

        engine, text = _engine(target), str(module)
        for name in module.imports:
            if name.startswith("Py"):
                address = ctypes.cast(getattr(ctypes.pythonapi, name), ctypes.c_void_p).value
                llvm.add_symbol(name, address)
            elif not llvm.address_of_symbol(name):
                return None
        key = hashlib.sha256(f"{text}{target}{llvm.llvm_version_info}".encode()).hexdigest()[:32]
        names = [name.replace(UNIQUE, key) for name in names]
        if key not in _loaded:
            code = _read(key)
            if code is None:
                code = object_code(text.replace(UNIQUE, key), target)
                _write(key, code)
            engine.add_object_file(llvm.ObjectFileRef.from_data(code))
            engine.finalize_object()
            _loaded[key] = code
        return [engine.get_function_address(name) for name in names]


def object_code(text: str, target: Target) -> bytes:
    import llvmlite.binding as llvm

    machine = _machine(target, 0 if len(text) > _LONG_MODULE else 2)
    with llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
        module.verify()
        code: bytes = machine.emit_object(module)
    return code


@cache
def _machine(target: Target, effort: int) -> Any:
    import llvmlite.binding as llvm

    kind = llvm.Target.from_triple(target.triple)
    return kind.create_target_machine(target.cpu, target.features, effort, jit=True)


@cache
def _engine(target: Target) -> Any:
    import llvmlite.binding as llvm

    machine = _machine.__wrapped__(target, 0)  # one of its own, which the engine takes over
    return llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)


def cache_folder() -> Path:
    if chosen := os.environ.get("LOSSMITH_CACHE_DIR"):
        return Path(chosen)
    import platformdirs

    return Path(platformdirs.user_cache_dir("lossmith"))


def _checksum(key: str, code: bytes) -> bytes:
    return hashlib.sha256(key.encode() + code).digest()


def _read(key: str) -> bytes | None:
    try:
        data = (cache_folder() / f"kernel_{key}.bin").read_bytes()
    except OSError:
        return None
    code = data[_CHECKSUM:]
    return code if data[:_CHECKSUM] == _checksum(key, code) else None


def _write(key: str, code: bytes) -> None:
    folder = cache_folder()
    draft = folder / f"draft_{os.urandom(8).hex()}"
    with suppress(OSError):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        try:
            draft.touch(0o600)
            draft.write_bytes(_checksum(key, code) + code)
            draft.replace(folder / f"kernel_{key}.bin")
        finally:
            draft.unlink(missing_ok=True)

"""Lets a script of llama.cpp import only what it would find if a user ran it from a checkout."""

import contextlib
import sys
from collections.abc import Iterator
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any
from unittest import mock

PACKAGES = ("gguf", "conversion")  # each imports those before it


def take_out(*packages: str) -> dict[str, ModuleType]:
    names = [name for name in sys.modules if name.partition(".")[0] in packages]
    return {name: sys.modules.pop(name) for name in names}


class LoadedPackages:
    """Hands a package back once sys.path leads to it, as loading it again is slow."""

    def __init__(self) -> None:
        self.modules = {package: take_out(package) for package in PACKAGES}

    def find_spec(self, name: str, *_: Any) -> ModuleSpec | None:
        loaded = self.modules.get(name, {}).get(name)
        if not loaded or name in sys.modules:
            return None
        if not all(needed in sys.modules for needed in PACKAGES[: PACKAGES.index(name)]):
            return None  # it has to find them by itself
        spec: Any = PathFinder.find_spec(name)
        if not (spec and spec.origin and Path(spec.origin).samefile(str(loaded.__file__))):
            return None
        spec.loader = self
        return spec  # type: ignore[no-any-return]

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return self.modules[spec.name][spec.name]

    def exec_module(self, module: ModuleType) -> None:
        sys.modules.update(self.modules[module.__name__])


@contextlib.contextmanager
def imports_of(script: Path, source: Path) -> Iterator[None]:
    """Of the source, only the script's own folder is on sys.path, and nothing is imported."""
    ours = {str(source), str(source / "gguf-py")}
    path = [str(script.parent), *(folder for folder in sys.path if folder not in ours)]
    loaded = LoadedPackages()
    try:
        with mock.patch.multiple(sys, path=path, meta_path=[loaded, *sys.meta_path]):
            yield
    finally:
        for package, modules in loaded.modules.items():
            if sys.modules.get(package) is not modules.get(package):
                take_out(package)
                sys.modules.update(modules)

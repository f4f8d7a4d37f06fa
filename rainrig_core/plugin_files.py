"""Imports `--plugin` files as submodules of this module, each named after its path.

A spawned worker process can therefore import one by name, as unpickling its classes requires.
"""

import importlib.util
import os
import sys
from importlib.machinery import ModuleSpec, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType

__path__: list[str] = []
_MODULE_PREFIX = f"{__name__}.file_"


class _UncachedLoader(SourceFileLoader):
    def get_code(self, fullname: str) -> CodeType:
        """Ignore cached bytecode, which misses a same-size edit made within one second."""
        return self.source_to_code(self.get_data(self.path), self.path)


class _PluginFileFinder:
    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        if not name.startswith(_MODULE_PREFIX):
            return None
        path = os.fsdecode(bytes.fromhex(name.removeprefix(_MODULE_PREFIX)))
        loader = _UncachedLoader(name, path)
        return importlib.util.spec_from_file_location(name, path, loader=loader)


sys.meta_path.append(_PluginFileFinder())


def import_plugin_file(path: Path) -> ModuleType:
    """Execute the current contents of the file at the absolute `path`."""
    if path.suffix != ".py":
        raise ImportError("a plugin file's name ends in .py")
    name = _MODULE_PREFIX + os.fsencode(path).hex()
    sys.modules.pop(name, None)
    return importlib.import_module(name)

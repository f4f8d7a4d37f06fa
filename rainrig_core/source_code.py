"""Fingerprints of the code that a result depends on, found without executing it."""

import ast
import re
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import resolve_name
from pathlib import Path
from typing import NamedTuple

from rainrig_core.digests import checksum_file, compute_checksum, compute_digest

_CORE_PACKAGE = "rainrig_core"
_CORE_DIRECTORY = Path(__file__).parent
_LIBRARY_DIRECTORY_NAMES = {"site-packages", "dist-packages"}
_DATA_FILE_NAME = re.compile(r"\w[\w./-]{0,100}\.(json|ya?ml|toml|np[yz]|pth?|onnx|safetensors|py)")


class CodeFingerprint(NamedTuple):
    source: str
    """Of the syntax trees: locations, comments, docstrings and formatting do not count."""
    environment: str
    """Of RainRig's core and the installed libraries that the source imports, and of the data
    files beside it that it names."""


class _Module(NamedTuple):
    checksum: str
    imports: frozenset[str] = frozenset()
    file_names: frozenset[str] = frozenset()


_loaded_modules: dict[str, tuple[ModuleSpec, _Module]] = {}


def fingerprint_class(plugin: type) -> CodeFingerprint:
    """Fingerprint the modules of `plugin` and its bases, and all that they import."""
    names = [base.__module__ for base in plugin.__mro__]
    fingerprint = _fingerprint_modules(names, plugin.__module__.partition(".")[0])
    # A class from a notebook or an interactive session has no source file.
    if not getattr(sys.modules.get(plugin.__module__), "__file__", None):
        methods = (getattr(member, "__code__", None) for member in vars(plugin).values())
        bytecode = [(code.co_code.hex(), repr(code.co_consts)) for code in methods if code]
        return fingerprint._replace(source=compute_digest(fingerprint.source, bytecode))
    return fingerprint


@cache
def fingerprint_core() -> str:
    """Fingerprint the files of RainRig's core, which include the scoring code."""
    return compute_digest([checksum_file(path) for path in sorted(_CORE_DIRECTORY.rglob("*.py"))])


@cache
def fingerprint_rain() -> str:
    """Fingerprint the source that draws rain on training images."""
    paths = _CORE_DIRECTORY.glob("rain/*.py")
    return compute_digest(sorted(_parse_module(path.read_bytes(), "").checksum for path in paths))


def _fingerprint_modules(names: Iterable[str], plugin_package: str) -> CodeFingerprint:
    pending: list[tuple[str, Path | None]] = [(name, None) for name in names]
    visited, source_checksums, environment = set(), set(), {fingerprint_core()}
    while pending:
        name, importer_directory = pending.pop()
        package = name.partition(".")[0]
        is_core = package == _CORE_PACKAGE and not name.startswith(f"{package}.plugin_files.")
        if name in visited or is_core:
            continue
        visited.add(name)
        is_plugin_package = package in (plugin_package, "rainrig_plugins")
        if not is_plugin_package and (library_stamp := _get_library_stamp(package)):
            environment.add(f"{package}: {library_stamp}")
            continue
        spec = _find_spec(name, importer_directory)
        if spec is None or spec.origin is None or (module := _read_module(spec)) is None:
            continue
        directory = Path(spec.origin).parent
        source_checksums.add(module.checksum)
        parent_name = name.rpartition(".")[0] or name
        pending += [(imported, directory) for imported in (*module.imports, parent_name)]
        for path in filter(Path.is_file, map(directory.joinpath, module.file_names)):
            (source_checksums if path.suffix == ".py" else environment).add(checksum_file(path))
    return CodeFingerprint(
        compute_digest(sorted(source_checksums)), compute_digest(sorted(environment))
    )


def _get_library_stamp(package: str) -> str | None:
    """Return a value that changes when `package` is reinstalled, or None if it is no library."""
    if package in sys.builtin_module_names:
        return "standard library"
    if (spec := _find_spec(package)) is None:
        return None
    path = Path(spec.origin or next(iter(spec.submodule_search_locations or ()), ""))
    if _LIBRARY_DIRECTORY_NAMES.intersection(path.parts) and path.exists():
        return f"{path.stat().st_size}:{path.stat().st_mtime_ns}"
    is_standard = spec.origin == "frozen" or path.is_relative_to(sysconfig.get_path("stdlib"))
    return "standard library" if is_standard else None


def _find_spec(name: str, fallback_directory: Path | None = None) -> ModuleSpec | None:
    """Like `importlib.util.find_spec`, which would import the parent packages.

    `fallback_directory` finds a sibling file whose importer extends `sys.path` only when called.
    """
    if spec := getattr(sys.modules.get(name), "__spec__", None):
        return spec  # type: ignore[no-any-return]
    if name == "__main__":
        return ModuleSpec(name, None, origin=getattr(sys.modules[name], "__file__", None))
    search_path = None
    if parent_name := name.rpartition(".")[0]:
        parent = _find_spec(parent_name, fallback_directory)
        if parent is None or parent.submodule_search_locations is None:
            return None
        search_path = list(parent.submodule_search_locations)
    for finder in sys.meta_path:
        with suppress(ImportError, KeyError):  # KeyError: a namespace package's parent is unloaded
            if spec := finder.find_spec(name, search_path):
                return spec
    if fallback_directory and not parent_name:
        return PathFinder.find_spec(name, [str(fallback_directory)])
    return None


def _read_module(spec: ModuleSpec) -> _Module | None:
    """A loaded module is read only once, since later edits do not change the running code."""
    name, path = spec.name, Path(str(spec.origin))
    if name in _loaded_modules and _loaded_modules[name][0] is spec:
        return _loaded_modules[name][1]
    try:
        source = path.read_bytes()
        stub_path = path.with_suffix(".pyi")
        if path.name == "__init__.py" and stub_path.exists():  # lazy_loader's imports
            source += b"\n" + stub_path.read_bytes()
    except OSError:
        return None
    module = _parse_module(source, spec.parent or "")
    _loaded_modules[name] = spec, module
    return module


@cache
def _parse_module(source: bytes, package: str) -> _Module:
    try:
        tree = ast.parse(source)
    except SyntaxError, ValueError:  # an extension module, or an error that importing will report
        return _Module(compute_checksum(source))
    imports, file_names = set[str](), set[str]()
    for node in ast.walk(tree):
        imports.update(_list_imports(node, package))
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            file_names.update(filter(_DATA_FILE_NAME.fullmatch, [node.value]))
        if isinstance(body := getattr(node, "body", None), list):
            body[:] = [
                statement
                for statement in body
                if not (isinstance(statement, ast.Expr) and type(statement.value) is ast.Constant)
            ]
    return _Module(compute_digest(ast.unparse(tree)), frozenset(imports), frozenset(file_names))


def _list_imports(node: ast.AST, package: str) -> Iterator[str]:
    """Yield the names that `node` may import as modules."""
    with suppress(ImportError):  # a relative import beyond the top-level package
        match node:
            case ast.Import(names=aliases):
                yield from (alias.name for alias in aliases)
            case ast.ImportFrom(module=module, names=aliases, level=level):
                yield (base := resolve_name("." * level + (module or ""), package))
                yield from (f"{base}.{alias.name}" for alias in aliases)
            case ast.Call(
                func=ast.Name("import_module" | "__import__") | ast.Attribute(attr="import_module"),
                args=[ast.Constant(str(name)), *_],
            ) if name:
                yield resolve_name(name, package)

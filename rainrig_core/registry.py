"""Plugin discovery, from entry points and from `--plugin` files."""

import inspect
import pkgutil
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

import pluggy

from rainrig_core.errors import InputError, suggest_name
from rainrig_core.interfaces import hooks
from rainrig_core.interfaces.datasets import Dataset
from rainrig_core.interfaces.devices import Accessory, Camera, Display, Sprayer
from rainrig_core.interfaces.effects import DepthEstimator, Effect
from rainrig_core.interfaces.events import Event
from rainrig_core.interfaces.metrics import Metric
from rainrig_core.interfaces.models import Derainer, Detector, Segmenter
from rainrig_core.media.files import expand_path
from rainrig_core.plugin_files import import_plugin_file

PLUGIN_KINDS: dict[str, type] = {
    "camera": Camera,
    "display": Display,
    "sprayer": Sprayer,
    "accessory": Accessory,
    "dataset": Dataset,
    "effect": Effect,
    "depth_estimator": DepthEstimator,
    "derainer": Derainer,
    "segmenter": Segmenter,
    "detector": Detector,
    "metric": Metric,
}


@dataclass(frozen=True)
class PluginEntry:
    provider: str
    target: type | str


class Registry:
    """All available plugins. A plugin that fails to load is recorded in `problems` and skipped."""

    def __init__(self, plugin_files: Iterable[Path | str] = ()) -> None:
        self.problems: list[str] = []
        self._entries: dict[str, dict[str, list[PluginEntry]]] = {
            kind: defaultdict(list) for kind in PLUGIN_KINDS
        }
        self._manager = pluggy.PluginManager(hooks.PROJECT_NAME)
        self._manager.add_hookspecs(hooks)
        for entry_point in entry_points(group=hooks.PROJECT_NAME):
            package = entry_point.dist.name if entry_point.dist else entry_point.name
            provider = f"{package} ({entry_point.value})"
            try:
                with _translate_plugin_errors(provider):
                    self._register_plugin(entry_point.load(), provider)
            except InputError as error:
                self.problems.append(str(error))
        # Unlike an entry point, a file was requested explicitly, so its errors propagate.
        self._files = (*dict.fromkeys(expand_path(file).resolve() for file in plugin_files),)
        for path in self._files:
            with _translate_plugin_errors(str(path)):
                self._register_plugin(import_plugin_file(path), str(path))

    def __reduce__(self) -> tuple[Any, ...]:
        return _get_worker_registry, (self._files,)

    @classmethod
    def get_current(cls, plugin_files: Iterable[Path | str] = ()) -> Registry:
        """Return the registry that is constructing a plugin, or a new one if there is none."""
        return _current_registry.get(None) or cls(plugin_files)

    def list_names(self, kind: str) -> list[str]:
        return sorted(self._entries[kind])

    def get_entry(self, kind: str, name: str) -> PluginEntry:
        entries = self._entries[kind].get(name)
        if not entries:
            hint = " ".join([suggest_name(name, self.list_names(kind)), *self.problems])
            raise InputError(f"There is no {kind} called '{name}'. {hint}")
        if len(entries) > 1:
            providers = " and ".join(entry.provider for entry in entries)
            raise InputError(f"The {kind} '{name}' is offered by both {providers}. Remove one.")
        return entries[0]

    def load_class(self, kind: str, name: str) -> type[Any]:
        """Return the plugin class for `name`, importing it if it is registered as a string."""
        entry, base = self.get_entry(kind, name), PLUGIN_KINDS[kind]
        with _translate_plugin_errors(entry.provider):
            target = entry.target
            plugin = pkgutil.resolve_name(target) if isinstance(target, str) else target
            if not (isinstance(plugin, type) and issubclass(plugin, base)):
                raise TypeError(f"the {kind} '{name}' is not a subclass of {base.__name__}")
            if inspect.isabstract(plugin):
                missing = ", ".join(sorted(vars(plugin)["__abstractmethods__"]))
                raise TypeError(f"the {kind} '{name}' lacks {missing}")
        return plugin

    def create_plugin(self, kind: str, name: str, options: Mapping[str, Any]) -> Any:
        """Instantiate a plugin with validated `options`."""
        token = _current_registry.set(self)
        try:
            return self.load_class(kind, name)(**options)
        except ValueError as error:
            raise InputError(f"The {kind} '{name}' refuses its options: {error}") from error
        finally:
            _current_registry.reset(token)

    def list_name_conflicts(self) -> list[str]:
        """Return an error message for each name that two plugins register."""
        messages = []
        for kind in PLUGIN_KINDS:
            for name in self.list_names(kind):
                try:
                    self.get_entry(kind, name)
                except InputError as error:
                    messages.append(str(error))
        return messages

    def publish_event(self, event: Event) -> list[str]:
        """Call each `rainrig_event` hook. Unregister those that raise, and return their errors."""
        error_messages = []
        for listener in self._manager.hook.rainrig_event.get_hookimpls():
            try:
                with _translate_plugin_errors(listener.plugin_name):
                    listener.function(*(event for _ in listener.argnames))
            except InputError as error:
                self._manager.unregister(listener.plugin)
                error_messages.append(str(error))
        return error_messages

    def _register_plugin(self, plugin: object, provider: str) -> None:
        try:
            self._manager.register(plugin, provider)
            self._manager.check_pending()
            # Call the hooks individually, so that each entry is attributed to its provider.
            tables = [
                (kind, dict(hook.function() or {}))
                for kind in PLUGIN_KINDS
                for hook in getattr(self._manager.hook, hooks.get_hook_name(kind)).get_hookimpls()
                if hook.plugin is plugin
            ]
        except BaseException:
            self._manager.unregister(name=provider)
            raise
        for kind, table in tables:
            for name, target in table.items():
                self._entries[kind][str(name)].append(PluginEntry(provider, target))


_current_registry: ContextVar[Registry] = ContextVar("current_registry")


@cache
def _get_worker_registry(plugin_files: tuple[Path, ...]) -> Registry:
    return Registry(plugin_files)


@contextmanager
def _translate_plugin_errors(provider: str) -> Iterator[None]:
    try:
        yield
    except (Exception, SystemExit) as error:
        message = f"The plugin {provider} is broken: {type(error).__name__}: {error}"
        raise InputError(message) from error

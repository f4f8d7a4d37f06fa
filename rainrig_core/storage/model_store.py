"""The model files and training directories of one recipe entry. None is ever deleted."""

from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from pydantic import FiniteFloat

from rainrig_core.errors import InputError
from rainrig_core.media import write_atomically
from rainrig_core.storage.model_file import read_card
from rainrig_core.storage.run_directory import move_to_unused_name, read_json

MODEL_FILE = "model.safetensors"
TRAINING_DIRECTORY = "training"
BEST_CHECKPOINT = "best.safetensors"
LATEST_CHECKPOINT = "latest.safetensors"
CURVES_FILE = "curves.json"
_FINGERPRINT_FILE = "fingerprint"
_SHORT_FINGERPRINT_LENGTH = 12


class ModelStore:
    """`root` holds the recipe's model, and `root/variants/<fingerprint>` each other training.

    The model file and the training directory move independently, each by one rename, so a kill
    between two moves loses nothing.
    """

    def __init__(self, root: Path, fingerprint: str, aliases: Collection[str] = ()) -> None:
        """`aliases` are other fingerprints under which this same training may be stored."""
        self.root, self._fingerprint = root, fingerprint
        self._fingerprints = (fingerprint, *aliases)
        self.variant_directory = self._get_variant_directory(fingerprint)

    def find_model(self) -> Path | None:
        """A damaged or newer model file raises `InputError`, so that it is never replaced."""
        for directory in self._list_directories():
            path = directory / MODEL_FILE
            if path.exists() and read_card(path).fingerprint in self._fingerprints:
                return path
        return None

    def find_training(self) -> Path | None:
        for directory in self._list_directories():
            path = directory / TRAINING_DIRECTORY
            if path.is_dir() and _read_training_fingerprint(path) in self._fingerprints:
                return path
        return None

    def install_model(self, source: Path, directory: Path) -> Path | None:
        """Move `source` into `directory`. Return the new path of a model that it displaces."""
        target, archived_path = directory / MODEL_FILE, None
        if source == target:
            return None
        if target.exists():
            archived_path = self._archive_as_variant(target, read_card(target).fingerprint)
        directory.mkdir(parents=True, exist_ok=True)
        source.rename(target)
        return archived_path

    def install_training(self, directory: Path) -> Path:
        """Move this training's directory into `directory`, or create it there."""
        source, target = self.find_training(), directory / TRAINING_DIRECTORY
        if source != target:
            if target.exists():
                self._archive_as_variant(target, _read_training_fingerprint(target))
            directory.mkdir(parents=True, exist_ok=True)
            if source:
                source.rename(target)
        if not (target / _FINGERPRINT_FILE).exists():
            write_atomically(target / _FINGERPRINT_FILE, self._fingerprint.encode())
        return target

    def abandon_training(self, path: Path) -> Path:
        """Keep a training directory that cannot be resumed, under a name that is not searched."""
        return move_to_unused_name(path, self.variant_directory / "abandoned-training")

    def _archive_as_variant(self, path: Path, fingerprint: str) -> Path:
        return move_to_unused_name(path, self._get_variant_directory(fingerprint) / path.name)

    def _list_directories(self) -> list[Path]:
        return [self.root, *map(self._get_variant_directory, self._fingerprints)]

    def _get_variant_directory(self, fingerprint: str) -> Path:
        name = "".join(filter(str.isalnum, fingerprint))[:_SHORT_FINGERPRINT_LENGTH]
        return self.root / "variants" / (name or "unknown")


def read_curves(training_directory: Path) -> dict[str, dict[int, float]]:
    """Return each score by epoch. A missing or damaged file raises `InputError`."""
    return read_json(training_directory / CURVES_FILE, dict[str, dict[int, FiniteFloat]])


def _read_training_fingerprint(directory: Path) -> str:
    """Fall back to the model cards, since the first release wrote no fingerprint file."""
    for path in (directory / LATEST_CHECKPOINT, directory / BEST_CHECKPOINT):
        with suppress(InputError):
            return read_card(path).fingerprint
    with suppress(OSError, ValueError):
        return (directory / _FINGERPRINT_FILE).read_text()
    with suppress(InputError):
        return read_card(directory.with_name(MODEL_FILE)).fingerprint
    return ""

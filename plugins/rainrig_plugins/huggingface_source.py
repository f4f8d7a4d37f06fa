"""Loading a transformers model from the hub or from a directory."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rainrig_core import InputError, describe_missing_package

# A frozen batch norm has no use for this counter, which DETR's checkpoints contain.
_UNUSED_KEY_SUFFIX = ".num_batches_tracked"


class HuggingFaceSource:
    def __init__(self, repo: str | None, revision: str | None, directory: Path | None) -> None:
        if (repo is None) == (directory is None):
            raise ValueError("give either `repo` or `folder`")
        self._name, self._revision, self._is_local = str(repo or directory), revision, not repo

    def __str__(self) -> str:
        return self._name

    def list_errors(self) -> list[str]:
        """Return why the model is unavailable, without downloading its weights."""
        try:
            self.load_component("AutoConfig")
        except InputError as error:
            return [str(error)]
        return []

    def load_model(self, class_name: str, kind: str, device: str | None, **options: Any) -> Any:
        """Return the model in eval mode. Raise `InputError` if a layer has no weights."""
        from rainrig_plugins.training.devices import resolve_device

        with _defer_load_output() as reports:
            model, loading_info = self.load_component(
                class_name, output_loading_info=True, **options
            )
            if all(key.endswith(_UNUSED_KEY_SUFFIX) for key in loading_info["unexpected_keys"]):
                reports.clear()
        if missing_keys := sorted(loading_info["missing_keys"]):
            raise InputError(f"{self} is not a trained {kind}: missing key {missing_keys[0]}.")
        return model.to(resolve_device(device)).eval()

    def load_component(self, class_name: str, **options: Any) -> Any:
        transformers = _import_transformers()
        try:
            return getattr(transformers, class_name).from_pretrained(
                self._name,
                revision=self._revision,
                local_files_only=self._is_local,
                trust_remote_code=False,
                **options,
            )
        except Exception as error:
            reason = str(error).strip().partition("\n")[0]
            raise InputError(f"Can't load the model {self}: {reason}") from error


def _import_transformers() -> Any:
    try:
        import transformers
    except ImportError:
        raise InputError(describe_missing_package("transformers", "huggingface")) from None
    return transformers


@contextmanager
def _defer_load_output() -> Iterator[list[logging.LogRecord]]:
    """Yield transformers' tables of checkpoint keys, and log those still in the list at exit.

    Its "Loading weights" progress bar is hidden. The hub's download bars are not affected.
    """
    reports: list[logging.LogRecord] = []

    def defer_report(record: logging.LogRecord) -> bool:
        if is_report := record.funcName == "log_state_dict_report":
            reports.append(record)
        return not is_report

    set_tqdm_hook = _import_transformers().logging.set_tqdm_hook
    previous_hook = set_tqdm_hook(
        lambda tqdm, args, kwargs: tqdm(*args, **kwargs | {"disable": True})
    )
    logger = logging.getLogger("transformers.modeling_utils")
    logger.addFilter(defer_report)
    try:
        yield reports
    finally:
        set_tqdm_hook(previous_hook)
        logger.removeFilter(defer_report)
        for report in reports:
            logger.handle(report)

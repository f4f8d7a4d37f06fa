"""Resolving and calling `Metric` plugins."""

import math
import threading
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rainrig_core.errors import InputError, RainRigError
from rainrig_core.evaluation.results import MetricDescription
from rainrig_core.media import Image
from rainrig_core.models.model_spec import ModelSpec
from rainrig_core.recipe.resolver import Resolver
from rainrig_core.recipe.schema import Evaluate, NamedEntry
from rainrig_core.recipe.validation_errors import ValidationErrors
from rainrig_core.registry import Registry
from rainrig_core.storage.resume_validation import strip_paths

_call_lock = threading.Lock()  # a plugin need not be thread-safe


@dataclass(frozen=True)
class MetricSpec:
    """Picklable. The plugin is instantiated once in each process."""

    name: str
    spec: ModelSpec

    def compute_score(self, image: Image, reference: Image) -> float:
        with _call_lock:
            # Copies, since the same arrays are scored again.
            output = self.spec.model.compute_score(image.copy(), reference.copy())
        try:
            return validate_score(output)
        except (TypeError, ValueError, RuntimeError) as error:  # RuntimeError: a torch tensor
            raise RainRigError(
                f"The metric '{self.name}' must return a finite number, not {output!r:.80}."
            ) from error

    def compute_fingerprint(self, run_path: Path) -> str:
        return self.spec.compute_fingerprint(self.spec.options, run_path)

    def get_description(self) -> MetricDescription:
        return {
            "use": self.spec.use,
            "options": strip_paths(dict(self.spec.options)),
            "higher_is_better": bool(self.spec.model.higher_is_better),
        }


def validate_score(output: Any) -> float:
    if not math.isfinite(output):
        raise ValueError(f"the score is {output}")
    return float(output)


def create_metric_specs(
    entries: Sequence[NamedEntry], registry: Registry, device: str | None
) -> list[MetricSpec]:
    """Raise `InputError` if a metric lacks a requirement."""
    metric_specs = [
        MetricSpec(
            entry.name, ModelSpec(registry, "metric", entry.use, entry.options, device=device)
        )
        for entry in entries
    ]
    messages = [
        f"The metric '{metric.name}': {message}"
        for metric in metric_specs
        for message in metric.spec.model.list_missing_requirements()
    ]
    if messages:
        raise InputError("\n".join(messages))
    return metric_specs


def find_metrics(
    values: Iterable[str | Mapping[str, Any]] | str, registry: Registry, device: str | None
) -> list[MetricSpec]:
    """Each of `values` is a plugin's name, or an entry of a recipe's `evaluate.metrics`."""
    entries = [values] if isinstance(values, str | dict) else list(values)
    errors = ValidationErrors.from_values({"metrics": entries})
    options = Resolver(registry, errors).resolve_metrics(errors.parse_document(Evaluate))
    return create_metric_specs(errors.raise_if_any(options).metrics, registry, device)

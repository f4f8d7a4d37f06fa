"""A picklable description of a model, which is instantiated on first use in each process."""

import inspect
import threading
import uuid
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, fields
from functools import cached_property
from pathlib import Path
from typing import Any

from rainrig_core.digests import checksum_file, compute_digest
from rainrig_core.errors import RainRigError
from rainrig_core.interfaces.labels import LabelSet
from rainrig_core.media import Image
from rainrig_core.registry import Registry
from rainrig_core.source_code import fingerprint_class
from rainrig_core.storage.fingerprints import fingerprint_label_set, fingerprint_options
from rainrig_core.storage.model_file import is_state_dict, verify_model
from rainrig_core.tasks import TASKS_BY_KIND, TaskSpec
from rainrig_core.tasks.output_validation import ModelOutputError
from rainrig_core.workers import call_on_cluster, get_worker_count, has_cluster

_MAX_CACHED_SPECS = 4
_specs_by_token: dict[str, ModelSpec] = {}


@dataclass(eq=False)
class ModelSpec:
    registry: Registry
    kind: str
    use: str
    options: Mapping[str, Any]
    weights: Path | None = None
    label_set: LabelSet | None = None
    """Assigned to the model before its weights are loaded."""
    members: tuple[ModelSpec, ...] = ()
    device: str | None = None
    token: str = field(default_factory=lambda: uuid.uuid4().hex)
    """Identifies this spec in the cache of a cluster's worker."""

    def __post_init__(self) -> None:
        self._inference_slots = threading.Semaphore()

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle_spec, tuple(getattr(self, item.name) for item in fields(self))

    @property
    def task(self) -> TaskSpec[Any]:
        return TASKS_BY_KIND[self.kind]

    @property
    def plugin_class(self) -> Any:
        return self.registry.load_class(self.kind, self.use)

    @cached_property
    def model(self) -> Any:
        return self.create_model()

    def create_model(self) -> Any:
        if self.device and "device" in inspect.signature(self.plugin_class).parameters:
            options = {**self.options, "device": self.device}
            model = self.registry.create_plugin(self.kind, self.use, options)
        else:
            model = self.registry.create_plugin(self.kind, self.use, self.options)
            if self.device:
                model.device = self.device
        if self.label_set and model.label_set != self.label_set:
            model.label_set = self.label_set
        if self.weights:
            if not is_state_dict(self.weights):
                verify_model(self.weights)
            model.load(self.weights)
        if self.members:
            model.join([member.model for member in self.members])
        return model

    def compute_fingerprint(self, options: Mapping[str, Any], run_path: Path) -> str:
        """Fingerprint the plugin's source, label set and weights, together with `options`."""
        return compute_digest(
            self.use,
            fingerprint_class(self.plugin_class).source,
            fingerprint_options(options, run_path),
            fingerprint_label_set(self.label_set),
            self.weights and checksum_file(self.weights),
        )

    @contextmanager
    def allow_concurrency(self, image_count: int) -> Iterator[int]:
        """Yield how many threads may be in `run_inference` at once, for `image_count` images."""
        if has_cluster() or image_count < 2:  # a cluster needs no model in this process
            yield 1
            return
        with self.model.allow_concurrency(min(image_count, get_worker_count())) as call_count:
            self._inference_slots = threading.Semaphore(call_count)
            try:
                yield call_count
            finally:
                self._inference_slots = threading.Semaphore()

    def run_inference(self, image: Image) -> Any:
        """Return the validated prediction for `image`, computed on the cluster if there is one."""
        return call_on_cluster(self._run_local_inference, image)

    def derain_video(self, frames: Iterable[Image]) -> Iterator[Image]:
        """Yield the validated results of a derainer's `derain_video`, computed in this process."""
        frames, pending_frames = iter(frames), deque[Image]()
        message = f"The `derain_video` of '{self.use}' must yield one image for each frame."

        def record_frames() -> Iterator[Image]:
            for frame in frames:
                pending_frames.append(frame)
                yield frame

        for output in self.model.derain_video(record_frames()):
            if not pending_frames:
                raise RainRigError(message)
            yield self._validate_output(output, pending_frames.popleft())
        if pending_frames or next(frames, None) is not None:
            raise RainRigError(message)

    def _run_local_inference(self, image: Image) -> Any:
        with self._inference_slots:
            return self._validate_output(self.task.predict(self.model, image), image)

    def _validate_output(self, output: object, image: Image) -> Any:
        try:
            return self.task.validate_output(self.model, output, image)
        except ModelOutputError as error:
            raise RainRigError(f"'{self.use}' must return {error}") from error


def _unpickle_spec(*values: Any) -> ModelSpec:
    """A worker receives the spec with every image, so reuse it to create the model only once."""
    token = values[-1]
    if token not in _specs_by_token and len(_specs_by_token) >= _MAX_CACHED_SPECS:
        _specs_by_token.pop(next(iter(_specs_by_token)), None)
    return _specs_by_token.setdefault(token, ModelSpec(*values))

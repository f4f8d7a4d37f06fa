"""One exported frame and its associated images."""

import json
from dataclasses import dataclass
from typing import Any

from rainrig_core.data.run_dataset import RunFrameDataset, read_frame
from rainrig_core.media import encode_image
from rainrig_core.storage.detection_files import serialize_detections
from rainrig_core.storage.stored_sample import StoredSample


@dataclass(frozen=True)
class ExportItem:
    run: RunFrameDataset
    dataset: str
    sample: StoredSample
    pass_name: str

    @property
    def metadata(self) -> dict[str, Any]:
        frame = self.sample.frames.get(self.pass_name)
        return {
            "dataset": self.dataset,
            "id": _escape_surrogates(self.sample.id),
            "pass": self.pass_name,
            "coverage": frame.checks.get("coverage") if frame else None,
        } | self._get_camera_metadata()

    def _get_camera_metadata(self) -> dict[str, Any]:
        """Return the camera fields as JSON values, with null in place of NaN."""
        fields = self.run.get_camera_fields(self.sample)
        if "sequence" in fields:
            fields["sequence"] = _escape_surrogates(fields["sequence"])
        if "timestamp_s" in fields:
            timestamp_s = self.sample.timestamp_s
            fields["timestamp_s"] = None if timestamp_s is None else float(timestamp_s)
        if "intrinsics" in fields:
            fields["intrinsics"] = self.sample.intrinsics and [*map(float, self.sample.intrinsics)]
        return fields

    def encode_role(self, role: str) -> bytes:
        """Return the PNG for one of `RunFrameDataset.roles`. Missing labels are all void."""
        match role:
            case "original":
                return encode_image(self.sample.read_original(self.pass_name))
            case "clear":
                return self.encode_frame(str(self.run.find_clear_pass(self.pass_name)))
            case "rainy":
                return self.encode_frame(self.pass_name)
            case "derained":
                assert self.run.derained is not None
                return self.run.derained.read_png((self.dataset, self.sample.id, self.pass_name))
            case "mask":
                return self.sample.read_mask_png(self.pass_name)
        return encode_image(self.run.read_labels(self.dataset, self.sample, self.sample.image()))

    def format_boxes(self) -> str:
        """Return the true boxes as JSON text, whose column type is the same in every split."""
        if (boxes := self.sample.load_boxes()) is None:
            return "null"
        return json.dumps(serialize_detections(boxes)["objects"])

    def encode_main_frame(self) -> bytes:
        """Return the PNG that stands for the source image, in a layout with one image per item."""
        self.sample.image()  # raises if the source has changed, so its annotations would not match
        if self.run.is_derainer_selected:
            return self.encode_role("derained")
        return self.encode_frame(self.pass_name)

    def encode_frame(self, pass_name: str) -> bytes:
        if pass_name in self.sample.frames:
            return self.sample.read_frame_png(pass_name)
        return encode_image(read_frame(self.sample, pass_name, self.sample.image()))


def _escape_surrogates(name: str) -> str:
    """JSON readers reject the surrogates that encode a file name's non-UTF-8 bytes."""
    return name.encode(errors="backslashreplace").decode()


def list_items(run: RunFrameDataset) -> list[ExportItem]:
    return [ExportItem(run, *frame) for frame in run.frames]

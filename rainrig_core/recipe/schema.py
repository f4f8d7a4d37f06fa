"""The keys of a recipe and of a rig file."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    field_validator,
    model_validator,
)

from rainrig_core.interfaces.depth_validation import DEFAULT_RANGE_M
from rainrig_core.interfaces.devices import Geometry
from rainrig_core.interfaces.settings import Settings
from rainrig_core.interfaces.weather import Weather, WeightedWeather

DEVICE_KINDS = ("camera", "display", "sprayer")
"""The devices of which a rig has one each, and whose options a pass can override."""
ORIGINAL = "original"
"""The reserved pass name for the dataset's source images."""
_LIGHT_THRESHOLDS = {"sky": 115, "mean": 80}


def _validate_name(name: str) -> str:
    if not re.fullmatch(r"\w[\w-]{0,63}", name):
        raise ValueError(
            "a name has up to 64 letters, digits, '_' and '-', since it names a directory"
        )
    return name


def _wrap_in_list(value: Any) -> Any:
    return [value] if isinstance(value, str | dict) else value


Name = Annotated[str, AfterValidator(_validate_name)]


class Range(Settings):
    """An interval within 0 to 1. A single number sets both `min` and `max`."""

    min: float = Field(ge=0, le=1)
    max: float = Field(ge=0, le=1)

    @model_validator(mode="before")
    @classmethod
    def _expand_scalar(cls, value: Any) -> Any:
        return {"min": value, "max": value} if isinstance(value, int | float | str) else value

    @model_validator(mode="after")
    def _validate_order(self) -> Self:
        if self.min > self.max:
            raise ValueError("`min` must not exceed `max`")
        return self


class WithOptions(Settings):
    """Settings that also accept the extra keys that a plugin defines."""

    model_config = ConfigDict(extra="allow")

    @property
    def options(self) -> dict[str, Any]:
        return dict(self.model_extra or {})


class Entry(WithOptions):
    use: str


class NamedEntry(Entry):
    name: Name

    @model_validator(mode="before")
    @classmethod
    def _set_default_name(cls, value: Any) -> Any:
        if isinstance(value, dict) and "name" not in value:
            return {"name": re.sub(r"\W", "_", str(value.get("use"))), **value}
        return value


class Select(Settings):
    limit: int | None = Field(None, ge=1)
    train: int | None = Field(None, ge=1)
    """A limit on the train split alone."""
    light: Literal["day", "dusk"] | None = None
    light_by: Literal["sky", "mean", "kmeans"] = "sky"
    light_threshold: Annotated[float, Field(ge=0, le=255)] | Literal["dataset_mean"] | None = None
    """The V at which day begins. By default 115 for `sky` and 80 for `mean`."""
    group_scenes: bool | None = None
    """Whether to join images within `scene_distance`. By default only near-duplicates join."""
    per_scene: int | None = Field(None, ge=1)
    scene_distance: float = Field(0.05, ge=0, le=1)

    @model_validator(mode="before")
    @classmethod
    def _set_default_threshold(cls, value: Any) -> Any:
        if not isinstance(value, dict) or value.get("light_threshold") is not None:
            return value
        method = str(value.get("light_by", "sky"))
        return value | {"light_threshold": _LIGHT_THRESHOLDS.get(method)}

    @model_validator(mode="after")
    def _validate_threshold(self) -> Self:
        if self.light_by == "kmeans" and self.light_threshold is not None:
            raise ValueError("k-means takes no `light_threshold`")
        return self


class DatasetEntry(NamedEntry):
    select: Select = Select()


class Train(WithOptions):
    datasets: tuple[str, ...] | None = Field(None, min_length=1)
    inputs: tuple[str, ...] | None = Field(None, min_length=1)
    target: str = ORIGINAL
    rain: Annotated[
        Annotated[tuple[WeightedWeather, ...], Field(min_length=1)] | None,
        BeforeValidator(
            _wrap_in_list,
            json_schema_input_type=WeightedWeather | list[WeightedWeather] | None,
        ),
    ] = None

    @model_validator(mode="before")
    @classmethod
    def _wrap_single_names(cls, value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        string_keys = [key for key in ("datasets", "inputs") if isinstance(value.get(key), str)]
        return value | {key: [value[key]] for key in string_keys}


class ModelEntry(NamedEntry):
    weights: Path | None = None
    train: Train | None = None
    device: str | None = None
    """A torch device, such as cpu or cuda:1. By default, the accelerator if there is one."""


class Rig(Settings):
    camera: Entry
    display: Entry
    sprayer: Entry | None = None
    accessories: dict[Name, Entry] = Field(default_factory=dict)
    geometry: Geometry = Geometry()


class Spray(Settings):
    regime: Literal["constant", "random", "bursts", "coverage"] = "random"
    pressure: Range = Range(min=0.3, max=1.0)
    nozzles: tuple[Annotated[int, Field(ge=0)], ...] | None = Field(None, min_length=1)
    hold_frames: int = Field(8, ge=1)
    soak_s: float = Field(15, ge=0, le=3600)
    burst_s: float = Field(3, gt=0, le=3600)
    pause_s: float = Field(2, ge=0, le=3600)
    coverage: Range | None = None
    max_duty: float = Field(1, ge=0.01, le=1)

    @model_validator(mode="after")
    def _validate_regime(self) -> Self:
        if self.pressure.max == 0:
            raise ValueError("the maximum `pressure` must be above 0; for a dry pass, omit `spray`")
        if self.regime == "constant" and self.pressure.min != self.pressure.max:
            raise ValueError("a constant regime takes one pressure, such as `pressure: 0.6`")
        if (self.regime == "coverage") != (self.coverage is not None):
            raise ValueError(
                "`regime: coverage` and `coverage: {min: ..., max: ...}` require each other"
            )
        if self.coverage and self.coverage.max - self.coverage.min < 0.05 - 1e-9:
            raise ValueError("`coverage` can't be a range narrower than 0.05")
        return self


class DepthOptions(Settings):
    """The geometry that effects assume for an image with no depth or no intrinsics."""

    model: Entry | None = None
    """A depth estimator. Without one, the depth is that of a ground plane."""
    horizon: float | None = Field(None, ge=0, le=1)
    """A fraction of the image's height, from the top. By default, at the principal point."""
    camera_height_m: float = Field(1.4, ge=0.05, le=500)
    background_m: float = Field(40, ge=1, le=10_000)
    """The depth of everything that is neither nearer ground nor sky."""
    field_of_view_deg: float = Field(60, ge=5, le=150)
    """The horizontal field of view."""
    range_m: tuple[float, float] = DEFAULT_RANGE_M
    """The plausible depths, for detecting wrong units."""


class EffectSettings(Settings):
    effects: tuple[Entry, ...] = ()
    depth: DepthOptions = DepthOptions()

    @field_validator("effects", mode="before")
    @classmethod
    def _expand_names(cls, value: Any) -> Any:
        entries = value if isinstance(value, list | tuple) else [] if value is None else [value]
        return [{"use": entry} if isinstance(entry, str) else entry for entry in entries]

    @model_validator(mode="after")
    def _validate_depth(self) -> Self:
        if not self.effects and self.depth != DepthOptions():
            raise ValueError("`depth` is used only by `effects`")
        return self


class Pass(EffectSettings):
    name: Name
    spray: Spray | None = None
    rain: Weather | None = None
    camera: Entry | None = None
    """The rig's camera entry, merged with this pass's options."""
    display: Entry | None = None
    """The rig's display entry, merged with this pass's options."""
    sprayer: Entry | None = None
    """The rig's sprayer entry, merged with this pass's options."""
    accessories: dict[Name, dict[str, Any]] = Field(default_factory=dict)
    """The settings of the rig's accessories, by name."""
    repeats: int = Field(1, ge=1, le=1000)
    limit: int | None = Field(None, ge=1)

    @model_validator(mode="after")
    def _validate_rain_source(self) -> Self:
        keys = [f"`{key}`" for key in ("spray", *DEVICE_KINDS, "accessories") if getattr(self, key)]
        if self.rain and keys:
            raise ValueError(f"a `rain` pass is rendered with no devices: drop {', '.join(keys)}")
        return self

    @model_validator(mode="after")
    def _validate_device_overrides(self) -> Self:
        if self.sprayer and not self.spray:
            raise ValueError("`sprayer` options have no effect in a pass without `spray`")
        return self

    @property
    def device_overrides(self) -> dict[str, Entry]:
        """The entries that replace the rig's during this pass, by kind."""
        return {kind: entry for kind in DEVICE_KINDS if (entry := getattr(self, kind))}

    @property
    def is_wet(self) -> bool:
        """Whether the frames show weather. The glass is wet only if `spray` is set."""
        return bool(self.spray or self.rain or self.effects)

    @property
    def is_rendered(self) -> bool:
        """Whether the frames are made with no rig."""
        uses_rig = self.spray or self.device_overrides or self.accessories
        return self.is_wet and not uses_rig

    @property
    def repeat_names(self) -> list[str]:
        """The names under which this pass and its repeats are stored."""
        return [self.name, *(f"{self.name}.{repeat}" for repeat in range(2, self.repeats + 1))]


class Rectify(Settings):
    geometry: Literal["dense", "homography"] = "dense"
    colour: bool = True
    sharpen: bool = True


class Capture(Settings):
    rectify: Rectify = Rectify()
    per_screen: int = Field(1, ge=1, le=64)
    keep_photos: bool = False
    settle_s: float = Field(0, ge=0, le=60)
    deadline_s: float = Field(30, gt=0)
    skip_unused_splits: bool = False
    """Whether passes cover only the scored split, if no model trains."""


def _expand_metric(value: Any) -> Any:
    return {"use": value} if isinstance(value, str) else value


class Evaluate(Settings):
    split: str | None = Field(None, min_length=1)
    """The split to score, or `all`. By default `val`, or `test` in a dataset that has no `val`."""
    convention: Literal["y", "y16", "rgb"] = "y"
    clustering: bool | None = None
    """Whether segmenters get the clustering measures. By default, if one is a clustering."""
    metrics: Annotated[
        tuple[Annotated[NamedEntry, BeforeValidator(_expand_metric)], ...],
        BeforeValidator(_wrap_in_list),
    ] = ()
    """`Metric` plugins that score images, in addition to PSNR and SSIM."""
    rename_classes: dict[str, str] = Field(default_factory=dict)
    """New names for box classes of a detector or a dataset, applied before they are matched."""


class Recipe(Settings):
    dataset: tuple[DatasetEntry, ...] = Field(min_length=1)
    rig: Rig | None = None
    seed: int = 0
    capture: Capture = Capture()
    passes: tuple[Pass, ...] = ()
    derain: tuple[ModelEntry, ...] = ()
    segment: tuple[ModelEntry, ...] = ()
    detect: tuple[ModelEntry, ...] = ()
    evaluate: Evaluate = Evaluate()
    footage: tuple[Path, ...] = ()
    """Real rain with no ground truth, to be shown before and after deraining."""
    demo: dict[str, Any] | None = Field(None, exclude=True)

    @property
    def has_training(self) -> bool:
        return any(entry.train for entry in (*self.derain, *self.segment, *self.detect))

    @property
    def roots(self) -> list[Path]:
        """The root of each dataset that has one."""
        return [
            root for entry in self.dataset if isinstance(root := entry.options.get("root"), Path)
        ]

    @property
    def captured_passes(self) -> list[Pass]:
        """The passes that require the rig."""
        return [pass_entry for pass_entry in self.passes if not pass_entry.is_rendered]

    @property
    def passes_by_name(self) -> dict[str, Pass]:
        """Every pass by stored name, repeats included."""
        return {name: pass_entry for pass_entry in self.passes for name in pass_entry.repeat_names}

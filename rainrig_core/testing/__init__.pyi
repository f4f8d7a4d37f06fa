from .accessories import AccessoryConformance
from .cameras import CameraConformance
from .datasets import DatasetConformance
from .detectors import DetectorConformance
from .displays import DisplayConformance
from .effects import DepthEstimatorConformance, EffectConformance
from .fixtures import simulated_rig
from .light import LensLight, lens_light
from .metrics import MetricConformance
from .models import DerainerConformance, SegmenterConformance
from .sprayers import SprayerConformance

__all__ = [
    "AccessoryConformance",
    "CameraConformance",
    "DatasetConformance",
    "DepthEstimatorConformance",
    "DerainerConformance",
    "DetectorConformance",
    "DisplayConformance",
    "EffectConformance",
    "LensLight",
    "MetricConformance",
    "SegmenterConformance",
    "SprayerConformance",
    "lens_light",
    "simulated_rig",
]

# The public names. `__init__.py` imports each from here on first use.
from .api.calibrate import calibrate
from .api.curate import CurationSummary, SelectedImage, curate
from .api.design_rig import RigDesign, design_rig
from .api.detect_files import detect_files
from .api.diagnose import DetectedDevice, Diagnosis, diagnose
from .api.evaluate_files import FileScores, PairScores, evaluate_files
from .api.file_job import FileSummary
from .api.list_plugins import OptionDescription, PluginDescription, PluginListing, list_plugins
from .api.load_model import load_derainer, load_detector, load_segmenter
from .api.plan import PassPlan, RunPlan, TrainingEstimate, plan
from .api.predict_files import derain_files, segment_files
from .api.preview import preview
from .api.rain_files import rain_files
from .api.run import RunSummary, run
from .api.status import RunStatus, status
from .api.verify import VerificationResult, verify
from .data.run_dataset import RunItem, open_run
from .devices.child_process import ChildProcess, ChildProcessLostError, serve_requests
from .devices.guarded_sprayer import GuardedSprayer
from .effects.chain import EffectChain, load_effects
from .errors import (
    DeviceError,
    DeviceFault,
    InputError,
    PictureError,
    RainRigError,
    describe_missing_package,
)
from .evaluation.results import (
    ClusteringRow,
    CoverageBin,
    DatasetDescription,
    DetectionRow,
    Difference,
    FrameScores,
    MetricDescription,
    ModelDescription,
    ReconstructionRow,
    Resampling,
    RunResults,
    SegmentationRow,
    SegmentationScores,
)
from .export.exporter import ExportSummary, export_onnx, export_run
from .interfaces.datasets import Dataset, Sample
from .interfaces.depth_validation import DEFAULT_RANGE_M, check_depth_units
from .interfaces.detections import Detections
from .interfaces.devices import Accessory, Bench, Camera, Display, Geometry, Sprayer
from .interfaces.effects import DepthEstimator, DepthMap, Effect, EffectContext
from .interfaces.events import Burst, Event, Shown, Sprayed, Stored, Wiped
from .interfaces.hooks import hookimpl
from .interfaces.intrinsics import Intrinsics
from .interfaces.label_sets import CITYSCAPES
from .interfaces.labels import VOID, LabelSet
from .interfaces.mask_decoding import MaskDecoder, MaskEncoding
from .interfaces.mask_detection import detect_mask_encoding
from .interfaces.metrics import Metric
from .interfaces.models import Derainer, Detector, Elbow, Model, RainOnCrop, Segmenter, TrainingJob
from .interfaces.photo import Photo
from .interfaces.progress import Progress
from .interfaces.settings import Settings, ShutterSpeed
from .media import Image, find_pictures, read_image
from .media.codecs import describe_data_map
from .media.files import scan_directory
from .media.headers import read_image_header
from .media.masks import is_mask
from .media.pairing import pair_by_name, pair_files, select_annotations
from .media.video.clip import Clip
from .metrics import (
    ExternalMeasures,
    InternalMeasures,
    confusion,
    external_measures,
    internal_measures,
    mean_iou,
    psnr,
    ssim,
)
from .rain.augmenter import Rain
from .rain.parameters import RainParameters
from .recipe.json_schema import json_schema
from .recipe.labels import Labels, find_label_set
from .report.run_page import write_report
from .storage.merging import MergeSummary, merge
from .storage.statistics import PassStatistics
from .testing.scaffold import new_plugin
from .workers import cluster, parallel_map

__all__ = [
    "CITYSCAPES",
    "DEFAULT_RANGE_M",
    "VOID",
    "Accessory",
    "Bench",
    "Burst",
    "Camera",
    "ChildProcess",
    "ChildProcessLostError",
    "Clip",
    "ClusteringRow",
    "CoverageBin",
    "CurationSummary",
    "Dataset",
    "DatasetDescription",
    "DepthEstimator",
    "DepthMap",
    "Derainer",
    "DetectedDevice",
    "DetectionRow",
    "Detections",
    "Detector",
    "DeviceError",
    "DeviceFault",
    "Diagnosis",
    "Difference",
    "Display",
    "Effect",
    "EffectChain",
    "EffectContext",
    "Elbow",
    "Event",
    "ExportSummary",
    "ExternalMeasures",
    "FileScores",
    "FileSummary",
    "FrameScores",
    "Geometry",
    "GuardedSprayer",
    "Image",
    "InputError",
    "InternalMeasures",
    "Intrinsics",
    "LabelSet",
    "Labels",
    "MaskDecoder",
    "MaskEncoding",
    "MergeSummary",
    "Metric",
    "MetricDescription",
    "Model",
    "ModelDescription",
    "OptionDescription",
    "PairScores",
    "PassPlan",
    "PassStatistics",
    "Photo",
    "PictureError",
    "PluginDescription",
    "PluginListing",
    "Progress",
    "Rain",
    "RainOnCrop",
    "RainParameters",
    "RainRigError",
    "ReconstructionRow",
    "Resampling",
    "RigDesign",
    "RunItem",
    "RunPlan",
    "RunResults",
    "RunStatus",
    "RunSummary",
    "Sample",
    "SegmentationRow",
    "SegmentationScores",
    "Segmenter",
    "SelectedImage",
    "Settings",
    "Shown",
    "ShutterSpeed",
    "Sprayed",
    "Sprayer",
    "Stored",
    "TrainingEstimate",
    "TrainingJob",
    "VerificationResult",
    "Wiped",
    "calibrate",
    "check_depth_units",
    "cluster",
    "confusion",
    "curate",
    "derain_files",
    "describe_data_map",
    "describe_missing_package",
    "design_rig",
    "detect_files",
    "detect_mask_encoding",
    "diagnose",
    "evaluate_files",
    "export_onnx",
    "export_run",
    "external_measures",
    "find_label_set",
    "find_pictures",
    "hookimpl",
    "internal_measures",
    "is_mask",
    "json_schema",
    "list_plugins",
    "load_derainer",
    "load_detector",
    "load_effects",
    "load_segmenter",
    "mean_iou",
    "merge",
    "new_plugin",
    "open_run",
    "pair_by_name",
    "pair_files",
    "parallel_map",
    "plan",
    "preview",
    "psnr",
    "rain_files",
    "read_image",
    "read_image_header",
    "run",
    "scan_directory",
    "segment_files",
    "select_annotations",
    "serve_requests",
    "ssim",
    "status",
    "verify",
    "write_report",
]

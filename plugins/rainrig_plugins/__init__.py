"""RainRig's own datasets and models, registered as any third party's are."""

from rainrig_core import hookimpl


@hookimpl
def rainrig_datasets() -> dict[str, str]:
    return {
        "acdc": f"{__name__}.datasets.acdc:Acdc",
        "bdd100k": f"{__name__}.datasets.bdd100k:Bdd100k",
        "camvid": f"{__name__}.datasets.camvid:CamVid",
        "cityscapes": f"{__name__}.datasets.cityscapes:Cityscapes",
        "coco": f"{__name__}.datasets.coco:CocoDataset",
        "folder": f"{__name__}.datasets.folder:FolderDataset",
        "kitti": f"{__name__}.datasets.kitti:Kitti",
        "pairs": f"{__name__}.datasets.pairs:PairsDataset",
        "raidar": f"{__name__}.datasets.raidar:Raidar",
        "run": f"{__name__}.datasets.run:RunDataset",
        "video": f"{__name__}.datasets.video:VideoDataset",
        "yolo": f"{__name__}.datasets.yolo:YoloDataset",
    }


@hookimpl
def rainrig_effects() -> dict[str, str]:
    return {
        "falling_rain": f"{__name__}.effects.falling_rain:FallingRain",
        "fog": f"{__name__}.effects.fog:Fog",
    }


@hookimpl
def rainrig_depth_estimators() -> dict[str, str]:
    return {"huggingface": f"{__name__}.effects.huggingface:HuggingFaceDepth"}


@hookimpl
def rainrig_derainers() -> dict[str, str]:
    return {
        "compact": f"{__name__}.derain.compact.plugin:Compact",
        "onnx": f"{__name__}.derain.onnx:OnnxDerainer",
        "pix2pixhd": f"{__name__}.derain.pix2pixhd.plugin:Pix2PixHd",
    }


@hookimpl
def rainrig_segmenters() -> dict[str, str]:
    return {
        "deeplabv3plus": f"{__name__}.segment.deeplab.plugin:DeepLabV3Plus",
        "ensemble": f"{__name__}.segment.ensemble:Ensemble",
        "gmm": f"{__name__}.segment.clustering.gmm:Gmm",
        "hierarchical": f"{__name__}.segment.clustering.hierarchical:Hierarchical",
        "huggingface": f"{__name__}.segment.huggingface:HuggingFace",
        "onnx": f"{__name__}.segment.onnx:OnnxSegmenter",
        "pixel_cnn": f"{__name__}.segment.pixel_cnn.plugin:PixelCnn",
        "unet": f"{__name__}.segment.unet.plugin:UNet",
    }


@hookimpl
def rainrig_detectors() -> dict[str, str]:
    return {
        "huggingface": f"{__name__}.detect.huggingface:HuggingFaceDetector",
        "onnx": f"{__name__}.detect.onnx:OnnxDetector",
    }


@hookimpl
def rainrig_metrics() -> dict[str, str]:
    return {"lpips": f"{__name__}.metrics.lpips:Lpips"}

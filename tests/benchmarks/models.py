"""Each model's inference on files, against a plain float32 loop. Weights do not affect timing."""

from functools import partial
from pathlib import Path

import cv2
import numpy as np
import onnxruntime
import scipy.stats
import torch
import transformers

from rainrig_core import CITYSCAPES, derain_files, export_onnx, segment_files
from rainrig_core.registry import Registry
from rainrig_core.storage.model_file import ModelCard, write_model
from rainrig_plugins.training.devices import resolve_device
from tests.benchmarks import create_clip, transform_video
from tests.benchmarks.comparison import OUTPUT_DIRECTORY, SMALL, Comparison, create_image_directory

LARGE = (3, (1920, 1080))
PLAIN_BASELINE_NAME = "the same network, plain float32"
ONNX_OPTIONS = {"size": "any", "layout": "nchw", "channels": "rgb", "scale": "0..1"}


def create_untrained_model(kind, use, **options):
    """Return a randomly initialized network of the plugin `use`, and the path of its model file."""
    model = Registry().create_plugin(kind, use, options)
    model.label_set = CITYSCAPES if kind == "segmenter" else None
    network, path = model.build().eval(), Path(f"{use}.safetensors")
    empty_fields = {"terms": [], "trained_on": [], "fingerprint": ""}
    card = ModelCard(
        kind=kind, plugin=use, options=options, label_set=model.label_set, **empty_fields
    )
    write_model(path, {name: tensor.numpy() for name, tensor in network.state_dict().items()}, card)
    return network.to(resolve_device()), path


def predict_plain(network, image):
    with torch.no_grad():
        batch = (
            torch.from_numpy(image).to(resolve_device()).permute(2, 0, 1)[None].contiguous() / 255
        )
        output = network(batch)[0]
        if len(output) == 3:
            return (255 * output).clamp(0, 255).byte().permute(1, 2, 0).cpu().numpy()
        if output.shape[1:] != image.shape[:2]:
            output = torch.nn.functional.interpolate(output[None], image.shape[:2])[0]
        return output.argmax(0).byte().cpu().numpy()


def create_file_comparisons(
    feature, baseline_name, predict, command, model, imports="cv2, torch", inputs=None, **options
):
    def run_plain_loop(paths):
        for path in paths:
            cv2.imwrite(OUTPUT_DIRECTORY / f"{path.stem}.png", predict(cv2.imread(path)))

    function = {"derain": derain_files, "segment": segment_files}[command]
    settings = [f"--set={key}={value}" for key, value in options.items()]
    for directory, paths, name in (
        create_image_directory(*count_and_size) for count_and_size in inputs or (SMALL, LARGE)
    ):
        api = partial(function, directory, OUTPUT_DIRECTORY, model, options=options)
        arguments = [command, directory, "--out", OUTPUT_DIRECTORY, "--model", model, *settings]
        yield Comparison(
            feature, baseline_name, name, partial(run_plain_loop, paths), api, arguments, imports
        )


def create_derain_comparisons():
    (compact, _), (gan, gan_file) = (
        create_untrained_model("derainer", use) for use in ("compact", "pix2pixhd")
    )
    predict_compact, predict_gan, gan_inputs = (
        partial(predict_plain, compact),
        partial(predict_plain, gan),
        [SMALL, (1, LARGE[1])],
    )
    yield from create_file_comparisons(
        "`compact`",
        "`pix2pixhd`, plain float32",
        predict_gan,
        "derain",
        "compact",
        inputs=gan_inputs,
    )
    yield from create_file_comparisons(
        "`compact`, full size",
        PLAIN_BASELINE_NAME,
        predict_compact,
        "derain",
        "compact",
        working_side="full",
    )
    yield from create_file_comparisons(
        "`pix2pixhd`", PLAIN_BASELINE_NAME, predict_gan, "derain", gan_file, inputs=gan_inputs
    )
    export_onnx("compact", "compact.onnx")
    session = onnxruntime.InferenceSession("compact.onnx")

    def derain_with_onnxruntime(image):
        output = np.clip(255 * _run_onnx_session(session, image), 0, 255)
        return output.astype(np.uint8).transpose(1, 2, 0)

    yield from create_file_comparisons(
        "`onnx` derainer",
        "onnxruntime",
        derain_with_onnxruntime,
        "derain",
        "compact.onnx",
        "cv2, onnxruntime",
        **ONNX_OPTIONS,
    )
    for count, size in [(30, SMALL[1]), (30, LARGE[1])]:
        path, name = create_clip(count, size)
        baseline, api = (
            partial(transform_video, path, OUTPUT_DIRECTORY, predict_compact),
            partial(derain_files, path, OUTPUT_DIRECTORY),
        )
        yield Comparison(
            "`compact` on video",
            PLAIN_BASELINE_NAME,
            name,
            baseline,
            api,
            ["derain", path, "--out", OUTPUT_DIRECTORY],
            "cv2, torch",
        )


def create_segment_comparisons():
    models = {
        "unet": create_untrained_model("segmenter", "unet", stride=2),
        "pixel_cnn": create_untrained_model("segmenter", "pixel_cnn"),
        "deeplabv3plus": create_untrained_model("segmenter", "deeplabv3plus"),
    }
    for use, (network, file) in models.items():
        imports = "cv2, " + ("segmentation_models_pytorch" if "deeplab" in use else "torch")
        yield from create_file_comparisons(
            f"`{use}`",
            PLAIN_BASELINE_NAME,
            partial(predict_plain, network),
            "segment",
            file,
            imports,
        )

    networks, files = zip(*(models[use] for use in ("unet", "pixel_cnn", "pixel_cnn")), strict=True)

    def segment_by_vote(image):
        return scipy.stats.mode([predict_plain(network, image) for network in networks]).mode

    members = list(map(str, files))
    yield from create_file_comparisons(
        "`ensemble`",
        "plain float32 and `scipy.stats.mode`",
        segment_by_vote,
        "segment",
        "ensemble",
        "cv2, torch, scipy.stats",
        members=members,
    )

    export_onnx(models["unet"][1], "unet.onnx")
    session = onnxruntime.InferenceSession("unet.onnx")
    yield from create_file_comparisons(
        "`onnx` segmenter",
        "onnxruntime",
        lambda image: _run_onnx_session(session, image).argmax(0).astype(np.uint8),
        "segment",
        "unet.onnx",
        "cv2, onnxruntime",
        labels="cityscapes",
        output="logits",
        **ONNX_OPTIONS,
    )

    config = transformers.SegformerConfig(num_labels=len(CITYSCAPES.classes))
    model = transformers.SegformerForSemanticSegmentation(config).eval()
    processor = transformers.SegformerImageProcessor(do_resize=False)
    for component in (model, processor):
        component.save_pretrained("segformer")

    def segment_with_transformers(image):
        with torch.no_grad():
            output = model(**processor(image, return_tensors="pt"))
        return (
            processor.post_process_semantic_segmentation(output, [image.shape[:2]])[0]
            .byte()
            .numpy()
        )

    yield from create_file_comparisons(
        "`huggingface`, SegFormer-B0",
        "transformers",
        segment_with_transformers,
        "segment",
        "huggingface",
        "cv2, transformers.models.segformer.modeling_segformer",
        folder="segformer",
        labels="cityscapes",
    )


def _run_onnx_session(session, image):
    return session.run(None, {"pictures": image.transpose(2, 0, 1)[None] / np.float32(255)})[0][0]

"""Tiny transformers detectors with random weights."""

import torch

CLASS_NAMES = ("car", "bus", "person")


def randomize_norms(model):
    """Return `model` in eval mode, with batch norms that are not the identity."""
    for module in model.modules():
        if hasattr(module, "running_var"):
            for tensor in (module.running_mean, module.bias):
                tensor.data.normal_(0, 0.1)
            for tensor in (module.running_var, module.weight):
                tensor.data.uniform_(0.5, 1.5)
    return model.eval()


def save_tiny_detector(architecture, directory):
    """Save a model and its image processor in `directory`, and return both."""
    import transformers

    layer_sizes = {"d_model": 32, "encoder_layers": 1, "decoder_layers": 2, "num_queries": 6}
    layer_sizes |= {"encoder_ffn_dim": 16, "decoder_ffn_dim": 16}
    backbone_sizes = {"embedding_size": 8, "hidden_sizes": [16, 16, 32, 32], "depths": [1, 2, 1, 1]}
    size = {"shortest_edge": 96, "longest_edge": 192}
    match architecture:
        case "detr" | "conditional_detr" | "deformable_detr":
            backbone = transformers.ResNetConfig(**backbone_sizes, out_indices=[2, 3, 4])
            options = layer_sizes | {"backbone_config": backbone}
        case "rt_detr":
            size = {"height": 64, "width": 64}
            backbone = transformers.RTDetrResNetConfig(**backbone_sizes, out_indices=[2, 3, 4])
            options = layer_sizes | {"backbone_config": backbone, "encoder_hidden_dim": 32}
            options |= {"encoder_in_channels": [16, 32, 32], "decoder_in_channels": [32] * 3}
        case "yolos":
            options = {"hidden_size": 24, "num_hidden_layers": 1, "intermediate_size": 16}
            options |= {"image_size": [64, 64], "num_detection_tokens": 6}
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(
        architecture, id2label=dict(enumerate(CLASS_NAMES)), **options
    )
    model = transformers.AutoModelForObjectDetection.from_config(config)
    for parameter in model.parameters():  # some heads start at zero, which hides the backbone
        parameter.data += 0.05 * torch.randn_like(parameter)
    processor_name = type(config).__name__.replace("Config", "ImageProcessor")
    processor = getattr(transformers, processor_name)(size=size)
    randomize_norms(model).save_pretrained(directory)
    processor.save_pretrained(directory)
    return model, processor

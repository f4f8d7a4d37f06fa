"""ImageNet weights from timm's collection. Unavailable weights are an error, never random ones."""

from pathlib import Path
from typing import TYPE_CHECKING

from rainrig_core import InputError

if TYPE_CHECKING:
    from torch import nn

_FILE_NAME = "model.safetensors"


def check_pretrained_weights(name: str, file: Path | None, option: str) -> list[str]:
    """Return the reasons why `load_pretrained_weights` would fail, without downloading.

    `option` is the recipe key that names the model.
    """
    import huggingface_hub as hub

    if file:
        return [] if file.is_file() else [f"there is no file {file}."]
    try:
        if not isinstance(hub.try_to_load_from_cache(f"timm/{name}", _FILE_NAME), str):
            hub.get_hf_file_metadata(hub.hf_hub_url(f"timm/{name}", _FILE_NAME))
    except Exception as error:
        return [
            f"the weights of {name} can't be downloaded from the Hugging Face hub "
            f"({type(error).__name__}). Download timm/{name} elsewhere and give its {_FILE_NAME} "
            f"as `{option}_file`, or choose another `{option}`."
        ]
    return []


def load_pretrained_weights(module: nn.Module, name: str, file: Path | None) -> None:
    """Load timm's model `name`, from `file` if given, into `module`, which may be a part of it."""
    from huggingface_hub import hf_hub_download

    from rainrig_plugins.training.state_dicts import read_state_dict

    try:
        path = file or Path(hf_hub_download(f"timm/{name}", _FILE_NAME))
    except Exception as error:
        raise InputError(f"Can't download the weights of {name}: {error}") from error
    state_dict = read_state_dict(path)
    try:
        module.load_state_dict({key: state_dict[key] for key in module.state_dict()})
    except (KeyError, RuntimeError) as error:
        raise InputError(f"{path} does not contain the weights of {name}.") from error

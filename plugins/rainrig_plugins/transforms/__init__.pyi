from .albumentations_rain import AlbumentationsRain
from .torchvision_rain import TorchvisionRain

__all__ = ["AlbumentationsRain", "TorchvisionRain"]

"""Random numbers for compiled loops, where a call to a NumPy generator costs too much."""

import numpy as np

from rainrig_core.rain.compilation import compile_kernel

_UNIT = np.float32(2**-16)


def draw_seed(rng: np.random.Generator) -> int:
    """Return a seed for `hash_to_uniforms`, to which a loop adds its counter."""
    return int(rng.random() * 2**53)


@compile_kernel
def hash_to_uniforms(counter: int) -> tuple[np.float32, np.float32, np.float32, np.float32]:
    """Return four independent values in [0, 1), from the 16-bit fields of SplitMix64's output."""
    bits = np.uint64(counter) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    bits ^= bits >> np.uint64(31)
    return (
        np.float32(np.uint16(bits)) * _UNIT,
        np.float32(np.uint16(bits >> np.uint64(16))) * _UNIT,
        np.float32(np.uint16(bits >> np.uint64(32))) * _UNIT,
        np.float32(np.uint16(bits >> np.uint64(48))) * _UNIT,
    )


@compile_kernel
def hash_to_normal(counter: int) -> np.float32:
    """Return a nearly normal value, the scaled sum of four uniform ones. It is within ±3.5."""
    first, second, third, fourth = hash_to_uniforms(counter)
    return np.float32((first + second + third + fourth - 2) * 3**0.5)

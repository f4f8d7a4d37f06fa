"""Refraction of one ray by a drop. It uses float32, so that loops over rays are vectorized."""

import numpy as np

from rainrig_core.rain.compilation import compile_kernel

WATER_INDEX = np.float32(1.333)

_ZERO, _HALF, _ONE, _MIN_Z = np.float32(0), np.float32(0.5), np.float32(1), np.float32(0.01)


@compile_kernel
def refract_ray(
    tan_x: np.float32, tan_y: np.float32, normal_x: np.float32, normal_y: np.float32
) -> tuple[np.float32, np.float32, np.float32]:
    """Trace a ray from the lens through the flat pane and out of the drop's curved surface.

    The ray has the direction (`tan_x`, `tan_y`, 1), and meets the surface where its unit normal
    has the components `normal_x` and `normal_y`. Returns the tangents of the new direction and
    the transmittance, which is 0 under total internal reflection. That darkens a drop's rim.
    """
    # Parallel surfaces preserve index * sine, so the glass itself has no effect on the direction.
    scale = _ONE / (WATER_INDEX * np.sqrt(_ONE + tan_x * tan_x + tan_y * tan_y))
    x, y = tan_x * scale, tan_y * scale
    z = np.sqrt(_ONE - x * x - y * y)
    normal_z = np.sqrt(_ONE - normal_x * normal_x - normal_y * normal_y)
    cos_in = x * normal_x + y * normal_y + z * normal_z
    cos_out = np.sqrt(max(_ONE - WATER_INDEX * WATER_INDEX * (_ONE - cos_in * cos_in), _ZERO))
    deflection = cos_out - WATER_INDEX * cos_in
    inverse_z = _ONE / max(WATER_INDEX * z + deflection * normal_z, _MIN_Z)
    # Fresnel's equations for unpolarized light.
    s_amplitude = (WATER_INDEX * cos_in - cos_out) / (WATER_INDEX * cos_in + cos_out)
    p_amplitude = (cos_in - WATER_INDEX * cos_out) / (cos_in + WATER_INDEX * cos_out)
    reflectance = _HALF * (s_amplitude * s_amplitude + p_amplitude * p_amplitude)
    return (
        (WATER_INDEX * x + deflection * normal_x) * inverse_z,
        (WATER_INDEX * y + deflection * normal_y) * inverse_z,
        _ONE - reflectance if cos_out > _ZERO else _ZERO,
    )

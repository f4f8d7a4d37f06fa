"""Rasterization of drops into a layer: each cell's surface normal, ray and radiance."""

import math
from typing import NamedTuple

import numpy as np

from rainrig_core.media import Array
from rainrig_core.rain.compilation import compile_kernel
from rainrig_core.rain.mipmap import HEIGHT, OFFSET, WIDTH
from rainrig_core.rain.refraction import refract_ray
from rainrig_core.rain.water import ANGLE, MUD, SHAPE, TAIL, X, Y

SILT_ALBEDO = (0.62, 0.42, 0.24)

# Cells are queued in a flat float32 buffer with one section for each of these values. Constant
# offsets let the compiler prove that the sections don't overlap, and vectorize the rays.
_CAPACITY = 264  # not a power of two, so that the sections fall into different cache sets
_COLUMN, _ROW, _DX, _DY, _TAPER, _ALPHA, _U, _V, _SCENE, _SKY, _RIM, _SILT, _LEVEL = range(
    0, 13 * _CAPACITY, _CAPACITY
)
_MAGNIFIED = -1  # in place of level 0, where the texels are interpolated
_VECTOR_WIDTH = 8
_EDGE = np.float32(1.001)  # keeps interpolation inside the texture
_MIN_RADIUS = 0.7  # cells
_ZERO, _HALF, _ONE, _TWO = np.float32(0), np.float32(0.5), np.float32(1), np.float32(2)


class Projection(NamedTuple):
    """A pinhole camera. Lengths are in the layer's cells."""

    centre_x: float
    centre_y: float
    focal_length: float
    depth_fraction: float
    image_width: float
    image_height: float


class _Surface(NamedTuple):
    radius: np.float32
    opacity: np.float32
    edge_slope: np.float32
    sag: np.float32
    mud: np.float32
    harmonics: tuple[np.complex64, np.complex64, np.complex64]
    """The amplitudes of the outline's harmonics of order 2, 3 and 5."""


@compile_kernel
def rasterize_drops(
    layer: Array,
    drops: Array,
    radii: Array,
    loads: Array,
    irregularity: float,
    projection: Projection,
    texels: Array,
    levels: Array,
    colours: Array,
    ground_gain: float,
) -> None:
    """Draw `drops`, later ones over earlier ones. Lengths are in the layer's cells.

    `texels` and `levels` are the scene's mipmap. The rows of `colours` are the radiance of the
    sky, of the rims' reflection and of the ambient light. `ground_gain` is 0 in a dark room.
    """
    # `outline` holds the cells around one drop, and `wet` collects those that drops cover.
    outline, wet = np.zeros(13 * _CAPACITY, np.float32), np.zeros(13 * _CAPACITY, np.float32)
    wet_count = 0
    for i in range(len(drops)):
        x, y, tail, seed = drops[i, X], drops[i, Y], drops[i, TAIL], drops[i, SHAPE]
        sag, mud = min(loads[i], 1.5), drops[i, MUD]
        # A drop smaller than a cell is drawn one cell wide, and fainter to match.
        radius = max(radii[i], _MIN_RADIUS)
        # Pinning of the contact line makes the outline irregular; weight and mud add to that.
        amplitude = min(irregularity * (0.04 + 0.05 * min(sag, 1.0)) + 0.06 * mud, 0.2)
        harmonics = (
            _hash_to_complex(91 * seed, amplitude),
            _hash_to_complex(257 * seed, 0.6 * amplitude),
            _hash_to_complex(613 * seed, 0.15 * amplitude + 0.08 * mud),
        )
        surface = _Surface(
            np.float32(radius),
            np.float32((radii[i] / radius) ** 2),
            np.float32(math.sin(drops[i, ANGLE])),
            np.float32(sag),
            np.float32(mud),
            harmonics,
        )
        stretch = 1 + 0.2 * sag + 0.45 * max(irregularity - 1, 0.0) * _get_wave(769 * seed) ** 4
        extent = radius * (1 + _get_norm(harmonics[0]) + _get_norm(harmonics[1]))
        extent += radius * _get_norm(harmonics[2])
        # The scene's texels per cell near the drop's centre select the mipmap's level.
        minification = 0.3 * surface.edge_slope * projection.focal_length / radius
        minification *= projection.depth_fraction * levels[0, WIDTH] / projection.image_width
        level = 0
        while minification > 2 and level < len(levels) - 1:
            minification, level = minification / 2, level + 1
        level = _MAGNIFIED if minification < 0.7 else level

        count, half_height = 0, (extent + 0.5) * stretch
        last_row = min(layer.shape[1] - 1, math.floor(y + half_height))
        for row in range(max(0, math.ceil(y - half_height - tail)), last_row + 1):
            dy, taper, centre = (row - y) / stretch, 1.0, x
            behind = min(y - row, tail) / stretch
            if behind > 0:  # a neck, then a trail that tapers off
                taper = 0.4 + 0.6 / (1 + 0.6 * behind / radius) ** 2
                taper *= 1 - 0.7 * behind * stretch / tail
                sway = _get_wave(behind / (12 * radius) + 8 * seed) - _get_wave(8 * seed)
                centre, dy = x + 0.25 * radius * sway, dy + behind
            half_width = math.sqrt(max((extent * taper + 0.5) ** 2 - dy * dy, 0.0))
            last_column = min(layer.shape[2] - 1, math.floor(centre + half_width))
            for column in range(max(0, math.ceil(centre - half_width)), last_column + 1):
                index = np.uint64(count)
                outline[np.uint64(_COLUMN) + index], outline[np.uint64(_ROW) + index] = column, row
                outline[np.uint64(_DX) + index] = column - centre
                outline[np.uint64(_DY) + index], outline[np.uint64(_TAPER) + index] = dy, taper
                count += 1
                if count == _CAPACITY // 2:
                    wet_count, count = (
                        _collect_cells(outline, count, surface, level, wet, wet_count),
                        0,
                    )
                    if wet_count > _CAPACITY // 2:
                        _trace_cells(wet, wet_count, projection, ground_gain)
                        _shade_cells(layer, wet, wet_count, texels, levels, colours)
                        wet_count = 0
        wet_count = _collect_cells(outline, count, surface, level, wet, wet_count)
        if wet_count > _CAPACITY // 2 or i == len(drops) - 1:
            _trace_cells(wet, wet_count, projection, ground_gain)
            _shade_cells(layer, wet, wet_count, texels, levels, colours)
            wet_count = 0


@compile_kernel
def _collect_cells(
    cells: Array, count: int, surface: _Surface, level: int, wet: Array, wet_count: int
) -> int:
    """Append to `wet` the cells that the drop covers, with their normals. Returns its new count."""
    second, third, fifth = surface.harmonics
    for i in range(-(-count // _VECTOR_WIDTH) * _VECTOR_WIDTH):
        dx, dy, taper = cells[_DX + i], cells[_DY + i], cells[_TAPER + i]
        distance = np.sqrt(dx * dx + dy * dy + np.float32(1e-9))
        cosine, sine = dx * (_ONE / distance), dy * (_ONE / distance)
        direction = np.complex64(complex(cosine, sine))
        doubled = direction * direction
        ripple = (doubled * (second + direction * (third + fifth * doubled))).real
        edge = surface.radius * taper * (_ONE + ripple)
        cells[_ALPHA + i] = surface.opacity * min(edge - distance + _HALF, _ONE)
        # Gravity steepens a drop's lower side and flattens its upper side.
        radial = min(distance / (edge + np.float32(1e-6)), _ONE)
        slope = surface.edge_slope * radial * (_ONE + np.float32(0.15) * surface.sag * sine)
        slope = min(slope * max(taper, np.float32(0.75)), np.float32(0.98))
        cells[_U + i], cells[_V + i] = slope * cosine, slope * sine
        cells[_SILT + i] = np.float32(12) * surface.mud * (np.float32(1.05) - radial * radial)
    for i in range(count):
        for section in (_COLUMN, _ROW, _ALPHA, _U, _V, _SILT):
            wet[np.uint64(section + wet_count)] = cells[section + i]
        wet[np.uint64(_LEVEL + wet_count)] = level
        wet_count += cells[_ALPHA + i] > 0
    return wet_count


@compile_kernel
def _trace_cells(cells: Array, count: int, projection: Projection, ground_gain: float) -> None:
    """Replace each cell's normal by the point of the scene that it shows, and set its weights."""
    centre_x, centre_y = np.float32(projection.centre_x), np.float32(projection.centre_y)
    inverse_focal = np.float32(1 / projection.focal_length)
    depth = np.float32(projection.depth_fraction)
    u_scale = np.float32(projection.focal_length / projection.image_width)
    v_scale = np.float32(projection.focal_length / projection.image_height)
    sky_scale = np.float32(2 * projection.image_height / projection.image_width * (ground_gain > 0))
    outside_gain, falloff = np.float32(ground_gain), np.float32(5 if ground_gain else 1e6)
    is_indoors = np.float32(ground_gain == 0)
    # Two short loops pipeline better than one long one.
    padded_count = -(-count // _VECTOR_WIDTH) * _VECTOR_WIDTH
    for i in range(padded_count):
        tan_x = (cells[_COLUMN + i] - centre_x) * inverse_focal
        tan_y = (cells[_ROW + i] - centre_y) * inverse_focal
        out_x, out_y, transmittance = refract_ray(tan_x, tan_y, cells[_U + i], cells[_V + i])
        cells[_U + i] = (tan_x + depth * (out_x - tan_x)) * u_scale + _HALF
        cells[_V + i] = (tan_y + depth * (out_y - tan_y)) * v_scale + _HALF
        cells[_SCENE + i] = transmittance
    for i in range(padded_count):
        u, v, transmittance = cells[_U + i], cells[_V + i], cells[_SCENE + i]
        # Outdoors, the scene is mirrored to the sides, continues below and fades into the sky.
        sky = min(max(-v * sky_scale, _ZERO), _ONE)
        outside = max(abs(u - _HALF), v - _HALF, (_HALF - v) * is_indoors) - _HALF
        gain = _ONE + (outside_gain - _ONE) * min(max(falloff * outside, _ZERO), _ONE)
        cells[_U + i] = min(abs(u - _TWO * np.floor(_HALF * u + _HALF)), _ONE)
        cells[_V + i] = min(max(v, _ZERO), _ONE)
        cells[_SCENE + i] = transmittance * (_ONE - sky) * gain
        cells[_SKY + i], cells[_RIM + i] = transmittance * sky, _ONE - transmittance


@compile_kernel
def _shade_cells(
    layer: Array,
    cells: Array,
    count: int,
    texels: Array,
    levels: Array,
    colours: Array,
) -> None:
    for i in range(count):
        alpha, silt_depth = cells[_ALPHA + i], cells[_SILT + i]
        is_magnified, level = cells[_LEVEL + i] < 0, np.uint32(max(cells[_LEVEL + i], _ZERO))
        offset, width, height = levels[level, OFFSET], levels[level, WIDTH], levels[level, HEIGHT]
        max_x, max_y = np.float32(width) - _EDGE, np.float32(height) - _EDGE
        # Unsigned indices spare the test for negative ones.
        row, column = np.uint32(cells[_ROW + i]), np.uint32(cells[_COLUMN + i])
        x, y = cells[_U + i] * max_x, cells[_V + i] * max_y
        if not is_magnified:
            texel = offset + 3 * (np.int32(y + _HALF) * width + np.int32(x + _HALF))
            red, green, blue = _read_texel(texels, texel)
        else:
            red, green, blue = _interpolate_texels(texels, width, x, y)
        scene, sky, rim = cells[_SCENE + i], cells[_SKY + i], cells[_RIM + i]
        red = scene * red + sky * colours[0, 0] + rim * colours[1, 0]
        green = scene * green + sky * colours[0, 1] + rim * colours[1, 1]
        blue = scene * blue + sky * colours[0, 2] + rim * colours[1, 2]
        if silt_depth:  # the Beer-Lambert law; thick mud also scatters little light forwards
            clear = np.exp(-silt_depth)
            scattered = (1 - clear) / (0.7 + 0.3 * silt_depth)
            red = np.float32(clear * red + scattered * SILT_ALBEDO[0] * colours[2, 0])
            green = np.float32(clear * green + scattered * SILT_ALBEDO[1] * colours[2, 1])
            blue = np.float32(clear * blue + scattered * SILT_ALBEDO[2] * colours[2, 2])
        layer[0, row, column] += alpha * (red - layer[0, row, column])
        layer[1, row, column] += alpha * (green - layer[1, row, column])
        layer[2, row, column] += alpha * (blue - layer[2, row, column])
        layer[3, row, column] += alpha * (_ONE - layer[3, row, column])


@compile_kernel
def _read_texel(texels: Array, index: np.int32) -> tuple[np.float32, np.float32, np.float32]:
    return texels[np.uint64(index)], texels[np.uint64(index + 1)], texels[np.uint64(index + 2)]


@compile_kernel
def _interpolate_texels(
    texels: Array, width: int, x: np.float32, y: np.float32
) -> tuple[np.float32, np.float32, np.float32]:
    left, top = np.int32(x), np.int32(y)
    index, right_weight, lower_weight = 3 * (top * width + left), x - np.floor(x), y - np.floor(y)
    red = green = blue = _ZERO
    for offset, weight in (
        (0, (_ONE - right_weight) * (_ONE - lower_weight)),
        (3, right_weight * (_ONE - lower_weight)),
        (3 * width, (_ONE - right_weight) * lower_weight),
        (3 * width + 3, right_weight * lower_weight),
    ):
        texel = _read_texel(texels, index + offset)
        red, green, blue = (
            red + weight * texel[0],
            green + weight * texel[1],
            blue + weight * texel[2],
        )
    return red, green, blue


@compile_kernel
def _hash_to_complex(seed: float, amplitude: float) -> np.complex64:
    return np.complex64(amplitude * complex(_get_wave(seed), _get_wave(1.9 * seed)))


@compile_kernel
def _get_wave(cycles: float) -> float:
    """Return a parabolic approximation of sin(2 pi `cycles`)."""
    phase = cycles - np.floor(cycles + 0.5)
    return float(8 * phase * (1 - 2 * abs(phase)))


@compile_kernel
def _get_norm(value: np.complex64) -> float:
    return math.sqrt(value.real**2 + value.imag**2)

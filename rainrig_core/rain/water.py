"""Drops on a pane: deposition, coalescence, sliding and evaporation. Units are mm and seconds."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rainrig_core.media import Array
from rainrig_core.rain.compilation import compile_kernel
from rainrig_core.rain.random_stream import draw_seed, hash_to_normal, hash_to_uniforms

# A drop is a row of these columns, which simulated runs store. It is a spherical cap with the
# contact ANGLE in radians, and a TAIL above it if it has been sliding. SHAPE seeds its outline,
# and MUD is its fraction of silt.
X, Y, VOLUME, ANGLE, TAIL, SHAPE, MUD = range(7)
COLUMN_COUNT = 7

_WEIGHT_PER_TENSION = 0.136  # density * g / surface tension of water, per mm²
_HYSTERESIS = 0.35  # cos(receding angle) - cos(advancing angle), which pins the contact line
_SLIDE_MM_S = 25.0  # at twice the weight that starts a drop sliding
_EVAPORATION_MM2_S = 0.002  # volume lost per second and per mm of radius, in humid air
_TAIL_LIFETIME_S = 1.5
_BEAD_VOLUME_FRACTION = 0.012
_MAX_BEAD_COUNT = 12  # per drop and step
_MIN_VOLUME_MM3 = 0.0005
_EXIT_MARGIN_MM = 4.0


@dataclass(frozen=True)
class Pane:
    width_mm: float
    height_mm: float
    tilt_deg: float = 20.0
    """From the vertical."""
    evaporation_factor: float = 1.0
    """The evaporation rate relative to that in still, humid air."""


class DensityWave(NamedTuple):
    """A sinusoidal variation of the drop density across the pane."""

    amplitude: float = 0.0
    """Relative to the mean density, from 0 to 1."""
    cycles_x: float = 0.7
    cycles_y: float = 0.4
    phase: float = 0.0


@dataclass(frozen=True)
class Shower:
    """The distribution of the drops that land on the pane."""

    drops_per_cm2_s: float
    radius_mm: float
    """The median radius on the glass."""
    x_range: tuple[float, float] = (0.0, 1.0)
    """The part of the pane's width that is wetted."""
    mud: float = 0.0
    """At 1, most drops are opaque."""
    radius_sigma: float = 0.45
    """The standard deviation of the radius's logarithm."""
    contact_angle_deg: float = 52.5
    """The mean. Each drop's angle is within a third of it."""
    density_wave: DensityWave = DensityWave()


def create_no_drops() -> Array:
    return np.zeros((0, COLUMN_COUNT))


@compile_kernel
def compute_cap_volume(radius: float, angle: float) -> float:
    # The Padé approximant of tan(angle / 2), which is the cap's height over its radius.
    slope = angle * (60 - angle * angle) / (120 - 12 * angle * angle)
    return math.pi / 6 * radius**3 * slope * (3 + slope * slope)


@compile_kernel
def compute_radii(drops: Array) -> Array:
    """Return the radius of each drop's footprint."""
    radii = np.empty(len(drops))
    for i in range(len(drops)):
        cube = drops[i, VOLUME] / compute_cap_volume(1.0, drops[i, ANGLE])
        radii[i] = np.float32(cube) ** np.float32(1 / 3)
    return radii


@compile_kernel
def compute_load(volume: float, radius: float, tilt_deg: float) -> float:
    """Return a drop's weight along the pane over its pinning force (Furmidge's relation).

    The drop slides if this exceeds 1.
    """
    gravity = _WEIGHT_PER_TENSION * math.cos(math.radians(tilt_deg))
    return gravity / (2 * _HYSTERESIS) * volume / radius


def deposit_drops(shower: Shower, pane: Pane, seconds: float, rng: np.random.Generator) -> Array:
    """Return the drops that land in `seconds`."""
    (left, right), wave = shower.x_range, shower.density_wave
    area_cm2 = (right - left) * pane.width_mm * pane.height_mm / 100
    count = rng.poisson(shower.drops_per_cm2_s * area_cm2 * seconds * (1 + wave.amplitude))
    bounds = left * pane.width_mm, 0, right * pane.width_mm, pane.height_mm
    return scatter_drops(count, bounds, shower, rng, wave)


def scatter_drops(
    count: int,
    bounds: tuple[float, float, float, float],
    shower: Shower,
    rng: np.random.Generator,
    wave: DensityWave = DensityWave(),
) -> Array:
    """Return `count` drops inside (left, top, right, bottom), less those that `wave` rejects."""
    sizes = shower.radius_mm, shower.radius_sigma, math.radians(shower.contact_angle_deg)
    settings = np.array([*bounds, *wave, *sizes, shower.mud], float)
    return _scatter_drops(count, settings, draw_seed(rng))


@compile_kernel
def _scatter_drops(count: int, settings: Array, seed: int) -> Array:
    left, top, right, bottom, amplitude, cycles_x, cycles_y, phase = settings[:8]
    median_radius, radius_sigma, mean_angle, mud = settings[8:]
    drops, drop_count = np.zeros((count, COLUMN_COUNT)), 0
    for counter in range(seed, seed + 4 * count, 4):
        x, y, threshold, _ = hash_to_uniforms(counter)
        density = np.sin(np.float32(2 * math.pi * (cycles_x * x + cycles_y * y) + phase))
        if threshold * (1 + amplitude) >= 1 + amplitude * density:
            continue
        angle_quantile, shape, _, _ = hash_to_uniforms(counter + 1)
        angle = min(mean_angle * (2 + 2 * angle_quantile) / 3, math.pi / 2)
        radius = median_radius * np.exp(
            np.float32(radius_sigma * min(hash_to_normal(counter + 2), 3))
        )
        drops[drop_count, X] = left + (right - left) * x
        drops[drop_count, Y] = top + (bottom - top) * y
        drops[drop_count, VOLUME] = compute_cap_volume(radius, angle)
        drops[drop_count, ANGLE], drops[drop_count, SHAPE] = angle, shape
        if mud:
            drops[drop_count, MUD] = min(mud * math.exp(hash_to_normal(counter + 3) - 0.7), 1)
        drop_count += 1
    return drops[:drop_count]


def create_smears(count: int, pane: Pane, rng: np.random.Generator) -> Array:
    """Return broad, thin films of water, such as a wiper leaves."""
    smears = np.zeros((count, COLUMN_COUNT))
    for smear, (size, x, y, angle, tail, shape) in zip(
        smears, rng.random((count, 6)).tolist(), strict=True
    ):
        radius = (0.03 + 0.07 * size) * max(pane.width_mm, pane.height_mm)
        angle = math.radians(2 + 7 * angle)
        volume = compute_cap_volume(radius, angle)
        smear[:MUD] = x * pane.width_mm, y * pane.height_mm, volume, angle, 5 * radius * tail, shape
    return smears


def advance_drops(drops: Array, pane: Pane, seconds: float, rng: np.random.Generator) -> Array:
    """Return the drops `seconds` later. Water leaves only by evaporation or at the bottom edge."""
    size = float(pane.width_mm), float(pane.height_mm)
    evaporation_mm2 = _EVAPORATION_MM2_S * pane.evaporation_factor * seconds
    return _advance_drops(
        drops.copy(), size, float(pane.tilt_deg), float(seconds), evaporation_mm2, draw_seed(rng)
    )


@compile_kernel
def _advance_drops(
    drops: Array,
    pane_size: tuple[float, float],
    tilt_deg: float,
    seconds: float,
    evaporation_mm2: float,
    seed: int,
) -> Array:
    """Merge, slide and evaporate `drops`. Returns those that remain, and the beads they shed."""
    radii, distances = compute_radii(drops), np.empty(len(drops))
    for i in range(len(drops)):
        excess_load = compute_load(drops[i, VOLUME], radii[i], tilt_deg) - 1
        distances[i] = _SLIDE_MM_S * seconds * min(max(excess_load, 0.0), 3.0)
    coalesce_drops(drops, radii, distances, pane_size[0], pane_size[1])

    tail_decay, exit_y = math.exp(-seconds / _TAIL_LIFETIME_S), pane_size[1] + _EXIT_MARGIN_MM
    beads = np.empty((_MAX_BEAD_COUNT * np.count_nonzero(distances), COLUMN_COUNT))
    drop_count = bead_count = 0
    for i in range(len(drops)):
        radius, distance, volume = radii[i], distances[i], drops[i, VOLUME]
        if volume == 0:
            continue
        if distance > 0:
            counter = seed + (_MAX_BEAD_COUNT + 1) * i
            expected_count = distance / (1.5 * radius) + hash_to_uniforms(counter)[0]
            for bead in range(min(int(expected_count), _MAX_BEAD_COUNT)):
                across, along, size, shape = hash_to_uniforms(counter + 1 + bead)
                beads[bead_count, X] = drops[i, X] + 0.7 * radius * (across - 0.5)
                beads[bead_count, Y] = drops[i, Y] + distance * along - 1.5 * radius
                beads[bead_count, VOLUME] = volume * _BEAD_VOLUME_FRACTION * (0.2 + 1.6 * size)
                beads[bead_count, ANGLE], beads[bead_count, MUD] = drops[i, ANGLE], drops[i, MUD]
                beads[bead_count, TAIL], beads[bead_count, SHAPE] = 0, shape
                drops[i, VOLUME] -= beads[bead_count, VOLUME]
                bead_count += beads[bead_count, Y] < exit_y
            drops[i, X] += 0.08 * distance * math.sin(drops[i, Y] / 4 + 40 * drops[i, SHAPE])
            drops[i, Y] += distance
        drops[i, TAIL] = drops[i, TAIL] * tail_decay + distance
        drops[i, VOLUME] -= evaporation_mm2 * radius * (1 - drops[i, MUD])
        if drops[i, VOLUME] > _MIN_VOLUME_MM3 and drops[i, Y] - drops[i, TAIL] < exit_y:
            for column in range(COLUMN_COUNT):
                drops[drop_count, column] = drops[i, column]
            drop_count += 1
    return np.concatenate((drops[:drop_count], beads[:bead_count]))


@compile_kernel
def coalesce_drops(
    drops: Array, radii: Array, distances: Array, width: float, height: float
) -> None:
    """Merge into each drop the smaller ones that it touches while it slides by its distance.

    A merged drop is left with no volume.
    """
    # A counting sort by grid cell makes each row of neighbouring cells one contiguous range.
    cells_per_mm = math.sqrt((len(drops) + 1) / (width * height))
    column_count, row_count = int(width * cells_per_mm) + 1, int(height * cells_per_mm) + 1
    starts = np.zeros(row_count * column_count + 1, np.uint32)
    cells, order = np.empty(len(drops), np.uint32), np.empty(len(drops), np.uint32)
    for i in range(len(drops)):
        cells[i] = _get_cell(drops[i, Y], cells_per_mm, row_count) * column_count
        cells[i] += _get_cell(drops[i, X], cells_per_mm, column_count)
        starts[cells[i]] += 1
    for cell in range(1, len(starts)):
        starts[cell] += starts[cell - 1]
    for i in range(len(drops)):
        starts[cells[i]] -= 1
        order[starts[cells[i]]] = i

    for i in range(len(drops)):
        if drops[i, VOLUME] == 0:
            continue
        x, y, radius, distance = drops[i, X], drops[i, Y], radii[i], distances[i]
        left = _get_cell(x - 1.8 * radius, cells_per_mm, column_count)
        right = _get_cell(x + 1.8 * radius, cells_per_mm, column_count)
        top = _get_cell(y - 1.8 * radius, cells_per_mm, row_count)
        for row in range(top, _get_cell(y + distance + 1.8 * radius, cells_per_mm, row_count) + 1):
            first_cell = row * column_count
            for position in range(starts[first_cell + left], starts[first_cell + right + 1]):
                j = order[position]
                dx, dy = drops[j, X] - x, drops[j, Y] - y
                dy -= min(max(dy, 0.0), distance)
                touches = dx * dx + dy * dy < (0.9 * (radius + radii[j])) ** 2
                if touches & (radii[j] <= radius) & (drops[j, VOLUME] > 0) & (j != i):
                    drops[i, VOLUME] += drops[j, VOLUME]
                    weight = drops[j, VOLUME] / drops[i, VOLUME]
                    drops[i, X] += weight * dx
                    drops[i, Y] += weight * dy
                    drops[i, MUD] += weight * (drops[j, MUD] - drops[i, MUD])
                    drops[j, VOLUME] = 0


@compile_kernel
def _get_cell(position_mm: float, cells_per_mm: float, cell_count: int) -> int:
    return min(max(int(position_mm * cells_per_mm), 0), cell_count - 1)

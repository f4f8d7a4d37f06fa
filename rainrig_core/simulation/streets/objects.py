"""Street objects. Each function draws one object at (x, z), in metres."""

import numpy as np

from rainrig_core.simulation.streets.canvas import Billboard, Canvas

_CAR_COLOURS = (
    (170, 30, 35),
    (30, 60, 150),
    (215, 215, 220),
    (28, 28, 34),
    (20, 110, 130),
    (200, 120, 30),
)
_CLOTHING_COLOURS = ((190, 40, 90), (90, 50, 150), (225, 190, 60), (40, 130, 190), (220, 90, 40))
_SKIN_COLOURS = ((225, 175, 145), (170, 115, 85), (110, 75, 55))
_TYRE_COLOUR = (18, 18, 20)


def draw_car(canvas: Canvas, x: float, z: float) -> None:
    rear, paint = Billboard(canvas, "car", x, z), canvas.choose_colour(*_CAR_COLOURS)
    half_width, roof = canvas.rng.uniform(0.85, 1.0), canvas.rng.uniform(1.4, 1.85)
    glass, beltline = canvas.choose_colour((45, 60, 75)), roof * 0.62
    if abs(x) > half_width:
        flank, inward = x - np.sign(x) * half_width, np.sign(x) * 0.2
        canvas.draw_side_rectangle("car", glass, flank + inward, (beltline, roof), (z, z + 2.8))
        canvas.draw_side_rectangle("car", paint * 0.8, flank, (0.25, beltline), (z, z + 4.2))
        canvas.draw_side_rectangle("car", _TYRE_COLOUR, flank, (0, 0.55), (z + 3, z + 3.6))
    for colour, inset in ((paint, 0.0), (glass, 0.1)):
        low, high = half_width - inset, half_width - 0.25 - inset
        rear.draw_polygon(
            colour, [(-low, beltline), (low, beltline), (high, roof - inset), (-high, roof - inset)]
        )
    for side in (-1, 1):
        rear.draw_rectangle(_TYRE_COLOUR, 0.3, 0, 0.4, x_offset=side * (half_width - 0.2))
    rear.draw_rectangle(paint, 2 * half_width, 0.25, beltline)
    for side in (-1, 1):
        rear.draw_rectangle(
            (220, 40, 30),
            0.35,
            beltline - 0.3,
            beltline - 0.12,
            x_offset=side * (half_width - 0.22),
        )
    rear.draw_rectangle((225, 225, 205), 0.5, 0.42, 0.54)


def draw_person(canvas: Canvas, x: float, z: float) -> None:
    body, height = Billboard(canvas, "person", x, z), canvas.rng.uniform(1.55, 1.95)
    trousers, stride = (
        canvas.choose_colour((35, 45, 90), (60, 35, 50)),
        canvas.rng.uniform(0.1, 0.25),
    )
    for side in (-1, 1):
        foot, hip = side * stride, height * 0.52
        body.draw_polygon(trousers, [(foot - 0.1, 0), (foot + 0.1, 0), (0.22, hip), (-0.22, hip)])
    body.draw_rectangle(
        canvas.choose_colour(*_CLOTHING_COLOURS), 0.58, height * 0.48, height * 0.86
    )
    body.draw_disc(canvas.choose_colour(*_SKIN_COLOURS), 0.14, height * 0.92)


def draw_tree(canvas: Canvas, x: float, z: float) -> None:
    rng, plant = canvas.rng, Billboard(canvas, "vegetation", x, z)
    green, crown = (
        canvas.choose_colour((60, 105, 45), (45, 85, 50), (85, 115, 40)),
        rng.uniform(1.2, 2.3),
    )
    centre = rng.uniform(1.8, 2.8) + crown
    plant.draw_rectangle(canvas.choose_colour((70, 52, 36)), 0.4, 0, centre)
    for right, up in rng.normal(0, 0.45 * crown, (12, 2)):
        plant.draw_disc(
            green * rng.uniform(0.75, 1.2), crown * rng.uniform(0.3, 0.6), centre + up, right
        )


def draw_pole(canvas: Canvas, x: float, z: float, height: float = 7.0) -> None:
    steel = canvas.choose_colour((62, 70, 84), spread=6)
    Billboard(canvas, "pole", x, z).draw_rectangle(steel, canvas.rng.uniform(0.2, 0.3), 0, height)


def draw_traffic_sign(canvas: Canvas, x: float, z: float) -> None:
    height, radius = canvas.rng.uniform(2.5, 3.1), canvas.rng.uniform(0.5, 0.75)
    draw_pole(canvas, x, z, height)
    face, sides = Billboard(canvas, "traffic sign", x, z), int(canvas.rng.choice([3, 4, 12]))
    face.draw_disc(
        canvas.choose_colour((215, 30, 30), (20, 80, 210), (240, 205, 20)), radius, height, 0, sides
    )
    face.draw_disc((240, 240, 235), radius * 0.45, height, 0, sides)


def draw_traffic_light(canvas: Canvas, x: float, z: float) -> None:
    draw_pole(canvas, x, z, 3)
    head, lit = Billboard(canvas, "traffic light", x, z), canvas.rng.integers(3)
    head.draw_rectangle(canvas.choose_colour((25, 30, 24), spread=4), 0.7, 2.6, 4.3)
    for lamp, colour in enumerate(((40, 240, 130), (255, 190, 30), (255, 50, 40))):
        head.draw_disc(np.array(colour) * (1 if lamp == lit else 0.35), 0.2, 2.95 + 0.5 * lamp)


def draw_building(canvas: Canvas, x: float, z: float, length: float) -> None:
    rng = canvas.rng
    wall = canvas.choose_colour((190, 165, 130), (160, 100, 80), (205, 195, 175), (150, 135, 125))
    glass, height, outward = canvas.choose_colour((70, 85, 100)), rng.uniform(6, 17), np.sign(x)
    front = Billboard(canvas, "building", x, z)
    front.draw_rectangle(wall * 0.85, 14, 0, height, x_offset=7 * outward)
    canvas.draw_side_rectangle("building", wall, x, (0, height), (z, z + length))
    spacing = rng.uniform(2.4, 3.4)
    for sill in np.arange(1.2, height - 2, 3.1) if z < 70 else ():
        for start in np.arange(1, min(length, 14) - 1.5, spacing):
            canvas.draw_side_rectangle(
                "building", glass, x, (sill, sill + 1.5), (z + start, z + start + 1.3)
            )
            front.draw_rectangle(
                glass * 0.85, 1.3, sill, sill + 1.5, x_offset=(start + 0.7) * outward
            )

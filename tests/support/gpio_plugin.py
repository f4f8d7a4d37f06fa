"""A third party's valve and wiper. Each GPIO line is a file that holds 0 or 1."""

from pathlib import Path

from rainrig_core import Accessory, GuardedSprayer, Settings, hookimpl


def write_line(path, is_high):
    with path.open("r+") as line:
        line.write(str(int(is_high)))


class GpioValve(GuardedSprayer):
    """A solenoid valve."""

    def __init__(self, *, line: Path) -> None:
        self._line = line

    def start_flow(self, burst):
        write_line(self._line, True)

    def stop_flow(self):
        write_line(self._line, False)


class WiperSettings(Settings):
    running: bool = False


class GpioWiper(Accessory):
    """A wiper motor."""

    def __init__(self, *, line: Path) -> None:
        self._line = line

    def attach(self, bench):
        self._clock = bench.clock

    def apply_settings(self, settings: WiperSettings):
        write_line(self._line, settings.running)

    def wipe_glass(self):
        write_line(self._line, True)
        self._clock.sleep(0.1)
        write_line(self._line, False)

    def close(self):
        write_line(self._line, False)


@hookimpl
def rainrig_sprayers():
    return {"gpio_valve": GpioValve}


@hookimpl
def rainrig_accessories():
    return {"gpio_wiper": "tests.support.gpio_plugin:GpioWiper"}

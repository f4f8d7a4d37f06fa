"""Drivers for real devices, registered as any third party's are."""

from rainrig_core import hookimpl


@hookimpl
def rainrig_cameras() -> dict[str, str]:
    return {"gphoto2": f"{__name__}.dslr.camera:Dslr", "webcam": f"{__name__}.webcam:Webcam"}


@hookimpl
def rainrig_displays() -> dict[str, str]:
    return {"monitor": f"{__name__}.monitor:Monitor"}


@hookimpl
def rainrig_sprayers() -> dict[str, str]:
    return {
        "arduino": f"{__name__}.arduino.sprayer:ArduinoSprayer",
        "manual": f"{__name__}.manual:ManualSprayer",
        "scpi": f"{__name__}.scpi.sprayer:ScpiSprayer",
    }


@hookimpl
def rainrig_accessories() -> dict[str, str]:
    return {
        "arduino_pin": f"{__name__}.arduino.accessories:ArduinoPin",
        "arduino_wiper": f"{__name__}.arduino.accessories:ArduinoWiper",
    }

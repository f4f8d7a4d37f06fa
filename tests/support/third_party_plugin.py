"""The `--plugin` entry file, so that tests and runs share one `third_party_rig.RigState`."""

from tests.support.third_party_rig import rainrig_cameras, rainrig_displays, rainrig_sprayers

__all__ = ["rainrig_cameras", "rainrig_displays", "rainrig_sprayers"]

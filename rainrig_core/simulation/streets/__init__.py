"""Street scenes, drawn together with their labels."""

from rainrig_core.simulation.streets.scene import draw_street

__all__ = ["draw_street"]

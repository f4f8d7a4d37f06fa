import pytest

from rainrig_core import plan


@pytest.mark.parametrize(
    ("spray", "seconds_per_frame"),
    [
        ("null", 1.5),
        ("{regime: random}", 1.5 * 9 / 8),
        ("{regime: coverage, coverage: {min: 0.2, max: 0.3}}", 1.5 * 2),
        ("{regime: bursts, hold_frames: 4, burst_s: 3, pause_s: 1}", 1.5 * 5 / 4 + 1),
    ],
)
def test_plan_counts_the_probe_shots_of_a_wet_pass(recipe, spray, seconds_per_frame):
    setting = (
        "passes=[{name: only}]" if spray == "null" else f"passes=[{{name: only, spray: {spray}}}]"
    )
    small, large = (plan(recipe, settings=[setting], limit=limit) for limit in (5, 9))
    assert (large["hours"] - small["hours"]) * 3600 == pytest.approx(
        (large["frames"] - small["frames"]) * seconds_per_frame
    )
    assert large["frames"] > small["frames"]

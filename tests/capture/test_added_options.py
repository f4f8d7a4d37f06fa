"""Resuming and merging across releases that differ in their options."""

import json
from pathlib import Path

import pytest

from rainrig_core import InputError, merge
from rainrig_core.recipe.loading import load_experiment
from rainrig_core.storage.resume_validation import list_differences


def remove_rain_options(run_directory, *names):
    """Rewrite the protocol as a release without these options would have stored it."""
    path = Path(run_directory, "run.json")
    manifest = json.loads(path.read_text())
    del manifest["protocol"]["defaults"]
    for name in names:
        del manifest["protocol"]["passes"]["rainy"]["rain"][name]
    path.write_text(json.dumps(manifest))


def test_the_default_of_an_added_weather_option_is_that_of_the_preset(run_recipe, output_directory):
    passes = "passes=[{name: rainy, rain: {preset: window}}]"
    run_recipe(passes, limit=1, until="capture")
    remove_rain_options(output_directory, "focus")
    with pytest.raises(InputError, match=r"rain.focus: was \[0.85, 1.0\], is now \[0"):
        run_recipe(passes, "passes.rainy.rain.focus=0", limit=2, until="capture")
    assert run_recipe(passes, limit=2, until="capture").complete


def test_shards_merge_only_if_an_added_option_has_its_default(run_recipe):
    passes = "passes=[{name: rainy, rain: {preset: drizzle}}]"
    run_recipe(passes, shard="1/2", out="old")
    remove_rain_options("old", "focus")
    run_recipe(passes, shard="2/2", out="default")
    run_recipe(passes, "passes.rainy.rain.focus=0.5", shard="2/2", out="changed")
    for shards in (["old", "changed"], ["changed", "old"]):
        with pytest.raises(InputError, match="passes.rainy.rain.focus"):
            merge(shards, out="merged")
    assert merge(["old", "default"], out="merged")["missing"] == 0


def test_an_added_or_removed_key_of_a_mapping_option_is_a_change(recipe):
    stored, current = (
        load_experiment(recipe, settings=[f"rig.camera={{use: gphoto2, settings: {raw}}}"]).protocol
        for raw in ("{a: 'On'}", "{b: 'On'}")
    )
    assert list(list_differences("rig", stored["rig"], current["rig"], current["defaults"])) == [
        "rig.camera.settings.a: was On, is now absent",
        "rig.camera.settings.b: was absent, is now On",
    ]

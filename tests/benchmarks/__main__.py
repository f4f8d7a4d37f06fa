"""`python -m tests.benchmarks [NAME ...]` measures the figures that the docs give."""

import json
import subprocess
import sys
import tempfile
from contextlib import chdir

from tests.benchmarks import (
    batch_commands,
    capture_accuracy,
    capture_rate,
    cluster,
    comparison,
    detection,
    dslr_rate,
    effects,
    fidelity,
    intervals,
    models,
    quality,
    scale,
    scores,
    simulator,
    throughput,
    training,
    video,
)

COMPARISONS = {
    "rain": simulator.create_rain_comparisons,
    "derain": models.create_derain_comparisons,
    "segment": models.create_segment_comparisons,
    "clustering": scores.create_clustering_comparisons,
    "training": training.create_recipe_comparisons,
    "evaluate": scores.create_evaluation_comparisons,
    "folders": batch_commands.create_directory_comparisons,
    "video": video.create_video_comparisons,
    "cluster": cluster.create_cluster_comparisons,
}
MEASUREMENTS = {
    "frames": simulator.measure_frame_times,
    "effects": effects.measure_effect_times,
    "throughput": throughput.measure_compact,
    "gan": throughput.measure_pix2pixhd,
    "fidelity": fidelity.measure_dry_fidelity,
    "lens": capture_accuracy.measure_lens_correction,
    "coverage": capture_accuracy.measure_coverage_regime,
    "graycode": fidelity.measure_graycode_errors,
    "tracking": fidelity.measure_tracking_in_rain,
    "fault_recovery": fidelity.measure_fault_recovery,
    "pace": capture_rate.measure_capture_rate,
    "dslr": dslr_rate.measure_dslr_rate,
    "start": scale.measure_startup_time,
    "growth": scale.measure_scaling,
    "large": scale.measure_large_dataset,
    "memory": scale.measure_memory,
    "video_memory": video.measure_video_memory,
    "video_derain": video.score_video_deraining,
    "real_rain": quality.score_real_rain,
    "intervals": intervals.measure_interval_times,
    "detection": detection.measure_detection,
    "likelihood": quality.measure_gmm_likelihood,
}


def run_benchmark(name):
    with tempfile.TemporaryDirectory() as directory, chdir(directory):
        if name in COMPARISONS:
            print(comparison.TABLE_HEADER)
            for row in COMPARISONS[name]():
                print(row.measure_table_row(), flush=True)
        else:
            text = json.dumps(MEASUREMENTS[name]())
            rounded = json.loads(text, parse_float=lambda digits: float(f"{float(digits):.4g}"))
            print(name, json.dumps(rounded, indent=2))


def run_benchmarks(names):
    if unknown_names := [name for name in names if name not in COMPARISONS | MEASUREMENTS]:
        sys.exit(
            f"There is no benchmark '{unknown_names[0]}'. "
            f"Choose from: {', '.join(COMPARISONS | MEASUREMENTS)}."
        )
    if len(names) == 1:
        run_benchmark(names[0])
        return
    for name in names:  # one process per benchmark, so that they share no state
        subprocess.run([sys.executable, "-m", __package__, name], check=True)


if __name__ == "__main__":  # Dask's workers import this module too
    run_benchmarks(sys.argv[1:] or [*COMPARISONS, *MEASUREMENTS])

"""Start-up time, long runs, large datasets and large images, through the command line."""

import json
import subprocess
import time
from datetime import datetime
from functools import partial
from pathlib import Path

from tests.benchmarks import load_images, measure_peak_memory_mb, measure_seconds
from tests.benchmarks.models import create_untrained_model
from tests.support import (
    CLI_COMMAND,
    SMALL_RECIPE,
    make_street_image,
    read_frame_records,
    run_cli,
    write_file,
)


def measure_startup_time():
    """Time the commands that have no baseline, on a small run."""
    recipe = write_file(Path("r.yaml"), SMALL_RECIPE)
    calibrate_s = measure_seconds(lambda: run_cli("calibrate", "simulated", check=True))
    run_cli("run", recipe, check=True)
    commands = [
        ["--help"],
        ["plan", recipe],
        ["status", "runs/r"],
        ["report", "runs/r"],
        ["plugins"],
    ]
    durations_s = {
        arguments[0]: measure_seconds(partial(run_cli, *arguments, check=True), 5)
        for arguments in commands
    }
    return durations_s | {"calibrate": calibrate_s}


def measure_memory():
    photo = write_file(Path("photo.jpg"), next(load_images(1, (6001, 4001))))
    frame = write_file(Path("frame.jpg"), next(load_images(1, (1920, 1080))))
    commands = {
        "compact": ["derain", photo],
        "compact, tiled": ["derain", photo, "--set=working_side=full"],
        "pix2pixhd": [
            "derain",
            photo,
            "--model",
            create_untrained_model("derainer", "pix2pixhd")[1],
        ],
        "hierarchical": ["segment", frame, "--model", "hierarchical"],
    }
    return {
        f"{name}, peak MB": measure_peak_memory_mb(*arguments, "--out", "out")
        for name, arguments in commands.items()
    }


def measure_scaling():
    directory = Path.cwd()
    recipe = write_file(directory / "r.yaml", SMALL_RECIPE)

    def measure_capture(frame_count):
        run_directory = directory / str(frame_count)
        setting = f"--set=dataset={{train: {frame_count // 2}, val: 0}}"
        peak_mb = measure_peak_memory_mb(
            "run", recipe, "--out", run_directory, "--until", "capture", setting
        )
        times = sorted(
            datetime.fromisoformat(record["time"]) for record in read_frame_records(run_directory)
        )
        assert len(times) == frame_count
        return {
            "ms_per_frame_at_the_end": (times[-1] - times[-401]).total_seconds() / 0.4,
            "peak_mb": peak_mb,
        }

    return {f"{frame_count} frames": measure_capture(frame_count) for frame_count in (1000, 10_000)}


def measure_large_dataset():
    """Measure the time to the first new frame with 100,000 images, excluding calibration."""
    directory = Path.cwd()
    count, run_directory = 100_000, directory / "run"
    data = write_file(directory / "one.png", make_street_image(0, (64, 32))).read_bytes()
    for index in range(count):
        path = directory / f"data/{index // 1000:03d}/{index:06d}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
    recipe = write_file(
        directory / "r.yaml",
        "dataset: {use: folder, root: data}\nrig: simulated_small\npasses: [{name: clear}]",
    )
    run_cli("calibrate", recipe, "--out", run_directory, check=True)
    log = run_directory / "frames.jsonl"

    def run_until_new_frame():
        size = log.stat().st_size if log.exists() else 0
        with subprocess.Popen(
            [*CLI_COMMAND, "run", recipe, "--out", run_directory], stderr=subprocess.DEVNULL
        ) as process:
            while not (log.exists() and log.stat().st_size > size):
                assert process.poll() is None
                time.sleep(0.01)
            process.kill()

    start_s = measure_seconds(run_until_new_frame)
    _write_synthetic_frames(directory, run_directory, count - 100)
    return {
        "start_s": start_s,
        "resume_near_the_end_s": measure_seconds(run_until_new_frame),
        "status_s": measure_seconds(lambda: run_cli("status", run_directory, check=True)),
        "report_s": measure_seconds(lambda: run_cli("report", run_directory, check=True)),
    }


def _write_synthetic_frames(directory, run_directory, count):
    """Copy the first frame and its records for `count` images, which are all identical."""
    frame = read_frame_records(run_directory)[0]
    source = json.loads((run_directory / "sources.jsonl").read_text().partition("\n")[0])
    frame_bytes = (run_directory / "frames/clear/folder" / frame["id"]).read_bytes()
    with (
        (run_directory / "frames.jsonl").open("w") as frames,
        (run_directory / "sources.jsonl").open("w") as sources,
    ):
        for path in sorted(directory.glob("data/*/*"))[:count]:
            sample_id, file_stat = path.relative_to(directory / "data").as_posix(), path.stat()
            stamp = f"{file_stat.st_size}:{file_stat.st_mtime_ns}:{file_stat.st_ctime_ns}"
            print(json.dumps(frame | {"id": sample_id}), file=frames)
            print(json.dumps(source | {"id": sample_id, "stamp": stamp}), file=sources)
            (run_directory / "frames/clear/folder" / sample_id).parent.mkdir(exist_ok=True)
            (run_directory / "frames/clear/folder" / sample_id).write_bytes(frame_bytes)

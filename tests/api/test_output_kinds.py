"""The `output` argument of `segment_files` and `detect_files`."""

import pytest

from rainrig_core import InputError, detect_files, segment_files


@pytest.mark.parametrize(
    ("process_files", "output", "expected_hint"),
    [
        (segment_files, "colors", "Did you mean 'colours'"),
        (detect_files, "ids", "Choose from: json, overlay"),
    ],
)
def test_unknown_output_is_refused_with_a_hint(process_files, output, expected_hint):
    with pytest.raises(InputError, match=f"There is no output '{output}'. {expected_hint}"):
        process_files("photos", "results", "onnx", output=output)

import pytest

from rainrig_core import PictureError, Progress
from rainrig_core.data.error_collection import SkippedImages, map_collecting_errors, raise_error
from rainrig_core.models.prediction_loop import predict_items
from tests.support import RecordingProgress


def read_name(name):
    if name.startswith("bad"):
        raise PictureError(f"{name} is truncated.")
    return name.upper()


def test_a_skipped_image_is_reported_once_and_not_retried(mocker):
    progress, read = RecordingProgress(), mocker.Mock(side_effect=read_name)
    skipped = SkippedImages(progress)
    for _ in range(2):
        assert skipped.map_readable_records(read, ["a", "bad", "c"], "") == {"a": "A", "c": "C"}
    assert progress.warnings == ["Skipping bad. bad is truncated."]
    assert read.call_count == 5


def test_other_exceptions_are_not_collected():
    errors = {}
    with pytest.raises(ZeroDivisionError):
        map_collecting_errors(lambda value: 1 / value, [1, 0], errors.__setitem__, Progress(), "")
    assert errors == {}


def test_the_prediction_loop_keeps_outputs_aligned_after_an_unreadable_input():
    outputs, errors = {}, {}
    arguments = (["a", "bad", "c"], read_name, lambda text: text * 2, outputs.__setitem__)
    assert predict_items(*arguments, Progress(), "", on_error=errors.__setitem__) == 2
    assert (outputs, list(errors)) == ({"a": "AA", "c": "CC"}, ["bad"])
    with pytest.raises(PictureError, match="bad is truncated"):
        predict_items(*arguments, Progress(), "", on_error=raise_error)

from contextlib import closing

import pytest

from rainrig_core.media import encode_image
from rainrig_drivers.dslr.camera import Dslr
from tests.support import make_street_image
from tests.support.emulators import BoardEmulator, VirtualDslr, build_board_emulator, start_x_server


@pytest.fixture(scope="session")
def _x_server():
    return start_x_server((640, 360))


@pytest.fixture
def screen(_x_server, monkeypatch):
    monkeypatch.setenv("DISPLAY", _x_server)
    return _x_server


@pytest.fixture(scope="session")
def _built_board(tmp_path_factory):
    return build_board_emulator(tmp_path_factory.mktemp("board"))


@pytest.fixture
def board(_built_board, tmp_path):
    with closing(BoardEmulator(_built_board, tmp_path, is_stepped=True)) as board:
        yield board


@pytest.fixture
def real_time_board(_built_board, tmp_path):
    with closing(BoardEmulator(_built_board, tmp_path, is_stepped=False)) as board:
        yield board


@pytest.fixture
def dslr(tmp_path, monkeypatch):
    pytest.importorskip("gphoto2")
    dslr = VirtualDslr(tmp_path / "card")
    dslr.load_jpeg(encode_image(make_street_image(0), ".jpg"))
    for name, value in dslr.environment.items():
        monkeypatch.setenv(name, value)
    return dslr


@pytest.fixture
def open_camera(mocker):
    """Opens the `gphoto2` driver on a mock session."""

    def open_camera(session, **options):
        mocker.patch("rainrig_drivers.dslr.camera._start_session_process", return_value=session)
        mocker.patch("rainrig_drivers.dslr.settings._APPLY_TIMEOUT_S", 0)
        camera = Dslr(**{"serial": "1", "iso": 100} | options)
        camera.open()
        return camera

    return open_camera

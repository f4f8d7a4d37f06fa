"""The process that runs a `GuardedSprayer`'s hardware calls. The guard replaces it if it hangs."""

import faulthandler
import importlib
import importlib.util
import pickle
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from rainrig_core.devices.child_process import serve_until_terminated
from rainrig_core.devices.guarded_sprayer import DRIVER_CALL_TIMEOUT_S, GuardedSprayer
from rainrig_core.errors import DeviceError, DeviceFault, RainRigError


class DriverHost:
    """Arguments and results stay pickled, so that the guard never imports the driver."""

    def __init__(self) -> None:
        self._sprayer: GuardedSprayer
        self._is_constructed = self._is_connected = self._may_be_flowing = False

    def connect_hardware(
        self, search_path: list[str], module_name: str, module_path: str, constructor_call: bytes
    ) -> bytes:
        sys.path[:] = search_path
        with _translate_driver_errors():
            if not self._is_constructed:
                _import_module(module_name, module_path)
                sprayer_class, arguments, options = pickle.loads(constructor_call)
                self._sprayer, self._is_constructed = sprayer_class(*arguments, **options), True
            details = self._sprayer.connect_hardware()
            self._is_connected = True
            return pickle.dumps(dict(details or {}))

    def start_flow(self, pickled_burst: bytes) -> None:
        self._may_be_flowing = True
        with _translate_driver_errors():
            self._sprayer.start_flow(pickle.loads(pickled_burst))

    def stop_flow(self) -> None:
        with _translate_driver_errors():
            self._sprayer.stop_flow()
        self._may_be_flowing = False

    def shut_down(self) -> None:
        """Release the hardware. The water can still be on only if the guard was killed."""
        faulthandler.dump_traceback_later(DRIVER_CALL_TIMEOUT_S, exit=True)
        if self._may_be_flowing:
            with suppress(RainRigError):
                self.stop_flow()
        if self._is_connected:
            self._sprayer.disconnect_hardware()


def _import_module(name: str, path: str) -> None:
    """Import by name, or from `path` if the run did, as pytest does with test modules."""
    try:
        importlib.import_module(name)
    except ModuleNotFoundError:
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec is not None
        assert spec.loader is not None
        sys.modules[name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[name])


@contextmanager
def _translate_driver_errors() -> Iterator[None]:
    """Raise only RainRig's own exception classes, because the guard can't unpickle a driver's."""
    try:
        yield
    except DeviceFault as error:
        raise DeviceFault(str(error)) from error
    except DeviceError as error:
        raise DeviceError(str(error)) from error
    except Exception as error:
        raise RainRigError(f"The sprayer failed: {type(error).__name__}: {error}") from error


if __name__ == "__main__":
    host = DriverHost()
    serve_until_terminated(host, host.shut_down)

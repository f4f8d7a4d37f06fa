"""A Korad KA3005P on a pty. Neither its commands nor its replies have a terminator."""

import os
import re
import threading
import tty
from contextlib import suppress

_COMMAND = re.compile(r"\*IDN\?|STATUS\?|OUT[01]|[VI]SET1(\?|:[\d.]{5})")


class KoradEmulator:
    manufacturer = "korad_ka3005p"

    def __init__(self):
        self._controller, self._port = os.openpty()
        tty.setraw(self._port)
        self.resource = f"ASRL{os.ttyname(self._port)}::INSTR"
        self.is_on, self.settings, self.unknown_commands = True, {"V": "30.00", "I": "5.000"}, []
        self._thread = threading.Thread(target=self._serve_commands, daemon=True)
        self._thread.start()

    def close(self):
        os.close(self._port)
        self._thread.join(5)
        os.close(self._controller)

    def _serve_commands(self):
        # The device frames commands by pauses. This uses their syntax, to be independent of timing.
        pending = ""
        with suppress(OSError):
            while True:
                pending += os.read(self._controller, 64).decode()
                while match := _COMMAND.search(pending):
                    if match.start():
                        self.unknown_commands.append(pending[: match.start()])
                    else:
                        os.write(self._controller, self._handle_command(match[0]))
                    pending = pending[match.end() :]

    def _handle_command(self, command):
        if command == "*IDN?":
            return b"KORADKA3005PV2.0"
        if command == "STATUS?":
            return bytes([0x0A | 0x40 * self.is_on])  # with the output off, this is a line feed
        if command.endswith("?"):
            stray_byte = "K" if command == "ISET1?" else ""
            return (self.settings[command[0]] + stray_byte).encode()
        if command.startswith("OUT"):
            self.is_on = command == "OUT1"
        else:
            self.settings[command[0]] = command[-5:]
        return b""

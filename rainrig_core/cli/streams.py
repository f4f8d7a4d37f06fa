"""Escaping and redirection of stdout and stderr, using only the standard library."""

import json
import logging
import os
import re
import sys
from functools import cache
from typing import TextIO

# C0 and C1 controls except tab and newline, bidirectional overrides, and undecodable bytes.
_UNSAFE_CHARACTER = re.compile("[\0-\b\v-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def escape_text(text: str) -> str:
    """Replace the characters that a terminal would interpret with their backslash escapes."""
    return _UNSAFE_CHARACTER.sub(lambda match: ascii(match[0])[1:-1], text)


class EscapingFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return escape_text(super().format(record))


@cache
def reserve_stdout() -> TextIO:
    """Return the real stdout, and send all other output, also of C libraries, to stderr."""
    sys.stdout.flush()
    stdout = os.fdopen(os.dup(sys.stdout.fileno()), "w", encoding="utf-8")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    return stdout


def print_json(value: object) -> None:
    """Print `value` as strict JSON, in which NaN and infinity become null."""
    finite_value = json.loads(json.dumps(value), parse_constant=lambda _: None)
    with reserve_stdout() as stdout:
        print(json.dumps(finite_value, indent=2), file=stdout)

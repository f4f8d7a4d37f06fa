"""Rendering of Jinja templates to files, with all user text escaped."""

import base64
import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from rainrig_core.digests import compute_checksum
from rainrig_core.media import write_atomically
from rainrig_core.report.paths import shorten_paths

_CHECKSUM_PREFIX = b"\n<!-- sha256: "


def encode_data_url(data: bytes, suffix: str) -> str:
    subtype = "jpeg" if suffix == ".jpg" else "png"
    return f"data:image/{subtype};base64,{base64.b64encode(data).decode()}"


def write_page(path: Path, template: str, known_paths: Sequence[str] = (), **values: Any) -> Path:
    """Render `template` to `path`, with every absolute path in its values shortened."""

    def shorten_value(value: object) -> object:
        is_text = isinstance(value, str | Path) and not isinstance(value, Markup)
        if not is_text or str(value).startswith("data:image/"):
            return value
        return shorten_paths(str(value), known_paths)

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        finalize=shorten_value,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    # The Content-Security-Policy allows only this script, which blocks script injection.
    script = (Path(__file__).with_name("templates") / "slider.js").read_text()
    script_hash = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    page = environment.get_template(template).render(
        values, script=Markup(script), script_hash=script_hash
    )
    content = page.encode(errors="backslashreplace")
    write_atomically(path, content + _CHECKSUM_PREFIX + _format_checksum_suffix(content))
    return path


def is_replaceable_page(path: Path) -> bool:
    """Return whether `path` is absent, empty, or a page that `write_page` wrote and is unedited."""
    page = path.read_bytes() if path.exists() else b""
    content, separator, comment = page.rpartition(_CHECKSUM_PREFIX)
    if separator:
        return comment == _format_checksum_suffix(content)
    is_from_first_release = b"<title>RainRig: " in page and page.rstrip().endswith(b"</html>")
    return is_from_first_release or not page


def _format_checksum_suffix(content: bytes) -> bytes:
    return f"{compute_checksum(content)} -->\n".encode()

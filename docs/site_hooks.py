"""MkDocs hooks that add files from outside docs/ to the site, and redirect links to them."""

import os
import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page

DOCS_DIRECTORY = Path(__file__).resolve().parent
PROJECT_ROOT = DOCS_DIRECTORY.parent
SITE_PATHS = {
    PROJECT_ROOT / "README.md": "index.md",
    PROJECT_ROOT / "CHANGELOG.md": "changelog.md",
    PROJECT_ROOT / "CONTRIBUTING.md": "contributing.md",
    PROJECT_ROOT / "LICENSE": "LICENSE.txt",
    PROJECT_ROOT / "plugins/rainrig_plugins/derain/weights/MODEL_CARD.md": "model-card.md",
}
RELATIVE_LINK_TARGET = re.compile(r"(?<=\]\()[\w./-]+(?=[#)])")


def on_files(files: Files, config: MkDocsConfig) -> Files:
    for source_path, site_path in SITE_PATHS.items():
        files.append(File.generated(config, site_path, abs_src_path=str(source_path)))
    return files


def on_page_markdown(markdown: str, page: Page, **_: object) -> str:
    """Rewrite links, which are relative to the source file, to be relative to the site's root."""
    source_directory = Path(page.file.abs_src_path).parent

    def get_site_path(match: re.Match[str]) -> str:
        target = (source_directory / match[0]).resolve()
        return SITE_PATHS.get(target) or Path(os.path.relpath(target, DOCS_DIRECTORY)).as_posix()

    return RELATIVE_LINK_TARGET.sub(get_site_path, markdown)

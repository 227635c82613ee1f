"""A MkDocs hook that lets a page link to a file outside docs/, such as the changelog, as it can on GitHub."""

import os
import re
from pathlib import Path

from mkdocs.structure.files import File

PROJECT = Path(__file__).resolve().parent.parent
LINKED_FILE = re.compile(r"(?<=\]\()[^)#:\s]+(?=[#)])")


def site_path(path: Path) -> str:
    """Return where a file of the repository goes in the site."""
    if path == PROJECT / "README.md":
        return "index.md"
    return path.relative_to(PROJECT).as_posix().removeprefix("docs/")


def on_files(files, config):
    """Add the files that the pages link to."""
    pages = [Path(page.abs_src_path) for page in files.documentation_pages()]
    while pages:
        page = pages.pop()
        for link in LINKED_FILE.findall(page.read_text(encoding="utf-8")):
            target = (page.parent / link).resolve()
            if target.is_file() and not files.get_file_from_path(site_path(target)):
                files.append(File.generated(config, site_path(target), abs_src_path=str(target)))
                if target.suffix == ".md":
                    pages.append(target)
    return files


def on_page_markdown(markdown, page, config, files):
    """Point each link to where its file is in the site."""

    def moved(link: re.Match[str]) -> str:
        target = (Path(page.file.abs_src_path).parent / link[0]).resolve()
        if not target.is_file():
            return link[0]  # MkDocs reports it
        return Path(os.path.relpath(site_path(target), Path(page.file.src_uri).parent)).as_posix()

    return LINKED_FILE.sub(moved, markdown)

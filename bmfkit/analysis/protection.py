"""What no command writes over: its input, a workspace's files, lookups, or a workbook that a person has saved."""

import re
from contextlib import suppress
from pathlib import Path

from bmfkit.datasets.registry import DATASETS
from bmfkit.errors import BmfError, UsageError
from bmfkit.lookups import NAMES
from bmfkit.store import catalog
from bmfkit.store.settings import settings_of
from bmfkit.store.workspace import FOLDERS, Workspace
from bmfkit.tables.unpacking import members
from bmfkit.tables.writing import check_format

#: By the shape of their paths, so that another workspace's files are safe too, and checkpoints wherever they are.
MONTH = rf"(?:{'|'.join(DATASETS)})_[0-9]{{4}}_[0-9]{{2}}(?:_nccs)?"
OUTPUT = "|".join(re.escape(name).replace(r"\.", r"(?:_failed)?\.") for name in FOLDERS)
OWNED = re.compile(
    rf"/data/raw/{MONTH}(?:/.*|\.json)$"
    rf"|/(?:{'|'.join(set(FOLDERS.values()))})/{MONTH}_(?:{OUTPUT})$"
    rf"|/{MONTH}_0[0-9]_[a-z]\w*\.(?:parquet|json)$"
    r"|/data/unified/bmf_unified\.parquet$|/docs/quality-reports/index\.html$",
    re.IGNORECASE,
)


def check_output(workspace: Workspace, target: Path, *inputs: Path | None) -> None:
    """Refuse to write a table to `target` if that is in no format, or would destroy anything that is protected."""
    check_format(target)
    check_untouchable(workspace, target, *inputs)


def check_page(workspace: Workspace, target: Path, *inputs: Path | None) -> None:
    if target.suffix.lower() not in (".html", ".htm"):
        raise UsageError(f"--html writes a page, so it would overwrite {target} with one. End the name with .html.")
    check_untouchable(workspace, target, *inputs)


def check_untouchable(workspace: Workspace, target: Path, *inputs: Path | None) -> None:
    check_not_owned(workspace, target)
    if not target.exists():
        return
    if any(source and source.exists() and target.samefile(source) for source in inputs):
        raise UsageError(f"The output would overwrite your file {target}. Give it another name.")
    if target.is_dir():
        raise UsageError(f"{target} is a folder. Give the output another name.")
    if _holds_lookups(workspace, target):
        raise UsageError(f"The output would overwrite the lookups in {target}. Give it another name.")
    if _is_their_workbook(target):
        raise UsageError(
            f"{target} is a workbook that you have saved. Give the output another name, or delete it first."
        )


def _is_their_workbook(target: Path) -> bool:
    with suppress(BmfError):
        if members(target)[0].kind == "xlsx":
            from bmfkit.tables.sheet_writing import is_as_written

            return not is_as_written(target)
    return False


def check_not_owned(workspace: Workspace, target: Path) -> None:
    real = target.resolve()
    paths = [real, target.absolute()]
    for folder in ("data/raw", *FOLDERS.values()):  # it may be a link to another disk
        if real.is_relative_to(linked := (workspace.root / folder).resolve()):
            paths.append(workspace.root / folder / real.relative_to(linked))
    if any(OWNED.search(path.as_posix()) for path in paths):
        raise UsageError(f"{target} is a place for a workspace's own files. Give the output another name.")


def _holds_lookups(workspace: Workspace, target: Path) -> bool:
    """Whether it is a workbook of lookup tables, or a table that the settings or the user's transforms read."""
    real, used = target.resolve(), []
    with suppress(BmfError):
        if any(member.kind == "xlsx" and member.inner in NAMES for member in members(target)):
            return True
    with suppress(BmfError):
        used += [
            table for each in catalog.manifests(workspace) for table in each.rules.lookups or () if table not in NAMES
        ]
        if named := settings_of(workspace).lookups:
            used += [named, *(f"{named}/{table}.csv" for table in NAMES)]
    return any(workspace.resolve(name).resolve() == real for name in set(used))

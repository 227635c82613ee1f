"""Checkpoint files. Each holds one stage's columns, and in its footer what made it and a checksum of itself."""

import json
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import polars as pl
import xxhash

from bmfkit.errors import DataError, NotFoundError
from bmfkit.files import PathLike, atomic
from bmfkit.parquet import ROW_GROUP, as_strings, row_count, scan_file
from bmfkit.pipeline.fingerprints import CHECKPOINTS, Fingerprint, checkpoint_name
from bmfkit.store import catalog
from bmfkit.store.workspace import Workspace, stem
from bmfkit.vintage import parse_vintage, run_command, vintage_in

BLANK_SEAL = "bmfkit-seal:" + "0" * 32
# Sharing one scan between a join's two sides would hold the whole input in memory until the small side is done.
STREAMING = pl.QueryOptFlags(comm_subplan_elim=False)


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    fingerprint: Fingerprint
    rows: int
    notes: dict[str, Any]

    def scan(self) -> pl.LazyFrame:
        return scan_file(self.path)


def checkpoint_path(folder: Path, vintage: str, name: str) -> Path:
    return folder / f"{stem(vintage)}_{name}.parquet"


def checkpointed_vintages(folder: Path) -> list[str]:
    return sorted({vintage for path in folder.glob("bmf_*.parquet") if (vintage := vintage_in(path.name))})


def write(path: Path, rows: pl.LazyFrame, fingerprint: Fingerprint) -> Checkpoint:
    with atomic(path) as draft:
        sink(draft, rows, fingerprint, dict)
    return describe(path)


def sink(path: Path, rows: pl.LazyFrame, fingerprint: Fingerprint, notes: Callable[[], dict[str, Any]]) -> None:
    """Write and seal a checkpoint. `notes` is called once the last row has passed."""

    def footer(_: object) -> dict[str, str]:
        return {"bmfkit": json.dumps({"fingerprint": asdict(fingerprint), "notes": notes()}), "seal": BLANK_SEAL}

    # Checkpoints are read twice and then pruned, so compressing them would cost more than it saves.
    rows.sink_parquet(
        path,
        compression="uncompressed",
        statistics=False,
        row_group_size=ROW_GROUP,
        metadata=footer,
        optimizations=STREAMING,
    )
    checksum, position = _checksum(path, BLANK_SEAL)
    with path.open("rb+") as file:
        file.seek(position)
        file.write(checksum.encode())


def read(path: Path) -> Checkpoint | str:
    """The checkpoint, or the reason why it cannot be used."""
    if not path.exists():
        return "it is missing"
    try:
        seal = pl.read_parquet_metadata(path)["seal"]
        if _checksum(path, seal)[0] == seal:
            return describe(path)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError, KeyError, TypeError, ValueError):
        pass
    return "it is damaged"


def describe(path: Path) -> Checkpoint:
    footer = json.loads(pl.read_parquet_metadata(path)["bmfkit"])
    return Checkpoint(path, Fingerprint(**footer["fingerprint"]), row_count(path), footer["notes"])


def _checksum(path: Path, seal: str) -> tuple[str, int]:
    """The seal that the file should have, from every byte but those of the one it has, and where that one is."""
    hasher = xxhash.xxh3_128()
    with path.open("rb") as file:
        end = file.seek(-8, 2)
        footer_start = end - int.from_bytes(file.read(4), "little")
        file.seek(0)
        while chunk := file.read(min(1 << 20, max(footer_start - file.tell(), 0))):
            hasher.update(chunk)
        before, _, after = file.read().rpartition(seal.encode())
    hasher.update(before + after)
    return f"bmfkit-seal:{hasher.hexdigest()}", footer_start + len(before)


def side_by_side(checkpoints: Sequence[Checkpoint]) -> pl.LazyFrame:
    """The raw columns, then each stage's. Repetitive text is Enum here; `as_strings` gives the declared types."""
    raw, *stages = checkpoints
    return pl.concat([raw.scan(), *(stage.scan().drop("EIN") for stage in stages)], how="horizontal")


def read_through(folder: Path, vintage: str, last: str) -> list[Checkpoint]:
    """The checkpoints up to `last`, fresh or not, provided that they are whole and hold the same rows."""
    found: list[Checkpoint] = []
    advice = f"Rebuild it with `{run_command(vintage)}`."
    for name in CHECKPOINTS[: CHECKPOINTS.index(last) + 1]:
        path = checkpoint_path(folder, vintage, name)
        checkpoint = read(path)
        if isinstance(checkpoint, str):
            raise (DataError if path.exists() else NotFoundError)(
                f"Checkpoint {path} cannot be used: {checkpoint}. {advice}"
            )
        if found and not checkpoint.fingerprint.has_same_rows(found[0].fingerprint):
            raise DataError(f"Checkpoint {name} is stale: it is from another input than {CHECKPOINTS[0]}. {advice}")
        found.append(checkpoint)
    return found


def default_vintage(workspace: Workspace, folder: Path) -> str:
    """The newest with checkpoints, passing over a one-state month that would hide a national one."""
    built = catalog.manifests(workspace)
    narrow = {manifest.vintage for manifest in built if catalog.is_narrow(manifest, built)}
    if not (found := checkpointed_vintages(folder)):
        raise NotFoundError(f"There are no checkpoints in {folder}. Make them with `bmfkit run`.")
    return max(set(found) - narrow or found)


def load_checkpoint(
    stage: str, vintage: str | None = None, *, root: PathLike | None = None, checkpoint_dir: PathLike | None = None
) -> pl.DataFrame:
    """The table as it stood after a stage: the raw columns, and those of every stage up to it.

    Pipe it into the next stage to debug by hand: `load_checkpoint("03_classification").pipe(transform_activity)`.
    """
    workspace, last = Workspace.at(root), checkpoint_name(stage)
    folder = workspace.checkpoints(checkpoint_dir)
    month = parse_vintage(vintage) if vintage else default_vintage(workspace, folder)
    return as_strings(side_by_side(read_through(folder, month, last))).collect()

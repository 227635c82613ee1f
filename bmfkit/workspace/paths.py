"""Where everything lives under the root."""

import os
from dataclasses import dataclass
from pathlib import Path

from bmfkit.core.files import PathLike
from bmfkit.core.vintage import month_of

BMF = "bmf"  # the dataset that is meant unless another is named
PUB78, REVOCATIONS = "pub78", "revocations"

INTERMEDIATE, PARQUET, CSV = "intermediate.parquet", "processed.parquet", "processed.csv"
DICTIONARY, EXCLUSIONS, REPORT = "data_dictionary.csv", "exclusions.csv", "quality_report.json"
MANIFEST, PAGE = "manifest.json", "quality_report.html"
#: The files that a manifest can list. The page is not one: it is a view of the report, redrawn as its neighbours come.
OUTPUTS = (INTERMEDIATE, PARQUET, CSV, DICTIONARY, EXCLUSIONS, REPORT)
FOLDERS = {
    INTERMEDIATE: "data/intermediate",
    PARQUET: "data/processed",
    CSV: "data/processed",
    DICTIONARY: "data/processed",
    MANIFEST: "data/processed",
    REPORT: "data/quality",
    EXCLUSIONS: "data/quality",
    PAGE: "docs/quality-reports",
}
SAMPLE_FOLDER = "sample"
ANY_MONTH = "[0-9][0-9][0-9][0-9]_[0-9][0-9]*"


def dataset_option(dataset: str | None) -> str:
    """For a command in a message."""
    return "" if dataset in (BMF, None) else f" --dataset {dataset}"


@dataclass(frozen=True)
class Workspace:
    root: Path

    @classmethod
    def at(cls, root: PathLike | None = None) -> "Workspace":
        return cls(Path(root or os.environ.get("BMFKIT_ROOT") or ".").expanduser().resolve())

    def paths(self, vintage: str, dataset: str = BMF) -> "VintagePaths":
        return VintagePaths(self, dataset, vintage)

    def resolve(self, path: str) -> Path:
        """A path as the settings give it."""
        return self.root / Path(path).expanduser()

    def folder_of(self, name: str) -> Path:
        return self.root / FOLDERS[name]

    def lock(self, name: str) -> Path:
        return self.root / "data" / ".locks" / f"{name}.lock"

    def checkpoints(self, chosen: PathLike | None = None) -> Path:
        return Path(chosen).expanduser().resolve() if chosen else self.root / "checkpoints"

    @property
    def raw(self) -> Path:
        return self.root / "data" / "raw"

    @property
    def settings(self) -> Path:
        return self.root / "bmfkit.toml"

    @property
    def kept_lookups(self) -> Path:
        return self.root / "data" / "lookups.json"

    @property
    def report_index(self) -> Path:
        return self.folder_of(PAGE) / "index.html"

    @property
    def run_log(self) -> Path:
        return self.root / "data" / "runs.jsonl"

    @property
    def indexes(self) -> Path:
        return self.root / "data" / "index"

    @property
    def unified(self) -> Path:
        return self.root / "data" / "unified" / "bmf_unified.parquet"


@dataclass(frozen=True)
class VintagePaths:
    """One vintage's place in a workspace. Two vintages named for one month share its raw folder and its lock."""

    workspace: Workspace
    dataset: str
    vintage: str

    @property
    def stem(self) -> str:
        return f"{self.dataset}_{self.vintage.replace('-', '_')}"

    def output(self, name: str) -> Path:
        return self.workspace.folder_of(name) / f"{self.stem}_{name}"

    def failed(self, name: str) -> Path:
        """Where a failed rebuild leaves this file, beside the built vintage's."""
        path = self.output(name)
        return path.with_stem(f"{path.stem}_failed")

    def named(self, vintage: str) -> "VintagePaths":
        return VintagePaths(self.workspace, self.dataset, vintage)

    @property
    def label(self) -> str:
        """For messages."""
        return self.vintage if self.dataset == BMF else f"{self.dataset} {self.vintage}"

    @property
    def run_command(self) -> str:
        if month_of(self.vintage) != self.vintage:
            return self.rebuild_command
        return f"bmfkit run{dataset_option(self.dataset)} --year {self.vintage[:4]} --month {int(self.vintage[5:])}"

    @property
    def rebuild_command(self) -> str:
        """It mends the vintage from its own copy. A run would go on from any reissue that has failed since."""
        month = month_of(self.vintage)
        return f"bmfkit backfill{dataset_option(self.dataset)} --source workspace --from {month} --to {month}"

    @property
    def raw(self) -> Path:
        return self.workspace.raw / self.named(month_of(self.vintage)).stem

    @property
    def receipt(self) -> Path:
        return self.raw.with_suffix(".json")

    @property
    def lock(self) -> Path:
        return self.workspace.lock(self.raw.name)

    @property
    def scratch(self) -> Path:
        """Holds the checkpoints of a run that keeps none."""
        return self.workspace.root / "data" / f".{self.raw.name}.scratch"

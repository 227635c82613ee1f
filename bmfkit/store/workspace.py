"""Where everything lives under the root."""

import os
from dataclasses import dataclass
from pathlib import Path

from bmfkit.files import PathLike

OUTPUT_FOLDERS = {
    "intermediate.parquet": "data/intermediate",
    "processed.parquet": "data/processed",
    "processed.csv": "data/processed",
    "data_dictionary.csv": "data/processed",
    "manifest.json": "data/processed",
    "quality_report.json": "data/quality",
    "exclusions.csv": "data/quality",
    "quality_report.html": "docs/quality-reports",
}
SAMPLE_FOLDER = "sample"


def stem(vintage: str) -> str:
    return f"bmf_{vintage.replace('-', '_')}"


@dataclass(frozen=True)
class Workspace:
    root: Path

    @classmethod
    def at(cls, root: PathLike | None = None) -> "Workspace":
        return cls(Path(root or os.environ.get("BMFKIT_ROOT") or ".").expanduser().resolve())

    def output(self, vintage: str, name: str) -> Path:
        return self.root / OUTPUT_FOLDERS[name] / f"{stem(vintage)}_{name}"

    def raw(self, vintage: str) -> Path:
        return self.root / "data" / "raw" / stem(vintage)

    def lock(self, name: str) -> Path:
        return self.root / "data" / ".locks" / f"{name}.lock"

    def checkpoints(self, chosen: PathLike | None = None) -> Path:
        return Path(chosen).expanduser().resolve() if chosen else self.root / "checkpoints"

    @property
    def processed(self) -> Path:
        return self.root / OUTPUT_FOLDERS["manifest.json"]

    @property
    def report_index(self) -> Path:
        return self.root / OUTPUT_FOLDERS["quality_report.html"] / "index.html"

    @property
    def run_log(self) -> Path:
        return self.root / "data" / "runs.jsonl"

    @property
    def unified(self) -> Path:
        return self.root / "data" / "unified" / "bmf_unified.parquet"

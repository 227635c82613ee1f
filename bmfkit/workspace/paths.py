"""Where each file is kept under the workspace's root."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Final, Literal
from urllib.parse import SplitResult, urlsplit

import platformdirs

from bmfkit.core.arguments import option
from bmfkit.core.errors import UsageError
from bmfkit.core.files import PathLike, digest
from bmfkit.core.vintage import month_of
from bmfkit.download.source import without_secrets

DatasetName = Literal["bmf", "pub78", "revocations"]
BMF: Final = "bmf"  # the dataset that is meant unless another is named
PUB78 = "pub78"
REVOCATIONS = "revocations"

# A vintage's files. Each name follows the dataset and the month, as in bmf_2026_04_processed.parquet.
INTERMEDIATE = "intermediate.parquet"
PARQUET = "processed.parquet"
CSV = "processed.csv"
DICTIONARY = "data_dictionary.csv"
EXCLUSIONS = "exclusions.csv"
REPORT = "quality_report.json"
MANIFEST = "manifest.json"
PAGE = "quality_report.html"
#: The files that a manifest can list. The HTML page is left out, because it is redrawn whenever another month is built.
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
#: Also matches a URL that has been through `Path`, which leaves "s3:/team" or "s3:\team". A drive has only one letter.
URL = re.compile(r"(?P<scheme>[A-Za-z][A-Za-z0-9+]+):[/\\]+(?P<rest>.*)", re.DOTALL)


def dataset_option(dataset: str | None) -> str:
    """Return the --dataset option to put in a suggested command, with a leading space. The BMF needs none."""
    return "" if dataset in (BMF, None) else f" --dataset {dataset}"


@dataclass(frozen=True, eq=False, repr=False)
class PublishedRoot:
    """The URL that vintages were published to. The URL can hold a password or a token, which `str` leaves out."""

    url: SplitResult

    @classmethod
    def parse(cls, scheme: str, rest: str) -> "PublishedRoot":
        # The message does not quote the URL, because the secrets in a malformed URL cannot be found.
        malformed = UsageError(
            f"{option('root')} takes a folder, s3://BUCKET/PREFIX or https://HOST/PATH. "
            "Percent-encode any special character in a password. For S3, set AWS_PROFILE or AWS_ACCESS_KEY_ID."
        )
        try:
            url = urlsplit(f"{scheme}://" + rest.strip().replace("\\", "/"))
            has_address = url.hostname and url.port != 0  # reading the port raises if it is not a number
        except ValueError:
            raise malformed from None
        if url.scheme not in ("s3", "http", "https") or not has_address:
            raise malformed
        if "@" in rest and "@" not in url.netloc:  # a "/", "?" or "#" in the password has ended the host early
            raise malformed
        if url.scheme == "s3" and ("@" in url.netloc or url.query):
            raise malformed
        return cls(url._replace(path=url.path.rstrip("/"), fragment=""))

    def url_of(self, key: str) -> str:
        return self.url._replace(path=f"{self.url.path}/{key}").geturl()

    def __str__(self) -> str:
        return without_secrets(self.url.geturl())


@dataclass(frozen=True)
class Workspace:
    root: Path  # for a published workspace, its folder in the user's cache
    published: PublishedRoot | None = field(default=None, compare=False)

    @classmethod
    def at(cls, root: PathLike | None = None) -> "Workspace":
        """Open the folder or URL `root`, else $BMFKIT_ROOT, else the current folder. This makes no request."""
        location = os.fspath(root or os.environ.get("BMFKIT_ROOT") or ".")
        url = URL.fullmatch(location.strip())
        if not url:
            return cls(Path(location).expanduser().resolve())
        published = PublishedRoot.parse(url["scheme"], url["rest"])
        return cls(platformdirs.user_cache_path("bmfkit").resolve() / "published" / digest(str(published)), published)

    @property
    def name(self) -> str:
        """The workspace's name in a message."""
        return str(self.published or self.root)

    def require_local(self) -> None:
        """Raise UsageError for a published workspace, which is read-only and has no raw copies."""
        if self.published:
            raise UsageError(
                f"{self.published} is a published workspace, which is read-only. To build or change vintages, "
                f"give a folder as {option('root')}. To upload them from there, add {option('publish')}."
            )

    def paths(self, vintage: str, dataset: str = BMF) -> "VintagePaths":
        return VintagePaths(self, dataset, vintage)

    def resolve(self, path: str) -> Path:
        """Resolve a path from the settings, which is relative to the root."""
        return self.root / Path(path).expanduser()

    def relative(self, path: Path) -> str:
        """Return a path as manifests and receipts store it."""
        return path.relative_to(self.root).as_posix()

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
    """The paths of one vintage. The vintages 2026-04 and 2026-04-nccs share a raw folder and a lock."""

    workspace: Workspace
    dataset: str
    vintage: str

    @property
    def stem(self) -> str:
        return f"{self.dataset}_{self.vintage.replace('-', '_')}"

    def output(self, name: str) -> Path:
        return self.workspace.folder_of(name) / f"{self.stem}_{name}"

    def failed(self, name: str) -> Path:
        """Return where a failed rebuild leaves this file, so that the built vintage's own file is kept."""
        path = self.output(name)
        return path.with_stem(f"{path.stem}_failed")

    def named(self, vintage: str) -> "VintagePaths":
        return VintagePaths(self.workspace, self.dataset, vintage)

    @property
    def label(self) -> str:
        """The vintage's name in a message."""
        return self.vintage if self.dataset == BMF else f"{self.dataset} {self.vintage}"

    @property
    def run_command(self) -> str:
        if month_of(self.vintage) != self.vintage:
            return self.rebuild_command
        return f"bmfkit run{dataset_option(self.dataset)} --year {self.vintage[:4]} --month {int(self.vintage[5:])}"

    @property
    def rebuild_command(self) -> str:
        """The command that repairs the vintage from its own raw copy. `run` would use a later, failed reissue."""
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
        """The temporary folder for the checkpoints of a run that does not keep them."""
        return self.workspace.root / "data" / f".{self.raw.name}.scratch"

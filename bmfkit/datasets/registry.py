"""The BMF's declaration, and every dataset by name."""

from bmfkit.core.errors import unknown_value
from bmfkit.core.layout import LEGACY_CHARITIES_ONLY, Layout
from bmfkit.datasets.bmf import reader, sources
from bmfkit.datasets.bmf.gates import GATES, PROFILE_SPEC
from bmfkit.datasets.dataset import Dataset
from bmfkit.datasets.pub78 import PUB78
from bmfkit.datasets.revocations import REVOCATIONS
from bmfkit.quality.gate import Gate
from bmfkit.quality.measurements import RawProfile, Reading
from bmfkit.transforms.stages import STAGES
from bmfkit.workspace.raw_copies import RawCopy
from bmfkit.workspace.scope import Scope


def scope_of(copy: RawCopy, reading: Reading, raw: RawProfile) -> Scope:
    """Work out which states a source covers, and whether it lists only charities."""
    is_national = copy.kind == "nccs" or sources.is_the_nation(copy.names)
    scope = Scope.of(raw["rows_by_area"], from_national_source=is_national)
    only_charities = reading["layout"] == Layout.LEGACY and copy.vintage in LEGACY_CHARITIES_ONLY
    return Scope(scope.national, scope.areas, only_charities)


BMF = Dataset(
    name="bmf",
    title="Business Master File",
    find=sources.find,
    find_at_irs=sources.find_at_irs,
    sample=sources.sample,
    copy_has_states=lambda copy, states: not states or copy.names == sources.file_names(states),
    release_of=sources.release_of,
    reader=reader.RawReader,
    reader_tables=("legacy_column", "header_alias"),
    reader_versions=reader.VERSIONS,
    scope_of=scope_of,
    stages=STAGES,
    profile_spec=PROFILE_SPEC,
    gates=GATES,
    takes_own_stages=True,
    folder_of=lambda manifest: "bmf-legacy" if manifest.layout == Layout.LEGACY else "bmf",
)


DATASETS = {dataset.name: dataset for dataset in (BMF, PUB78, REVOCATIONS)}
ALL = "all"


def datasets_named(text: str) -> list[str]:
    """Return the name of the dataset that the user typed, or every name for "all"."""
    name = text.strip().lower()
    if name not in (*DATASETS, ALL):
        raise unknown_value("dataset", text, [*DATASETS, ALL])
    return list(DATASETS) if name == ALL else [name]


def every_gate() -> list[Gate]:
    """Return the gates of all datasets. A shared gate appears once for each."""
    return [gate for dataset in DATASETS.values() for gate in dataset.gates]

"""The BMF declared as a `Dataset`, which ties together its sources, reader, stages and gates."""

from bmfkit.core.layout import LEGACY_CHARITIES_ONLY, Layout
from bmfkit.datasets.bmf import reader, sources
from bmfkit.datasets.bmf.gates import GATES, PROFILE_SPEC
from bmfkit.datasets.dataset import Dataset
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

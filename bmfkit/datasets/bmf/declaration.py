"""The BMF, as the runner sees it."""

from bmfkit.datasets.bmf import irs, reader, sources
from bmfkit.datasets.bmf.gates import GATES
from bmfkit.datasets.bmf.survey import SURVEY
from bmfkit.datasets.declaration import Dataset
from bmfkit.layout import LEGACY_CHARITIES_ONLY, Layout
from bmfkit.quality.profiles import RawProfile, Reading
from bmfkit.scope import Scope
from bmfkit.store.raw_copies import Capture
from bmfkit.transforms.stages import STAGES


def scope_of(copy: Capture, reading: Reading, raw: RawProfile) -> Scope:
    scope = Scope.of(raw["rows_by_area"], from_national_source=copy.kind == "nccs" or irs.is_the_nation(copy.names))
    only_charities = reading["layout"] == Layout.LEGACY and copy.vintage in LEGACY_CHARITIES_ONLY
    return Scope(scope.national, scope.areas, only_charities)


BMF = Dataset(
    name="bmf",
    title="Business Master File",
    find=sources.find,
    sample=sources.sample,
    suits=lambda copy, states: not states or copy.names == irs.file_names(states),
    release_of=sources.release_of,
    reader=reader.RawReader,
    reader_tables=("legacy_column", "header_alias"),
    reader_versions=reader.VERSIONS,
    scope_of=scope_of,
    stages=STAGES,
    survey=SURVEY,
    gates=GATES,
    takes_own_stages=True,
    folder_of=lambda manifest: "bmf-legacy" if manifest.layout == Layout.LEGACY else "bmf",
)

"""What a dataset declares. The runner knows nothing else about it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from bmfkit.fetch.endpoints import Endpoints
from bmfkit.fetch.offers import Offer
from bmfkit.progress import Progress
from bmfkit.quality.accounts import Reader
from bmfkit.quality.evidence import Gate
from bmfkit.quality.measuring import Survey
from bmfkit.quality.profiles import RawProfile, Reading
from bmfkit.scope import Scope
from bmfkit.store.manifest import Manifest
from bmfkit.store.raw_copies import Capture
from bmfkit.tables.hints import Hints
from bmfkit.transforms.stages import Stage


@dataclass(frozen=True)
class Wanted:
    """A source, as the user asked for it."""

    month: str | None
    sources: Sequence[str]
    states: Sequence[str]
    endpoints: Endpoints
    progress: Progress
    hints: Hints


@dataclass(frozen=True, kw_only=True)
class Dataset:
    name: str  # starts its files' names
    title: str
    find: Callable[[Wanted], Offer]
    sample: Callable[[str | None], Offer]
    reader: Callable[[Sequence[Path], Hints], Reader]
    #: The reader's rule version for each layout. See `Stage`.
    reader_versions: Mapping[str, int]
    stages: Sequence[Stage]
    survey: Survey
    gates: Sequence[Gate]
    #: The bundled lookup tables that the reader uses.
    reader_tables: Sequence[str] = ()
    #: Whether a raw copy is of the states that were asked for.
    suits: Callable[[Capture, Sequence[str]], bool] = lambda copy, states: not states
    #: The release that a source holds, given its month, its kind, and those of its files that are at hand.
    release_of: Callable[[str, str, Sequence[Path]], str] = lambda month, kind, files: month
    scope_of: Callable[[Capture, Reading, RawProfile], Scope] = lambda *_: Scope.of({}, from_national_source=True)
    takes_own_stages: bool = False
    #: A vintage's folder in a bucket.
    folder_of: Callable[[Manifest], str] = lambda manifest: manifest.dataset

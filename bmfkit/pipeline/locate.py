"""Finding a run's source, and so its month. Nothing is downloaded or written here."""

from contextlib import suppress

from bmfkit.core.errors import BmfError, DataError, UsageError
from bmfkit.core.progress import Progress
from bmfkit.core.vintage import is_future
from bmfkit.datasets.dataset import SourceRequest
from bmfkit.download.source import Source, local_file
from bmfkit.pipeline.options import RunOptions
from bmfkit.workspace import catalog, checkpoints, raw_copies
from bmfkit.workspace.raw_copies import RawCopy

Input = Source | RawCopy  # something to fetch, or the workspace's own copy


def locate(request: RunOptions, progress: Progress) -> Input:
    """Without a source, a month comes from the workspace if it can."""
    month, dataset = request.month, request.dataset
    if month and is_future(month):
        raise UsageError(f"{month} is in the future. Check --year and --month, or the source's name.")
    wanted = SourceRequest(month, request.sources, request.states, request.endpoints, progress, request.hints)
    if request.from_checkpoint:
        return _resumed(request, dataset.find(wanted).vintage if request.sources else month)
    if request.sample:
        return dataset.sample(month)
    if month and not request.sources and (held := held_source(request, month)):
        return _or_again(held, request, progress) if isinstance(held, RawCopy) else held
    offer = dataset.find(wanted)
    if is_future(offer.vintage):
        raise DataError(f"{offer.locations[0]} is dated {offer.vintage}, in the future. Check its name or its server.")
    return offer


def held_source(request: RunOptions, vintage: str) -> Input | None:
    """The workspace's copy, or else files put into its raw folder by hand."""
    paths = request.paths(vintage)
    if copy := raw_copies.latest(paths, catalog.find(paths), lambda each: request.dataset.suits(each, request.states)):
        return copy
    by_hand = [] if request.states else raw_copies.placed_by_hand(paths)
    return Source(vintage, "local", [local_file(path) for path in by_hand]) if by_hand else None


def _or_again(copy: RawCopy, request: RunOptions, progress: Progress) -> Input:
    """A copy that is gone or damaged is sought where it came from. An older copy never stands in for it."""
    if not request.is_backfill and copy.locations and copy.damage(request.paths(copy.vintage)):
        sources = copy.locations if copy.kind in ("local", "url", "sample") else [copy.kind]
        with suppress(BmfError):  # if the copy is needed after all, the run will say so
            return request.dataset.find(
                SourceRequest(copy.vintage, sources, request.states, request.endpoints, progress, request.hints)
            )
    return copy


def _resumed(request: RunOptions, month: str | None) -> RawCopy:
    folder = request.workspace.checkpoints(request.checkpoint_dir)
    store = request.store(month or checkpoints.default_vintage(request.workspace, folder, request.dataset_name))
    (raw,) = store.usable([checkpoints.RAW], thorough=False)
    return raw.notes.capture


def latest_source(request: RunOptions, vintage: str) -> Input | None:
    """What a run would be given today: the held copy, or its local originals if they are still there."""
    held = held_source(request, vintage)
    if isinstance(held, RawCopy) and (originals := held.originals()):
        return Source(held.vintage, held.kind, [local_file(path) for path in originals])
    return held

"""Finding a run's source, and so its month. Nothing is downloaded or written here."""

from contextlib import suppress

from bmfkit.datasets.declaration import Wanted
from bmfkit.errors import BmfError, DataError, UsageError
from bmfkit.fetch.offers import Offer, local_file
from bmfkit.pipeline.request import Request
from bmfkit.progress import Progress
from bmfkit.store import catalog, checkpoints, raw_copies
from bmfkit.store.raw_copies import Capture
from bmfkit.vintage import is_future

Source = Offer | Capture  # something to fetch, or the workspace's own copy


def locate(request: Request, progress: Progress) -> Source:
    """Without a source, a month comes from the workspace if it can."""
    month, dataset = request.month, request.dataset
    if month and is_future(month):
        raise UsageError(f"{month} is in the future. Check --year and --month, or the source's name.")
    wanted = Wanted(month, request.sources, request.states, request.endpoints, progress, request.hints)
    if request.from_checkpoint:
        return _resumed(request, dataset.find(wanted).vintage if request.sources else month)
    if request.sample:
        return dataset.sample(month)
    if month and not request.sources and (held := held_source(request, month)):
        return _or_again(held, request, progress) if isinstance(held, Capture) else held
    offer = dataset.find(wanted)
    if is_future(offer.vintage):
        raise DataError(f"{offer.locations[0]} is dated {offer.vintage}, in the future. Check its name or its server.")
    return offer


def held_source(request: Request, vintage: str) -> Source | None:
    """The workspace's copy, or else files put into its raw folder by hand."""
    slot = request.slot(vintage)
    if copy := raw_copies.latest(slot, catalog.find(slot), lambda each: request.dataset.suits(each, request.states)):
        return copy
    by_hand = [] if request.states else raw_copies.placed_by_hand(slot)
    return Offer(vintage, "local", [local_file(path) for path in by_hand]) if by_hand else None


def _or_again(copy: Capture, request: Request, progress: Progress) -> Source:
    """A copy that is gone or damaged is sought where it came from. An older copy never stands in for it."""
    if not request.is_backfill and copy.locations and copy.damage(request.slot(copy.vintage)):
        sources = copy.locations if copy.kind in ("local", "url", "sample") else [copy.kind]
        with suppress(BmfError):  # if the copy is needed after all, the run will say so
            return request.dataset.find(
                Wanted(copy.vintage, sources, request.states, request.endpoints, progress, request.hints)
            )
    return copy


def _resumed(request: Request, month: str | None) -> Capture:
    folder = request.workspace.checkpoints(request.checkpoint_dir)
    shelf = request.shelf(month or checkpoints.default_vintage(request.workspace, folder, request.dataset_name))
    (raw,) = shelf.usable([checkpoints.RAW], thorough=False)
    return raw.notes.capture


def latest_source(request: Request, vintage: str) -> Source | None:
    """What a run would be given today: the held copy, or its local originals if they are still there."""
    held = held_source(request, vintage)
    if isinstance(held, Capture) and (originals := held.originals()):
        return Offer(held.vintage, held.kind, [local_file(path) for path in originals])
    return held

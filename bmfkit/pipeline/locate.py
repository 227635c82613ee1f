"""Step 1 of a run: find the source, and so the month. Nothing is downloaded or written here."""

from contextlib import suppress
from dataclasses import replace

from bmfkit.core.arguments import as_list, option
from bmfkit.core.errors import BmfError, DataError, UsageError
from bmfkit.core.progress import Progress
from bmfkit.core.vintage import is_future
from bmfkit.datasets.dataset import SourceRequest
from bmfkit.download.source import Source, local_file
from bmfkit.pipeline.options import RunContext
from bmfkit.workspace import catalog, checkpoints, raw_copies
from bmfkit.workspace.raw_copies import RawCopy


def locate(context: RunContext, progress: Progress) -> Source | RawCopy:
    """Return something to fetch, or the workspace's own copy, which is preferred when the user names no source."""
    options = context.options
    month = options.vintage
    if month and is_future(month):
        raise UsageError(
            f"{month} is in the future. Check {option('year')} and {option('month')}, or the source's name."
        )
    states = as_list(options.state, split=True)
    request = SourceRequest(month, options.sources, states, context.endpoints, progress, options.read_options)

    if options.from_checkpoint:
        return _copy_behind_checkpoints(context, context.dataset.find(request).vintage if options.source else month)
    if options.sample:
        return context.dataset.sample(month)
    stored = stored_source(context, month) if month and not options.source else None
    if isinstance(stored, RawCopy) and stored.locations and stored.damage(context.paths(stored.vintage)):
        # Look for a lost copy where it came from. An older copy is never used in its place.
        origin = stored.locations if stored.kind in ("local", "url", "sample") else [stored.kind]
        with suppress(BmfError):  # if the run does need the copy, it will report the damage
            return context.dataset.find(replace(request, sources=origin))
    if stored:
        return stored
    source = context.dataset.find(request)
    if is_future(source.vintage):
        raise DataError(
            f"{source.locations[0]} is dated {source.vintage}, in the future. Check its name or its server."
        )
    return source


def stored_source(context: RunContext, vintage: str) -> Source | RawCopy | None:
    """Return the workspace's copy of a month, or else any files that a user has put into its raw folder."""
    paths = context.paths(vintage)
    states = as_list(context.options.state, split=True)
    if copy := raw_copies.latest(
        paths, catalog.find(paths), lambda copy: context.dataset.copy_has_states(copy, states)
    ):
        return copy
    files = [] if states else raw_copies.placed_by_hand(paths)
    return Source(vintage, "local", [local_file(file) for file in files]) if files else None


def current_source(context: RunContext, vintage: str) -> Source | RawCopy | None:
    """Like `stored_source`, but prefer the copy's local originals, which may have been edited since."""
    stored = stored_source(context, vintage)
    if isinstance(stored, RawCopy) and (originals := stored.originals()):
        return Source(stored.vintage, stored.kind, [local_file(file) for file in originals])
    return stored


def _copy_behind_checkpoints(context: RunContext, month: str | None) -> RawCopy:
    folder = context.workspace.checkpoints(context.options.checkpoint_dir)
    vintage = month or checkpoints.default_vintage(context.workspace, folder, context.dataset_name)
    (raw,) = context.checkpoint_store(vintage).require([checkpoints.RAW], verify=False)
    return raw.read_summary.capture

"""When a source may take a built vintage's place. Anything else takes --replace."""

from bmfkit.core.errors import DataError, UsageError
from bmfkit.core.vintage import is_future
from bmfkit.pipeline import log
from bmfkit.pipeline.plan import Plan
from bmfkit.workspace import raw_copies
from bmfkit.workspace.raw_copies import RawCopy
from bmfkit.workspace.scope import Scope

ADVICE = "To replace it, add --replace (replace=True). To keep both, use another --root."


def check_replacement(plan: Plan, scope: Scope | None = None) -> None:
    """A reissue may, which is new content at the same place, and so may a wider source.

    Until the source has been read, its `scope` is unknown, and only what is certain is refused.
    """
    existing, source = plan.existing, plan.copy or plan.offer
    if not existing or not source or plan.same_input or plan.request.replace:
        return
    copies, built = raw_copies.list_copies(plan.paths), raw_copies.built_from(plan.paths.workspace, existing)
    name = plan.paths.vintage
    since_built = copies[copies.index(built) :] if built in copies else copies
    is_superseded = plan.input in {each.sha256 for each in copies} - {each.sha256 for each in since_built}
    if is_superseded and not plan.offer:
        raise UsageError(f"{name} has since been built from a later copy than this one. {ADVICE}")
    is_reissue = source.locations in [each.locations for each in (built, *copies) if each.sha256 == built.sha256]
    if is_reissue and plan.copy and _is_older(plan.copy, built):
        raise DataError(
            f"{source.locations[0]} is dated earlier than the copy that {name} was built from, so the server may be "
            f"out of date. It was saved, but not built. Try again later. {ADVICE}"
        )
    if scope.is_wider_than(existing.scope) if scope else not existing.scope.national:
        return
    if scope and scope != existing.scope:
        raise UsageError(f"{name} covers {existing.scope}, but this source covers {scope}. {ADVICE}")
    if not is_reissue:
        before = built.locations[0] if built.locations else built.kind
        raise UsageError(f"{name} was built from another source ({before}), not {source.locations[0]}. {ADVICE}")


def _is_older(copy: RawCopy, built: RawCopy) -> bool:
    dates = [*zip(copy.modified, built.modified, strict=False), (copy.release_date, built.release_date)]
    return any(new and old and new < old and not is_future(old[:7]) for new, old in dates)


def check_lookups(plan: Plan) -> None:
    """bmfkit 0.1.0 did not keep the tables that it was given. Only its log tells that there were some."""
    existing, request = plan.existing, plan.request
    if not existing or existing.rules.lookups is not None or request.gave_lookups:
        return
    if given := log.lookups_given(request.workspace, existing.vintage):
        raise UsageError(
            f"{existing.vintage} was built with lookups of your own ({given}), before the workspace kept them. "
            "Give them once more with --lookups. To drop them, give --lookups bundled."
        )

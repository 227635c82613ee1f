"""Step 4 of a run: run the gates, and reject a build that fails them or that may not replace the existing one."""

from dataclasses import replace
from typing import NoReturn

from bmfkit.core.arguments import option
from bmfkit.core.errors import DataError, GateError, UsageError
from bmfkit.core.vintage import is_future, month_of
from bmfkit.pipeline.plan import Plan
from bmfkit.quality import evaluate, site
from bmfkit.quality.gate import GateInput
from bmfkit.quality.report import UNREADABLE, Attempt, Report
from bmfkit.workspace import catalog, documents, migrations, raw_copies, run_log
from bmfkit.workspace.paths import MANIFEST, PAGE
from bmfkit.workspace.raw_copies import RawCopy
from bmfkit.workspace.scope import Scope
from bmfkit.workspace.swap import PendingFile


def judge(plan: Plan, measured: GateInput) -> Report:
    """Run every gate. Some compare with earlier vintages that passed, or with the build that is being replaced."""
    workspace = plan.context.workspace
    manifests = catalog.manifests(workspace, plan.paths.dataset)
    for manifest in manifests:
        if plan.existing and manifest.vintage == plan.paths.vintage:
            replaced = evaluate.replaced_build(workspace, manifest, is_reissue=not plan.is_same_input)
            measured = replace(measured, replaced=replaced)
    measured = evaluate.with_earlier_vintages(workspace, measured, manifests)
    return evaluate.run_gates(plan.context.dataset.gates, measured, plan.policy)


def fails_without_comparison(plan: Plan, measured: GateInput) -> bool:
    """Say whether the gates that need no other vintage already reject the build, so that further work is wasted."""
    return must_reject(plan, evaluate.run_gates(plan.context.dataset.gates, measured, plan.policy))


def must_reject(plan: Plan, report: Report) -> bool:
    failed = report.with_status("failed")
    if not failed:
        return False
    if plan.context.options.strict or any(check.severity == "fatal" for check in failed):
        return True
    # Even a run that is not strict must not put bad content in place of good.
    replaces_good_build = plan.existing is not None and plan.existing.is_trusted and not plan.is_same_input
    return replaces_good_build and not plan.context.options.replace


def reject(plan: Plan, report: Report, exclusions: PendingFile | None = None) -> NoReturn:
    """Save the failed report without touching the data of any built vintage, and raise."""
    paths = plan.paths
    if plan.reusable_report and not plan.reusable_report.passed:  # the vintage's own report already says so
        page = paths.output(PAGE)
        consequence = "It stays in the workspace, but queries skip it."
    else:
        page = site.failure_files(paths)(PAGE)
        consequence = "No table was written."
        if _apply_new_gates(plan, report):
            consequence = "The stored month has the same source, so it stays in the workspace, but queries skip it."
        elif paths.output(MANIFEST).exists():
            consequence = f"Your existing {paths.vintage} data is untouched."
        attempt = Attempt(documents.now(), plan.input_hash, (plan.copy or plan.source).release_date, consequence)
        evaluate.store_failure(paths, replace(report, attempt=attempt), exclusions, is_built=bool(plan.reusable_report))

    failed = report.with_status("failed")
    if failed[0].name == UNREADABLE:
        raise DataError(f"{failed[0].seen}. {consequence}\nReport: {page}")
    lines = [f"{paths.label} failed its checks. {consequence}", *(f"  {check}" for check in failed)]
    if plan.existing and not plan.is_same_input:
        good_files = [paths.workspace.root / file.path for file in plan.existing.source.files]
        good_source = good_files[0] if len(good_files) == 1 else good_files[0].parent
        command = paths.named(month_of(paths.vintage)).run_command
        lines.append(f"To go back to the previous source, run: {command} --source {good_source}")
    if not plan.context.options.strict and all(check.severity != "fatal" for check in failed):
        lines.append(
            f"To replace a build that passed its checks, use {option('replace', True)} as well as "
            f"{option('strict', False)}."
        )
    raise GateError("\n".join([*lines, f"Report: {page}"]))


def _apply_new_gates(plan: Plan, report: Report) -> bool:
    """Fail the stored vintage if its own source fails a gate that an older bmfkit lacked. Say whether that happened."""
    context = plan.context
    existing = catalog.find(plan.paths)
    stored = Report.stored_with(existing, context.workspace) if existing and plan.is_same_input else None
    if not existing or not stored or not stored.passed:
        return False
    # A gate on the table could be failing because of the user's new lookups, which the stored month does not have.
    new_gates = {gate.name for gate in context.dataset.gates if not gate.needs_table}
    new_gates -= {check.name for check in stored.checks}
    failed = [check for check in report.with_status("failed") if check.name in new_gates]
    if not failed:
        return False
    checks = [*stored.checks, *failed]
    stored = replace(stored, checks=checks, reading=report.reading, pre_validation=report.pre_validation)
    manifest = evaluate.store_verdict(context.workspace, existing, stored, {})
    evaluate.judge_again(context.workspace, manifest, context.dataset.gates, context.default_policy)
    return True


def refuse_unsafe_replacement(plan: Plan, scope: Scope | None = None) -> None:
    """Raise unless the source may replace the existing vintage.

    A reissue (new content at the same location) may, and so may a source that covers more states. Anything else needs
    `replace`. Until the source has been read its `scope` is unknown, so only what is certain is refused.
    """
    existing = plan.existing
    options = plan.context.options
    if not existing:
        return
    if existing.rules.lookups is None and options.lookups is None:
        migrations.refuse_to_drop_unsaved_lookups(existing.vintage, run_log.read_records(plan.context.workspace))
    if plan.is_same_input or options.replace:
        return
    name = plan.paths.vintage
    advice = f"To replace it, add {option('replace', True)}. To keep both, use another workspace."
    locations = (plan.copy or plan.source).locations
    copies = raw_copies.list_copies(plan.paths)
    built = raw_copies.built_from(plan.context.workspace, existing)

    if isinstance(plan.source, RawCopy) and built in copies:
        hashes = [copy.sha256 for copy in copies]
        if plan.input_hash in hashes and plan.input_hash not in hashes[copies.index(built) :]:
            raise UsageError(f"{name} was built from a newer copy of the source than this one. {advice}")
    is_reissue = any(copy.sha256 == built.sha256 and copy.locations == locations for copy in (built, *copies))
    if is_reissue and plan.copy and _is_older(plan.copy, built):
        raise DataError(
            f"{locations[0]} is dated earlier than the copy that {name} was built from, so the server may be "
            f"out of date. The download was saved, but not built. Try again later. {advice}"
        )
    may_be_wider = scope.is_wider_than(existing.scope) if scope else not existing.scope.national
    if may_be_wider:
        return
    if scope and scope != existing.scope:
        raise UsageError(f"{name} covers {existing.scope}, but this source covers {scope}. {advice}")
    if not is_reissue:
        before = built.locations[0] if built.locations else built.kind
        raise UsageError(f"{name} was built from another source ({before}), not {locations[0]}. {advice}")


def _is_older(copy: RawCopy, built: RawCopy) -> bool:
    dates = [*zip(copy.modified, built.modified, strict=False), (copy.release_date, built.release_date)]
    return any(new and old and new < old and not is_future(old[:7]) for new, old in dates)

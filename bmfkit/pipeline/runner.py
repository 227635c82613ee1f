"""Orders the phases."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

from filelock import FileLock, Timeout

from bmfkit.pipeline import checkpoints, phases
from bmfkit.pipeline.build import Build, Phase
from bmfkit.pipeline.fingerprints import CHECKPOINTS, RAW, STAGE_BY_CHECKPOINT
from bmfkit.store import catalog, swap
from bmfkit.store.workspace import stem

# Each phase's name, the checkpoint that it leaves, and its work.
PHASES: list[tuple[str, str | None, Callable[[Build, Phase], None]]] = [
    ("extraction", None, phases.extract),
    ("pre-validation", RAW, phases.pre_validate),
    *((stage.name, name, partial(phases.transform, name)) for name, stage in STAGE_BY_CHECKPOINT.items()),
    ("post-validation", None, phases.post_validate),
    ("intermediate", None, phases.write_intermediate),
    ("processed", None, phases.write_processed),
]


def prepare(build: Build) -> None:
    """Every phase but the last. Nothing that readers can see changes."""
    _resume(build)
    for name, checkpoint, work in PHASES[:-1]:
        with build.phase(name) as phase:
            work(build, phase)
        if checkpoint and checkpoint == build.options.stop_after:
            return


def conclude(build: Build) -> None:
    """The last phase, which makes the vintage visible."""
    name, _, work = PHASES[-1]
    with build.phase(name) as phase:
        work(build, phase)


def plan(build: Build) -> None:
    """Say what each phase would do."""
    _resume(build)
    will_change = build.options.recomputes_any or not build.existing
    for name, checkpoint, _ in PHASES:
        phase = Phase(name, "would run")
        if checkpoint:
            reason = phases.why_not_reused(build, checkpoint, checkpoints.read(build.checkpoint_path(checkpoint)))
            is_reused = not reason or checkpoint in build.checkpoints
            phase.status, phase.note = "would reuse" if is_reused else "would run", reason or ""
            will_change |= not is_reused
        elif name == "extraction":
            is_held = phases.take_held_copy(build)
            phase.status, phase.note = "would reuse" if is_held else "would run", ", ".join(build.source.locations[:4])
        elif not will_change and build.existing and build.existing.build == build.key():
            phase.status = (
                "would reuse" if build.existing.has_intact(build.workspace, *build.existing.outputs) else "would run"
            )
        build.phases.append(phase)
        build.progress.say(str(phase))
        if checkpoint and checkpoint == build.options.stop_after:
            return


def _resume(build: Build) -> None:
    build.existing = catalog.find(build.workspace, build.vintage)
    if last := build.options.from_checkpoint:
        found = checkpoints.read_through(build.checkpoint_folder, build.vintage, last)
        build.checkpoints = dict(zip(CHECKPOINTS, found, strict=False))


@contextmanager
def exclusively(build: Build) -> Iterator[None]:
    """Hold the vintage, so that no other run interleaves, and leave no litter before or after."""
    paths = [build.workspace.lock(stem(build.vintage))]
    if build.options.checkpoint_dir:  # another workspace may share it
        paths.append(build.checkpoint_folder / f".{stem(build.vintage)}.lock")
    with ExitStack() as held:
        for lock in map(FileLock, paths):
            try:
                held.enter_context(lock.acquire(timeout=0))
            except Timeout:
                build.progress.say(f"Another run is building {build.vintage}. Waiting for it.")
                held.enter_context(lock.acquire())
        _clear_litter(build)
        try:
            yield
        finally:
            _clear_litter(build)


def _clear_litter(build: Build) -> None:
    swap.clear_litter(build.workspace, build.vintage)
    shutil.rmtree(build.scratch_folder, ignore_errors=True)
    for folder in (build.checkpoint_folder, build.workspace.raw(build.vintage).parent):
        for draft in folder.glob(f".{stem(build.vintage)}*.tmp"):
            draft.unlink()

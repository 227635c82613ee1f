"""What decided a vintage's values. Unlike a checkpoint's key, it does not change with a comment or a moved file."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Rules:
    #: The rule version of the reader and of each stage. For a user's own stage, a hash of its code less comments.
    versions: dict[str, str]
    #: A digest of each lookup table that a stage read. None if they were not recorded.
    lookups: dict[str, str] | None

    def changes_to(self, other: "Rules") -> list[str]:
        """Why values under the other rules may differ from those under these; nothing if they will not."""
        # Each layout has its own reader, so only the same one can differ.
        ours, theirs = ({name for name in rules.versions if not name.endswith(" reader")} for rules in (self, other))
        changes = [f"the stage {name} is new" for name in sorted(theirs - ours)]
        changes += [f"the stage {name} is gone" for name in sorted(ours - theirs)]
        changes += [f"the rules of {name} changed" for name in _differing(self.versions, other.versions)]
        if self.lookups is None or other.lookups is None:
            return changes if self.lookups == other.lookups else [*changes, "its lookups were not recorded"]
        return changes + [f"the lookup table {name} changed" for name in _differing(self.lookups, other.lookups)]


def _differing(old: dict[str, str], new: dict[str, str]) -> list[str]:
    return [name for name, value in old.items() if new.get(name, value) != value]

"""Measure how often `search` puts an organization in its top three, from its name as a person might type it.

    python benchmarks/search_quality.py [--seed N]

Needs BMFKIT_REAL_DATA. Only unique names are sampled, because no search can tell identical names apart.
"""

import argparse
import os
import random
import tempfile
from pathlib import Path

import polars as pl

import bmfkit

NAMES = 200
SHORTENED = {"SAINT": "st", "ST": "saint", "ASSOCIATION": "assn", "FOUNDATION": "fdn", "CENTER": "ctr", "AND": "&"}


def as_typed(name: str, rng: random.Random) -> str:
    """Return the name in lowercase, without INC or THE, and altered in two of four ways."""
    words = [word for word in name.split() if word not in ("INC", "THE")] or [name]
    for alteration in rng.sample(["abbreviate", "reorder", "drop", "mistype"], 2):
        long_words = [position for position, word in enumerate(words) if len(word) >= 5]
        if alteration == "abbreviate":
            words = [SHORTENED.get(word, word) for word in words]
        elif alteration == "reorder":
            cut = rng.randrange(len(words))
            words = words[cut:] + words[:cut]
        elif alteration == "drop" and len(words) >= 4:
            words.pop()
        elif alteration == "mistype" and long_words:
            position = rng.choice(long_words)
            words[position] = mistyped(words[position], rng)
    return " ".join(words).lower()


def mistyped(word: str, rng: random.Random) -> str:
    """Swap, drop, replace or double a letter."""
    start = rng.randrange(len(word) - 1)
    first, second = word[start : start + 2]
    typo = rng.choice([second + first, first, first + "e", first + first + second])
    return word[:start] + typo + word[start + 2 :]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    seed = parser.parse_args().seed
    rng = random.Random(seed)
    found = 0
    with tempfile.TemporaryDirectory() as root:
        bmfkit.run(source=Path(os.environ["BMFKIT_REAL_DATA"]) / "irs/2026-04", root=root)
        drawn = bmfkit.load(root=root).filter(pl.col("org_name_join").is_unique()).sample(NAMES, seed=seed)
        for ein, name in drawn.select("ein", "org_name_raw").rows():
            text = as_typed(name, rng)
            if ein in bmfkit.search(text, limit=3, root=root)["ein"]:
                found += 1
            else:
                print(f"Missed {name} from {text!r}")
    print(f"Seed {seed}: {found} of {NAMES} in the top three ({found / NAMES:.1%})")


if __name__ == "__main__":
    main()

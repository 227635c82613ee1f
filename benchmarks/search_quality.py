"""How often search puts an organization in its top three, from its name as a person might type it.

    python benchmarks/search_quality.py [--seed N]

Needs BMFKIT_REAL_DATA. Only names that one organization alone has are drawn, since no search can tell equals apart.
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


def as_typed(name: str, chance: random.Random) -> str:
    """Lower case and without INC, and disturbed in two of four ways."""
    words = [word for word in name.split() if word not in ("INC", "THE")] or [name]
    for disturbance in chance.sample(["abbreviate", "reorder", "drop", "mistype"], 2):
        long = [index for index, word in enumerate(words) if len(word) >= 5]
        if disturbance == "abbreviate":
            words = [SHORTENED.get(word, word) for word in words]
        elif disturbance == "reorder":
            cut = chance.randrange(len(words))
            words = words[cut:] + words[:cut]
        elif disturbance == "drop" and len(words) >= 4:
            words.pop()
        elif disturbance == "mistype" and long:
            word = words[index := chance.choice(long)]
            at = chance.randrange(len(word) - 1)
            slip = chance.choice([word[at + 1] + word[at], word[at], word[at] + "e", word[at] * 2 + word[at + 1]])
            words[index] = word[:at] + slip + word[at + 2 :]
    return " ".join(words).lower()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    seed = parser.parse_args().seed
    chance, found = random.Random(seed), 0
    with tempfile.TemporaryDirectory() as root:
        bmfkit.run(source=Path(os.environ["BMFKIT_REAL_DATA"]) / "irs/2026-04", root=root)
        drawn = bmfkit.load(root=root).filter(pl.col("org_name_join").is_unique()).sample(NAMES, seed=seed)
        for ein, name in drawn.select("ein", "org_name_raw").rows():
            if ein in bmfkit.search(text := as_typed(name, chance), limit=3, root=root)["ein"]:
                found += 1
            else:
                print(f"Missed {name} from {text!r}")
    print(f"Seed {seed}: {found} of {NAMES} in the top three ({found / NAMES:.1%})")


if __name__ == "__main__":
    main()

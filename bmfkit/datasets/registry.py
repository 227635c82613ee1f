"""Every dataset, by name."""

from bmfkit.core.errors import unknown_value
from bmfkit.datasets.bmf.definition import BMF
from bmfkit.datasets.pub78 import PUB78
from bmfkit.datasets.revocations import REVOCATIONS
from bmfkit.quality.gate import Gate

DATASETS = {dataset.name: dataset for dataset in (BMF, PUB78, REVOCATIONS)}
ALL = "all"


def datasets_named(text: str) -> list[str]:
    """Return the name of the dataset that the user typed, or every name for "all"."""
    name = text.strip().lower()
    if name not in (*DATASETS, ALL):
        raise unknown_value("dataset", text, [*DATASETS, ALL])
    return list(DATASETS) if name == ALL else [name]


def every_gate() -> list[Gate]:
    """Return the gates of all datasets. A shared gate appears once for each."""
    return [gate for dataset in DATASETS.values() for gate in dataset.gates]

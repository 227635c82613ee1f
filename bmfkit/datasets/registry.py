"""Every dataset, by name."""

from bmfkit.datasets.bmf.declaration import BMF

DATASETS = {dataset.name: dataset for dataset in (BMF,)}

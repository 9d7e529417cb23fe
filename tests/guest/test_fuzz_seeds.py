"""The fuzz targets of tests/fuzz/python, on their seeds and on what they have found."""

import importlib
from pathlib import Path

import pytest

FUZZ = Path(__file__).parents[1] / "fuzz/python"
SEEDS = sorted(FUZZ.glob("seeds/*/*"))


@pytest.mark.parametrize("seed", SEEDS, ids=lambda seed: f"{seed.parent.name}/{seed.name}")
def test_a_target_holds_of_its_seed(seed, monkeypatch):
    monkeypatch.syspath_prepend(FUZZ)
    importlib.import_module(f"targets.{seed.parent.name}").check(seed.read_bytes())

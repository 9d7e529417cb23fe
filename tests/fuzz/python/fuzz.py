"""Fuzzes the guest's readers. Each target's check() states what must hold of any input.

    pip install atheris
    python3 tests/fuzz/python/fuzz.py TARGET [LIBFUZZER'S OPTIONS] CORPUS seeds/TARGET

Nothing of init or of a worker is run. A target starts no program, reaches no network, and writes
only in a folder of its own. tests/guest/test_fuzz_seeds.py tries the seeds, and findings go there.
"""

from __future__ import annotations

import importlib
import random
import sys
from pathlib import Path

import atheris

sys.path.insert(0, str(Path(__file__).resolve().parents[3] / "pool"))
with atheris.instrument_imports(include=["guest"]):
    target = importlib.import_module(f"targets.{sys.argv.pop(1)}")
for function in getattr(target, "UNIMPORTED", ()):
    atheris.instrument_func(function)


def mutate(data: bytes, most: int, seed: int) -> bytes:
    """The fuzzer cannot see what a pattern or a table wants, so a target may list such WORDS."""
    chance = random.Random(seed)
    if not hasattr(target, "WORDS") or chance.randrange(2):
        return atheris.Mutate(data, most)
    at = chance.randint(0, len(data))
    return (data[:at] + chance.choice(target.WORDS) + data[at + chance.choice([0, 0, 1, 4]) :])[
        :most
    ]


atheris.Setup(sys.argv, target.check, custom_mutator=mutate)
atheris.Fuzz()

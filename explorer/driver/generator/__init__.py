"""Random well-typed programs as source text, awkward inputs for them, and a way to shrink them."""

from explorer.driver.generator.inputs import (
    Choose,
    awkward_inputs,
    seeded_choices,
    simplest_choices,
)
from explorer.driver.generator.patterns import pattern_programs
from explorer.driver.generator.programs import random_program
from explorer.driver.generator.shrinking import shrink

__all__ = [
    "Choose",
    "awkward_inputs",
    "pattern_programs",
    "random_program",
    "seeded_choices",
    "shrink",
    "simplest_choices",
]

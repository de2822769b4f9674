"""Random well-typed programs as source text, awkward inputs for them, and a way to shrink them."""

from explorer.driver.generator.inputs import awkward_inputs, seeded_choices
from explorer.driver.generator.programs import random_program
from explorer.driver.generator.shrinking import shrink

__all__ = ["awkward_inputs", "random_program", "seeded_choices", "shrink"]

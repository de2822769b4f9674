"""Random well-typed programs as source text, awkward inputs for them, and a way to shrink them."""

from explorer.driver.generator.inputs import (
    Choose as Choose,
    awkward_inputs as awkward_inputs,
    seeded_choices as seeded_choices,
    simplest_choices as simplest_choices,
)
from explorer.driver.generator.patterns import pattern_programs as pattern_programs
from explorer.driver.generator.programs import random_program as random_program
from explorer.driver.generator.shrinking import shrink as shrink

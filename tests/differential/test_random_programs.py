"""The quick share of the campaign. For a long one: `python -m tests.differential.campaign`."""

from collections import Counter

import numpy as np
import pytest

import explorer as ex
from explorer import ir
from explorer.driver.agreement import Tolerance
from explorer.driver.engines import Run
from explorer.driver.generator import pattern_programs
from tests.differential import campaign, planted


@pytest.mark.parametrize("seed", [*range(0, 20, 2), 1, 3])
def test_every_stage_agrees_with_numpy(seed):
    failure = campaign.failure_of(campaign.program_for(seed), seed, campaign.pipeline_for(seed))
    assert failure is None, f"{campaign.program_for(seed)}\n{failure}"


@pytest.mark.parametrize("seed", range(5, 65, 2))
def test_networks_agree_on_native_code(seed):
    source = campaign.program_for(seed)
    failure = campaign.failure_of(source, seed, campaign.pipeline_for(seed), ends_only=True)
    assert failure is None, f"{source}\n{failure}"


def test_rounding_excuses_only_the_elements_that_it_could_change():
    source = "def main(x: f32[2]):\n    return floor(x * 1.0 + 0.9)\n"
    args = [np.float32([0.1, 0.25])]  # only the first is beside a step of `floor`

    def run(*values):
        return Run("native", tuple(args), np.float32(values))

    case = campaign.Case(source, args, run(1, 1), Tolerance(1e-4), Counter())
    assert case.is_down_to_rounding(run(0, 1))
    assert not case.is_down_to_rounding(run(0, 2))


@pytest.mark.parametrize("bug", planted.BUGS, ids=lambda bug: bug.summary)
def test_each_bug_can_still_be_planted(bug):
    compile(planted.planted_source(bug), bug.file, "exec")


def test_a_planted_bug_is_found_named_and_shrunk(monkeypatch):
    @ex.rewrite
    def swap_operands(node):
        return ir.evolve(node, args=node.args[::-1]) if ir.op_name(node) == "subtract" else None

    wrong = ex.default_pipeline().only().insert_after("to_anf", swap_operands)
    monkeypatch.setattr(campaign, "pipeline_for", lambda seed: wrong)
    seed = next(seed for seed in range(0, 40, 2) if campaign.try_seed(seed)[1])
    report = campaign.report(seed, seconds=5)
    assert "swap_operands: it" in report
    assert " - " in report


@pytest.mark.parametrize("template", ["x - x", "i // 2"])
def test_the_sheets_of_patterns_agree_on_native_code(template):
    sheet = next(sheet for sheet in pattern_programs() if f"= {template}\n" in sheet)
    failure = campaign.failure_of(sheet, 0, ex.default_pipeline(), ends_only=True)
    assert failure is None, failure

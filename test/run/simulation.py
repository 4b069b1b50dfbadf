# Small runs of bench/simulation, against what its links can carry and what bench/links measured.

import math
import os
from pathlib import Path
from statistics import mean

import pytest
from scenarios import STACKS, gtc, namespaces, simulate

pytestmark = pytest.mark.needs("simgrid")

BUILD = Path(os.environ["DS_TEST_BUILD"])
# From docs/scheduling.md: ms added to an all-to-all on real links.
MEASURED = {"CD": 17.4, "Con_1": 5.3, "Con_4": 12.4, "PA": 0, "PA_Con_1": 0, "PA_Con_4": 0.4}


def test_an_exchange_takes_as_long_as_its_bytes():
    alone = simulate(BUILD, namespaces(irregular=False), None)
    assert math.isclose(alone.exchange_s, 2**21 * 8 / 1e9 * 1514 / 1448, rel_tol=0.01)


@pytest.mark.parametrize("name", MEASURED)
def test_a_stack_costs_what_it_does_on_real_links(name):
    scenario = namespaces(irregular=False)
    alone, outcome = (simulate(BUILD, scenario, stack) for stack in (None, STACKS[name]))
    added_ms = 1e3 * (outcome.exchange_s - alone.exchange_s)
    assert math.isclose(added_ms, MEASURED[name], rel_tol=0.35, abs_tol=0.5), added_ms
    assert min(outcome.pulled_after_s) > 72e6 * 8 / 1e9
    assert outcome.late_steps == 0


def test_adaptive_is_gentler_than_drain_and_in_time_with_irregular_phases():
    scenario = namespaces(irregular=True)
    alone, drain, adaptive = (
        simulate(BUILD, scenario, stack) for stack in (None, ["drain"], ["adaptive"])
    )
    assert adaptive.exchange_s - alone.exchange_s < (drain.exchange_s - alone.exchange_s) / 2
    assert adaptive.late_steps == 0


def test_a_rate_that_is_too_low_makes_every_step_late():
    assert simulate(BUILD, namespaces(irregular=False), ["rate=30MB"]).late_steps == 4


@pytest.mark.parametrize("name", ["CD", "PA_Con_4"])
def test_each_stager_fills_its_own_link(name):
    outcome = simulate(BUILD, gtc(ranks=64, ranks_per_stager=32, whole=True), STACKS[name])
    assert 1 <= mean(outcome.pulled_after_s) / (32 * 188e6 / 1.2e9) < 1.3, outcome


@pytest.mark.parametrize("name", ["gentle", "CD"])
def test_one_stager_can_stand_for_all(name):
    whole, one = (simulate(BUILD, gtc(2048, 128, whole=w), STACKS[name]) for w in (True, False))
    assert math.isclose(whole.exchange_s, one.exchange_s, rel_tol=0.005)
    assert math.isclose(mean(whole.pulled_after_s), mean(one.pulled_after_s), rel_tol=0.02)


def test_the_default_costs_a_million_ranks_under_one_percent():
    alone, gentle = (simulate(BUILD, gtc(2**20, 512), stack) for stack in (None, ["gentle"]))
    assert 1 < gentle.run_s / alone.run_s < 1.01 and gentle.late_steps == 0

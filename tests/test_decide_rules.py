from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from accident_lib import TYPES
from accident_lib.clips import listed_clip
from accident_lib.decide.claims import candidates_of, gather, sincerity_of, type_row
from accident_lib.decide.fit_labelled import most_likely
from accident_lib.decide.mixture import Mixture
from accident_lib.decide.posterior import join
from accident_lib.decide.priors import flat_time_prior, flat_type_prior
from accident_lib.predictions import Answer

SEEDS = st.integers(0, 2**32 - 1)
SECOND = np.ones(1)


def claims_with(slots_of_runs):
    candidate = {"time": 1.0, "x": 0.5, "y": 0.5, "probability": 0.1}
    runs = [{"a": Answer(1, 0.5, 0.5, "single", evidence={"candidates": [candidate] * n})} for n in slots_of_runs]
    return gather(runs, [listed_clip("a", {})], 0.05, 1.5, 8)


@given(SEEDS, st.lists(st.integers(1, 3), min_size=1, max_size=5))
def test_join_equals_listing_every_set_of_claims(seed, slots_of_runs):
    claims = claims_with(slots_of_runs)
    odds, surprise = np.random.default_rng(seed).uniform(0.01, 3, len(claims.run)), 4.0
    total, right = 0.0, np.zeros(len(odds))
    for choice in product(*([None, *np.flatnonzero(claims.run == run)] for run in range(len(slots_of_runs)))):
        members = [slot for slot in choice if slot is not None]
        weight = odds[members].prod() * surprise ** max(len(members) - 1, 0)
        total += weight
        right[members] += weight
    weights, together = join(odds[None], (odds * surprise * (claims.run[:, None] != claims.run))[None], claims)
    assert weights[0] @ together[0] == pytest.approx(right / total)


@given(SEEDS, st.integers(1, 8))
def test_the_best_answer_is_as_good_as_any_on_a_fine_grid(seed, parts):
    random = np.random.default_rng(seed)
    means, variances = random.uniform(0, 20, (1, parts, 1)), random.uniform(0.01, 2, (1, parts, 1))
    mixture = Mixture(random.dirichlet(np.ones(parts))[None], means, variances)
    on_grid = mixture.expected_score(np.linspace(0, 20, 2001)[None, :, None], SECOND).max()
    assert mixture.expected_score(mixture.best(SECOND)[:, None], SECOND).item() > on_grid - 0.01


def test_near_claims_are_averaged_and_far_ones_are_not():
    means = np.array([[[4.0], [5.0]], [[4.0], [14.0]]])
    best = Mixture(np.array([[0.5, 0.5], [0.4, 0.6]]), means, np.zeros_like(means)).best(SECOND)
    assert best[:, 0] == pytest.approx([4.5, 14], abs=1e-3)


def test_expected_score_is_the_mean_score_of_samples():
    truths = np.random.default_rng(0).normal(3, 0.7, 200_000)
    mixture = Mixture(np.ones((1, 1)), np.full((1, 1, 1), 3.0), np.full((1, 1, 1), 0.49))
    expected = mixture.expected_score(np.full((1, 1, 1), 4.0), SECOND).item()
    assert expected == pytest.approx(np.exp(-0.5 * (truths - 4) ** 2).mean(), abs=0.003)


def test_only_a_pile_of_times_at_an_edge_is_doubted():
    even = np.linspace(0, 30, 1000)
    piled = np.where(np.arange(1000) % 3, even, 0)
    rest = np.ones(1000, bool), np.full(1000, 30.0), np.full(1000, 1.5)
    assert sincerity_of(even, *rest).min() == 1
    sincerity = sincerity_of(piled, *rest)
    assert sincerity[piled == 0].max() < 0.2 and sincerity[piled > 1.5].min() == 1


def test_later_stages_overrule_the_evidence_that_they_inherit():
    evidence = {"candidates": [{"time": 5.0, "x": 0.1, "y": 0.1, "probability": 0.8}]}
    assert candidates_of(Answer(5.5, 0.2, 0.1, "single", evidence=evidence))[0]["x"] == 0.2
    assert candidates_of(Answer(20, 0.2, 0.1, "single", evidence=evidence)) == []
    assert dict(zip(TYPES, type_row({"t-bone": 0.7, "rear-end": 0.3}, "rear-end")))["rear-end"] == 0.7


def test_the_time_prior_follows_the_clips_length():
    duration = np.repeat([6.0, 30.0], 100)
    prior = flat_time_prior(30, first_width=0.5, growth=0.1, duration_pooling=0.3)
    prior = prior.learned(duration, np.repeat([2.0, 12.0], 100)[:, None, None], np.ones((200, 1)))
    assert prior.of(np.array([6.0, 30.0])).best(SECOND)[:, 0] == pytest.approx([2, 12], abs=0.5)


def test_the_type_prior_converges_to_the_shares_seen():
    facts, shares = np.ones((1000, 1)), np.array([0.1, 0.2, 0.1, 0.5, 0.1])
    prior = flat_type_prior(1, stiffness=2)
    for _ in range(50):
        prior = prior.learned(facts, shares - prior.of(facts))
    assert prior.of(facts)[0] == pytest.approx(shares, abs=0.005)


def test_most_likely_finds_the_posterior_mean_of_a_gaussian():
    samples = np.random.default_rng(0).normal(2, 1, 99)
    found = most_likely(lambda mean: -0.5 * (samples - mean) ** 2, 1)
    assert found[0] == pytest.approx(samples.sum() / 100, abs=0.01)

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from accident_lib import TYPES
from accident_lib.decide import calibration, habits, priors
from accident_lib.decide.agreement import agreement
from accident_lib.decide.claims import Claims, candidates_of, claims_of, type_row
from accident_lib.decide.grid import POINT_GRID, batches, time_grid
from accident_lib.predictions import Answer

GRID = time_grid(np.array([20.0]))


def plain(values):
    values = np.asarray(values, float).reshape(len(values), 1, -1)
    return Claims(values, np.ones((len(values), 1)), np.zeros(len(values), bool))


def mixture(times, weights, sigma):
    return (np.array(weights) @ GRID.kernels(np.array(times)[:, None], np.array(sigma)))[None]


@given(st.integers(0, 2**32 - 1), st.integers(1, 8))
def test_the_best_answer_is_as_good_as_any_on_a_fine_grid(seed, parts):
    random = np.random.default_rng(seed)
    posterior = mixture(random.uniform(0, 20, parts), random.dirichlet(np.ones(parts)), random.uniform(0.1, 1.5))
    everywhere = GRID.bells(np.linspace(0, 20, 2001)[:, None], GRID.tolerance) @ posterior[0]
    assert GRID.expected_score(posterior, GRID.best(posterior)).item() > everywhere.max() - 0.005


def test_near_claims_are_averaged_and_far_ones_are_not():
    assert GRID.best(mixture([4.0, 5.0], [0.5, 0.5], 0)).item() == pytest.approx(4.5, abs=0.01)
    assert GRID.best(mixture([4.0, 14.03], [0.4, 0.6], 0)).item() == pytest.approx(14.03, abs=0.01)


def test_expected_score_is_the_mean_score_of_samples():
    truths = np.random.default_rng(0).normal(3, 0.7, 200_000)
    expected = GRID.expected_score(mixture([3.0], [1], 0.7), np.array([[4.0]])).item()
    assert expected == pytest.approx(np.exp(-0.5 * (truths - 4) ** 2).mean(), abs=0.003)


def test_a_point_keeps_its_axes_on_the_grid():
    point = np.array([[0.21, 0.83]])
    assert POINT_GRID.best(POINT_GRID.kernels(point, np.zeros(2))) == pytest.approx(point, abs=0.001)
    assert POINT_GRID.centres[POINT_GRID.cell_of(point)] == pytest.approx(point, abs=0.02)


def test_a_long_clip_does_not_share_its_grid_with_many():
    durations = np.array([10800.0] * 3 + [30.0] * 1000)
    groups = batches(np.arange(len(durations)), durations)
    assert sorted(np.concatenate(groups)) == list(range(len(durations)))
    assert max(len(group) * durations[group].max() for group in groups) <= 3 * 10800


def test_only_a_pile_of_times_at_an_edge_is_stock():
    even = np.linspace(0, 30, 1000)
    piled = np.where(np.arange(1000) % 3, even, 0)
    clips = (np.full(1000, 30.0), np.full(1000, 1.5))
    assert not habits.stock_times(plain(even), *clips).any()
    stock = habits.stock_times(plain(piled), *clips)
    assert stock[piled == 0].min() > 0.9 and not stock[piled > 1.5].any()


def test_a_favourite_point_is_stock_and_rounding_is_not():
    points = np.random.default_rng(0).beta(2.5, 2.5, (2000, 2))
    assert habits.repeats(plain(points.round(1))).mean() < 0.01
    points[:100] = 0.5
    stock = habits.repeats(plain(points))
    assert stock[:100].min() > 0.8 and np.count_nonzero(stock[100:]) < 5


def test_only_more_digits_than_rounding_explains_make_a_copy():
    assert habits.copies(plain([3.0, 3.1234, 3.1234]), [plain([3.0, 3.1234, 3.2])]).tolist() == [False, True, False]


def test_agreement_is_the_product_of_reliabilities_and_following_the_duration_earns_none():
    random = np.random.default_rng(0)
    durations = np.sort(random.uniform(3, 60, 4000))
    truth = random.uniform(0, durations)
    runs = [plain(np.where(random.random(4000) < q, truth, random.uniform(0, durations))) for q in (0.8, 0.5)]
    order = np.arange(4000)
    assert agreement(*runs, 2.0, order, fallback=1) == pytest.approx(0.4, abs=0.03)
    assert agreement(runs[0], plain(0.4 * durations), 2.0, order, fallback=1) < 0.01


def test_later_stages_overrule_the_evidence_that_they_inherit():
    evidence = {"candidates": [{"time": 5.0, "x": 0.1, "y": 0.1, "probability": 0.8}]}
    assert candidates_of(Answer(5.5, 0.2, 0.1, "single", evidence=evidence))[0]["x"] == 0.2
    assert candidates_of(Answer(20, 0.2, 0.1, "single", evidence=evidence)) == []
    assert dict(zip(TYPES, type_row({"t-bone": 0.7, "rear-end": 0.3}, "rear-end", is_answer=True)))["rear-end"] == 1


@pytest.mark.parametrize(("reliability", "expected"), [(0.2, [0.2, 0.1]), (0.7, [0.7, 0.1])])
def test_stated_probabilities_are_rescaled_to_a_reliability(reliability, expected):
    candidates = [{"time": 5.0, "x": 0.1, "y": 0.1, "probability": chance} for chance in (0.4, 0.2)]
    claims = claims_of([Answer(5.0, 0.1, 0.1, "single", evidence={"candidates": candidates})], 8)["time"]
    assert claims.with_reliability(reliability).share[0] == pytest.approx(expected)


def test_the_time_prior_follows_the_clips_length():
    times = np.repeat([2.0, 12.0], 100)[:, None]
    density = priors.TimeDensity.of(np.repeat([6.0, 20.0], 100), [times], [np.ones_like(times)], 0.1, 0.3)
    prior = density.on_grid(np.array([6.0, 20.0]))
    assert GRID.best(prior)[:, 0] == pytest.approx([2, 12], abs=0.5)
    assert not prior[0, GRID.centres[:, 0] > 6].any()


def test_the_type_prior_sees_through_outliers():
    true_shares = np.array([0.1, 0.2, 0.1, 0.5, 0.1])
    named = np.repeat(np.eye(5), np.round(10_000 * (0.5 * true_shares + 0.1)).astype(int), axis=0)
    prior = priors.type_prior(np.ones((len(named), 1)), 0.5 * named + 0.1, stiffness=2)
    assert prior[0] == pytest.approx(true_shares, abs=0.005)


def test_outliers_move_neither_the_bias_nor_the_sigma():
    random = np.random.default_rng(0)
    errors = np.append(random.normal(3, 0.4, 600), random.uniform(-10, 30, 400))[:, None]
    bias, sigma = calibration.error_model(errors, np.ones(1000), sigma=0.7)
    assert (bias.item(), sigma) == pytest.approx((3, 0.45), abs=0.06)


def test_fitted_weights_recover_those_that_drew_the_labels():
    random = np.random.default_rng(0)
    terms = random.normal(size=(4000, 6, 2))
    cells = (terms @ [1.5, -0.5] + random.gumbel(size=(4000, 6))).argmax(1)
    assert calibration.fitted_weights([terms], [cells], np.zeros(2), 1) == pytest.approx([1.5, -0.5], abs=0.07)


def test_a_region_is_held_out_whole():
    regions = pd.Series(list("aaaaabbbccdefg"))
    _, groups = calibration.held_out_groups(regions, np.ones(len(regions)), 3)
    assert pd.Series(groups).groupby(regions).nunique().max() == 1
    assert sorted(np.bincount(groups)) == [4, 5, 5]

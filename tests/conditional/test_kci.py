"""kci_test against simulations with a known truth, its definition and its invariances."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import signal, special, stats

import kstat
from kstat import KstatError, kci_test
from kstat.conditional import SharedRegressions
from kstat.conditional.adjustment import covariates_of, refined_for, residuals_of
from kstat.conditional.gcm import SidakLaw
from kstat.conditional.scores import ScoreSums, components, limit_law
from kstat.formula import build_model_frame
from kstat.nulls.spectral import gamma_law

QUICK = settings(max_examples=5, deadline=None, derandomize=True)
MIXED = "y + g ~ x | z + w + site"


def frame(n=200, seed=0, effect=0.0):
    rng = np.random.default_rng(seed)
    z, w, a, e = rng.normal(size=(4, n))
    return pd.DataFrame(
        {
            "y": np.sin(2 * z) + e + effect * a,
            "x": np.sin(2 * z) + a,
            "z": z,
            "w": w,
            "g": rng.choice(list("abc"), n),
            "site": rng.choice(list("pqrs"), n),
        }
    )


def prepared(formula, data):
    design = build_model_frame(formula, data)
    z = covariates_of(design.given)
    return [residuals_of(block, z) for block in design.blocks]


def test_statistic_and_covariance_equal_their_gram_matrix_forms():
    y, x = prepared("y ~ x | z + w", frame())
    varying = next(c for c in components(y, x) if c.name == "varying with z")
    a, b, c = (f @ f.T for f in (y.location.values, x.location.values, y.z.smooth_functions))
    sums = ScoreSums.of(varying)
    assert sums.statistic == pytest.approx((a * b * c).sum() / 200)
    inflated = a * b * c * np.outer(varying.inflation, varying.inflation) / 200
    unscaled = sums.covariance / np.outer(sums.scales, sums.scales)
    assert np.linalg.eigvalsh(unscaled) == pytest.approx(np.linalg.eigvalsh(inflated)[-9:])


def test_combined_law_is_that_of_the_strongest_of_independent_components():
    draws = np.random.default_rng(0).chisquare([1, 6], size=(200_000, 2))
    laws = SidakLaw(gamma_law(1, 2), 0.7), SidakLaw(gamma_law(6, 12), 0.3)
    pvalues = np.minimum(laws[0].sf(draws[:, 0]), laws[1].sf(draws[:, 1]))
    assert stats.kstest(pvalues, "uniform").statistic < 0.004


def test_limit_law_has_the_moments_of_random_signs():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(30, 8))
    draws = np.square(rng.choice([-1, 1], (100_000, 30)) @ scores).sum(axis=1)
    law = limit_law(scores.T @ scores, np.sum(np.square(scores).sum(axis=1) ** 2))
    assert (law.mean, law.sd) == pytest.approx((draws.mean(), draws.std()), rel=0.015)


@pytest.mark.parametrize(("n", "period"), [(240, 12), (730, 7), (730, 30.4), (20_000, 24)])
def test_a_season_along_z_is_removed(n, period):
    t, noise = np.arange(n), np.random.default_rng(0).normal(size=n)
    mean = np.sin(2 * np.pi * t / period)
    y, _ = prepared("y ~ x | t", {"y": mean + noise, "x": noise, "t": t})
    assert np.var(y.span.residuals(mean)) * np.sqrt(n) < 0.2


def test_pvalues_are_uniform_under_a_confounded_null():
    pvalues = [kci_test("y ~ x | z", frame(120, seed)).pvalue for seed in range(80)]
    assert stats.kstest(pvalues, "uniform").pvalue > 0.01


@pytest.mark.parametrize(("n", "events"), [(400, 20), (40_000, 200)])
def test_rare_events_that_never_meet_are_no_evidence(n, events):
    y, x = np.zeros((2, n))
    y[:events] = x[events : 2 * events] = 1
    z = np.random.default_rng(0).normal(size=n)
    assert kci_test("y ~ x | z", {"y": y, "x": x, "z": z}).pvalue > 0.3


def test_a_fit_with_many_levels_does_not_explain_a_binary_side_by_itself():
    def explained(seed):
        rng = np.random.default_rng(seed)
        z, site = rng.normal(size=300), np.arange(300) % 100
        chance = special.expit(2 * z + rng.normal(size=100)[site])
        data = {"y": rng.random(300) < chance, "x": rng.normal(size=300), "z": z, "site": site}
        return kci_test("y ~ x | z + C(site)", data).estimate["explained_y"]

    # The chances make up 43% of the variance.
    assert max(map(explained, range(15))) < 0.8


def test_empty_cells_of_a_large_table_do_not_hide_an_effect():
    rng = np.random.default_rng(0)
    x, other = rng.choice(list("abcdefghijklmnopqrst"), (2, 400))
    y = np.where(rng.random(400) < 0.15, x, other)
    assert kci_test("y ~ x | z", {"y": y, "x": x, "z": rng.normal(size=400)}).pvalue < 0.01


@pytest.mark.parametrize(
    ("component", "leak"),
    [
        ("location", lambda a, e, z: e + 0.4 * a),
        ("spread", lambda a, e, z: e * (0.3 + abs(a))),
        ("varying with z", lambda a, e, z: e + 0.5 * a * np.sign(z)),
        ("detail", lambda a, e, z: e + np.sin(4 * (a + z / 2))),
    ],
)
def test_each_kind_of_dependence_is_found_and_named(component, leak):
    a, e, z = np.random.default_rng(0).normal(size=(3, 500))
    result = kci_test("y ~ x | z", {"y": z + leak(a, e, z), "x": z / 2 + a, "z": z})
    assert result.pvalue < 1e-4
    assert result.parameters["component"] == component
    assert result.null.law.sf(result.statistic) == pytest.approx(result.pvalue)


@QUICK
@given(st.integers(0, 1000))
def test_order_units_names_and_sides_change_nothing(seed):
    data = frame(150, seed, 0.2)
    changed = data.sample(frac=1, random_state=seed).assign(
        y=lambda d: d.y * 1e-7,
        z=lambda d: 1e4 * d.z + 1.7e9,
        g=lambda d: d.g.map({"a": "z", "b": "k", "c": "b"}),
        site=lambda d: d.site.map(dict(zip("pqrs", "dbca", strict=True))),
    )
    first, second = kci_test(MIXED, data), kci_test("x ~ y + g | z + w + site", changed)
    assert (second.statistic, second.pvalue) == pytest.approx((first.statistic, first.pvalue), 1e-5)


def test_large_samples_with_tied_z_ignore_row_order_and_threads():
    data = frame(6000).round({"z": 1, "w": 0})
    first = kci_test("y ~ x | z + w", data, n_jobs=1)
    assert kci_test("y ~ x | z + w", data, n_jobs=2).pvalue == first.pvalue
    assert kci_test("y ~ x | z + w", data[::-1]).pvalue == pytest.approx(first.pvalue, 1e-6)


def test_cached_pieces_give_the_same_pvalue():
    shared = SharedRegressions(capacity=3)
    for formula in (MIXED, "y ~ x | z", "y ~ w | z", "y ~ x | w", "y ~ x | z"):
        design = build_model_frame(formula, frame())
        want = kci_test(formula, frame()).pvalue
        assert shared.pvalue(*design.blocks, design.given) == pytest.approx(want)


def test_a_screen_shares_regressions_only_among_pairs_on_the_same_rows():
    data = frame()
    data.loc[:9, "x"] = data.loc[10:19, "w"] = np.nan
    table = kstat.screen("y ~ x + w + g | z", data).tidy()
    want = [kci_test(f"y ~ {x} | z", data).pvalue for x in "xwg"]
    assert sorted(table.p_value) == pytest.approx(sorted(want))


def test_permuted_components_are_those_of_the_permuted_data():
    data = frame(120, effect=0.3)
    order = np.arange(120)
    for rows in data.groupby("site").indices.values():
        order[rows] = rows[::-1]
    moved = data.assign(y=data.y.to_numpy()[order])
    want = [ScoreSums.of(c).statistic for c in components(*prepared("y ~ x | site", moved))]
    got = [c.permuted(order[None])[0] for c in components(*prepared("y ~ x | site", data))]
    assert got == pytest.approx(want)


def test_pairs_are_permuted_exactly():
    rng = np.random.default_rng(0)
    pair, arm = np.repeat(np.arange(11), 2), np.tile([0, 1], 11)
    arm[-1] = 0
    y = rng.normal(size=11)[pair] + arm + rng.normal(size=22) / 20
    result = kci_test("y ~ C(arm) | C(pair)", {"y": y, "arm": arm, "pair": pair})
    # All ten differences have one sign, which the sign test puts at 2/2¹⁰.
    assert result.pvalue == pytest.approx(2 / 2**10)
    assert result.method.endswith("permutations within strata")
    assert any("1 of 11 strata" in note for note in result.notes)


@pytest.mark.parametrize(("subjects", "n"), [(50, 100), (90, 300), (300, 6000)])
def test_numbered_subjects_are_given_their_own_means(subjects, n):
    rng = np.random.default_rng(0)
    code = np.arange(n) % subjects if n == 100 else rng.integers(subjects, size=n)
    effect = rng.normal(size=subjects)[code]
    y, x = effect + rng.normal(size=(2, n))
    result = kci_test("y ~ x | code", {"y": y, "x": x, "code": code})
    assert result.parameters["df_y"] == result.parameters["df_x"] == len(set(code))
    assert "one value of code to the next" in result.notes[0]
    assert result.pvalue > 0.05


def labels_found(data):
    design = build_model_frame("y ~ x | z", data)
    return refined_for(covariates_of(design.given), design.blocks).labels != ()


def subject_effects(rng, subject):
    return rng.normal(size=subject.max() + 1)[subject]


def with_slopes(rng):
    s, t = np.divmod(np.arange(300), 10)
    return "s + t", subject_effects(rng, s) + subject_effects(rng, s) * (t - 4.5) / 3, s, t


def with_gaps(rng):
    s = np.flatnonzero(rng.random(200) > 0.4) // 2
    return "s", 1.5 * subject_effects(rng, s), s, s


def two_numbered_factors(rng):
    s, t = rng.integers(30, size=(2, 400))
    return "s + t", subject_effects(rng, s) + subject_effects(rng, t), s, t


def a_link_round_subjects(rng):
    s, t = np.arange(400) // 4, rng.normal(size=400)
    return "C(s) + t", 4 * np.tanh(subject_effects(rng, s) + t), s, t


@pytest.mark.parametrize(
    "draw", [with_slopes, with_gaps, two_numbered_factors, a_link_round_subjects]
)
def test_what_subjects_share_is_not_taken_for_dependence(draw):
    def pvalue(rng):
        z, mean, s, t = draw(rng)
        y, x = mean + rng.normal(size=(2, len(s)))
        return kci_test(f"y ~ x | {z}", {"y": y, "x": x, "s": s, "t": t}).pvalue

    assert np.median([pvalue(rng) for rng in np.random.default_rng(0).spawn(9)]) > 0.2


def test_a_number_that_names_the_clusters_is_a_label():
    rng, s = np.random.default_rng(0), np.arange(300) // 3
    y, x = subject_effects(rng, s) + rng.normal(size=(2, 300))
    number, level = (
        kci_test(f"y ~ x | {z}", {"y": y, "x": x, "s": s}, cluster="s", rng=1).pvalue
        for z in ("s", "C(s)")
    )
    assert number == level > 0.05


def test_doses_in_duplicate_are_seldom_taken_for_labels():
    z = np.arange(30.0) // 2
    assert sum(labels_found(frame(30, seed).assign(z=z)) for seed in range(50)) <= 10


def test_a_rounded_measurement_is_seldom_taken_for_labels():
    assert sum(labels_found(frame(300, seed).round({"z": 1})) for seed in range(50)) <= 5


def test_a_measurement_of_whole_subjects_is_not_taken_for_labels():
    data = frame(40).iloc[np.repeat(np.arange(40), 3)]
    noise = np.random.default_rng(0).normal(size=(2, 120))
    assert not labels_found(data.assign(y=data.y + noise[0]))
    assert labels_found(data.assign(y=data.y + noise[0], x=data.x + noise[1]))


def test_screen_sees_labels_as_the_single_test_does():
    rng = np.random.default_rng(0)
    code = rng.integers(40, size=200)
    data = frame().assign(code=code, y=lambda d: d.y + 2 * rng.normal(size=40)[code])
    table = kstat.screen("~ y + x + w | code", data).tidy()
    want = [kci_test(f"{a} ~ {b} | code", data).pvalue for a, b in ("yx", "yw", "xw")]
    assert sorted(table.p_value) == pytest.approx(sorted(want), rel=1e-4)


@pytest.mark.parametrize(
    ("options", "words"), [({"rank": 100}, "lowered to 64"), ({"n_resamples": 99}, "not used")]
)
def test_an_option_that_is_not_followed_gets_a_note(options, words):
    assert words in kci_test("y ~ x | z", frame(), **options).notes[-1]


def test_the_nulls_agree():
    data = frame(400, 1, 0.1)
    spectral = kci_test("y ~ x | z", data).pvalue
    assert 0.01 < spectral < 0.9
    for null in ("bootstrap", "gamma"):
        other = kci_test("y ~ x | z", data, null=null, rng=1)
        assert (other.null.kind, other.pvalue) == (null, pytest.approx(spectral, rel=0.3))


@pytest.mark.parametrize("option", [{"cluster": "unit"}, {"time": "t"}])
def test_repeating_rows_adds_no_evidence_when_declared(option):
    def pvalues(seed):
        data = frame(60, seed).iloc[np.repeat(np.arange(60), 6)]
        data = data.assign(unit=data.index, t=np.arange(360), z=np.tile(np.arange(6.0), 60))
        declared = kci_test("w ~ x | z", data, rng=1, n_resamples=199, **option)
        return kci_test("w ~ x | z", data).pvalue, declared.pvalue

    ignored, declared = np.median([pvalues(seed) for seed in range(9)], axis=0)
    assert ignored < 0.01
    assert declared > 0.15


def test_the_account_of_a_series_names_the_null_that_was_used():
    y, x, z = signal.lfilter([1], [1, -0.6], np.random.default_rng(0).normal(size=(3, 300)))
    data = {"y": y, "x": x, "z": z, "t": np.arange(300)}
    about = kci_test("y ~ x | z", data, time="t", n_resamples=199, rng=1).about.text
    assert "one from random signs for blocks in time" in about


def test_series_told_apart_behind_the_bar_may_share_their_times():
    data = frame(300, effect=1.0).assign(site=np.repeat(list("pqr"), 100), t=np.arange(300) % 100)
    assert kci_test("y ~ x | site + z", data, time="t", n_resamples=199, rng=1).pvalue < 0.02


@pytest.mark.parametrize(
    "x",
    [
        lambda d: 2 * d.z - d.w,
        lambda d: np.sin(2 * d.z),
        lambda d: np.exp(d.z),
        lambda d: d.z * d.w,
        lambda d: d.z > 0.2,
        lambda d: d.site == "p",
    ],
    ids=["linear", "sine", "exp", "product", "threshold", "level"],
)
def test_a_side_that_z_determines_has_a_clear_answer(x):
    result = kci_test("y ~ x | z + w + site", frame(300).assign(x=x))
    assert (result.pvalue, result.estimate["explained_x"]) == (1, 1)
    assert "x is a function of z + w + site" in result.notes[-1]
    assert "function of" in result.report().html


@pytest.mark.parametrize("x", ["z + 2 * w", "z * w", "sin(z)"])
def test_a_side_that_a_rounded_z_determines_has_the_same_answer(x):
    result = kci_test("y ~ x | z + w", frame(2000).round({"z": 1, "w": 0}).eval(f"x = {x}"))
    assert (result.pvalue, result.estimate["explained_x"]) == (1, 1)
    assert "is a function of z + w" in result.notes[-1]


def test_a_side_that_z_nearly_determines_is_still_tested():
    data = frame().assign(x=lambda d: d.z + 1e-4 * d.w, y=lambda d: d.y + d.w)
    result = kci_test("y ~ x | z", data)
    assert result.pvalue < 1e-6
    assert "z explains nearly all of x" in result.notes[-1]


@pytest.mark.parametrize("z", ["C(z)", "z", "z + w"])
@pytest.mark.parametrize("sizes", [(5, 6), (5, 5), (3, 8)])
def test_a_balanced_design_explains_nothing_and_hides_nothing(z, sizes):
    g = np.tile(np.repeat(["a", "b"], sizes), 15)
    cell = np.repeat(np.arange(15), sum(sizes))
    y = 2 * (g == "a") + np.random.default_rng(0).normal(size=len(g))
    result = kci_test(f"y ~ g | {z}", {"y": y, "g": g, "z": cell // 5, "w": cell % 5})
    assert result.pvalue <= (1e-4 if z == "C(z)" else 1e-8)
    assert result.estimate["explained_x"] == 0


def test_constant_z_gives_the_plain_test():
    data = frame().assign(flat=1.0)
    result = kci_test("y ~ x | flat", data, bandwidth="median", rng=1)
    assert result.pvalue == kstat.hsic_test("y ~ x", data, rng=1).pvalue
    assert "plain test" in result.notes[-1]


def test_a_strong_effect_is_not_understated_on_few_rows():
    def effect(n, seed):
        rng = np.random.default_rng(seed)
        z, (a, e) = rng.normal(size=(n, 2)), rng.normal(size=(2, n))
        data = {"y": z.sum(1) + 1.5 * a + e, "x": z.sum(1) + a, "z": z}
        return kci_test("y ~ x | z", data).effect

    small = np.mean([effect(200, seed) for seed in range(40)])
    assert small == pytest.approx(effect(20_000, 0), abs=0.03)


def test_shares_explained_are_the_true_ones():
    a, e, z = np.random.default_rng(0).normal(size=(3, 3000))
    estimate = kci_test("y ~ x | z", {"y": 2 * z + e, "x": a, "z": z}).estimate
    assert (estimate["explained_y"], estimate["explained_x"]) == pytest.approx((0.8, 0), abs=0.02)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ wide | z", {}),
        ("y ~ many | z", {}),
        ("y ~ gram(K) | z", {}),
        ("y ~ x | dist(D)", {}),
        ("y ~ text(words) | z", {}),
        ("y ~ x | text(words) + z", {}),
        ("y ~ x | site", {}),
        ("y ~ x | z", {"kernel": "laplace"}),
        ("y ~ x | z", {"bandwidth": (1.0, 2.0), "rank": 4}),
    ],
)
def test_any_block_shows_a_strong_effect_and_reports(formula, options):
    data = dict(frame(300, effect=1.5))
    x, z = data["x"].to_numpy(), data["z"].to_numpy()
    data |= {
        "wide": x[:, None] + np.random.default_rng(1).normal(size=(300, 50)),
        "many": pd.qcut(x, 40).astype(str),
        "words": [f"a {'high' if value > 0 else 'low'} one" for value in x],
        "K": np.outer(x, x),
        "D": abs(z[:, None] - z),
    }
    result = pickle.loads(pickle.dumps(kci_test(formula, data, **options)))
    assert result.pvalue < 1e-3
    assert result.conf_int[0] <= result.effect <= result.conf_int[1]
    assert len(pickle.dumps(result)) < 8 * 300 * 300


def test_the_estimate_that_the_interval_is_for_is_printed_first():
    result = kstat.hsconic_test("y ~ x | z", frame(), n_resamples=9)
    assert str(result).split("sample estimates:")[1].split()[:2] == ["effect", "HSCONIC"]


def test_report_shows_the_diagnostics():
    html = kci_test(MIXED, frame()).report().html
    for title in ("adjusted away", "check of the adjustment", "Kinds of dependence", "spectra"):
        assert title in html


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"null": "permutation"}, "hsconic_test"),
        ({"null": "spectral", "cluster": "site"}, "cluster="),
        ({"bandwidth": "sup"}, "sup"),
        ({"bandwidth": 1e12}, "tells no rows of"),
        ({"epsilon": 0.1}, "no option epsilon"),
    ],
)
def test_meaningless_options_are_refused(options, words):
    with pytest.raises(KstatError, match=words):
        kci_test("y ~ x | z", frame(), **options)


def test_an_effect_that_varies_with_a_product_of_two_covariates_is_found():
    # Neither b nor c alone changes the slope of y on a.
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 3)), columns=list("abc"))
    data["y"] = (data.a > 0) ^ (data.b > 0) ^ (data.c > 0)
    result = kci_test("y ~ a | b + c", data)
    assert result.parameters["component"] == "varying with z"
    assert result.pvalue < 1e-5

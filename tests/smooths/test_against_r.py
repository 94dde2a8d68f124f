"""Smooths against mgcv's `gam`, and random effects against `lmer` and glmmTMB. `r_cases.py` stores their answers."""

import json
from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose
from r_cases import ANSWERS, CASES, PREDICTED_ROWS, REPEATED

from glmcore._inference.likelihood import marginal_loglik

STORED = json.loads(ANSWERS.read_text())
TWO_OPTIMA = "logit, v + s(x) + (1 | g), reml"  # gam stops at the worse
LEAST_GAIN = 0.1  # in the criterion, at the better
LOGLIK_TOL = 2e-3
PARAMETER_TOL = 2e-3  # relative, of theta or the power
# Under REML, glmmTMB's errors use the observed information and its own dispersion, and allow for the variances.
TMB_REML_SE_TOL = 0.06


@dataclass(frozen=True)
class Tolerance:
    estimate: float = 5e-3  # standard errors
    se: float = 5e-3  # relative
    edf: float = 5e-3
    pvalue: float = 6e-3
    sd: float = 1e-3


# Under ML, gam leaves the unpenalised coefficients at the joint mode. Here they maximise the Laplace likelihood, as in
# glmmTMB, and their errors allow for the strengths.
GAM_ML = Tolerance(estimate=0.1, se=0.07, edf=0.03, pvalue=0.02)


def _named(cases):
    return pytest.mark.parametrize("case", cases, ids=[case.name for case in cases])


def _fit_and_answer(case):
    answer = {key: np.array(values) for key, values in STORED[case.name].items()}
    data = case.data()
    assert_allclose(data["y"].sum(), answer["response_sum"], rtol=1e-6, err_msg="R saw other data. Run r_cases.py.")
    return case.fit(data), answer


def _assert_same_estimates(fit, answer, tol, first_coef=0):
    plain = slice(first_coef, len(answer["coef"]))
    predicted = fit.predict_interval(scale="link")
    assert_allclose((fit.coef[plain] - answer["coef"][plain]) / fit.se[plain], 0, atol=tol.estimate)
    errors = predicted["estimate"][:PREDICTED_ROWS] - answer["eta"]
    assert_allclose(errors / predicted["se"][:PREDICTED_ROWS], 0, atol=tol.estimate)
    assert_allclose(np.sort(fit.variances["sd"]), answer.get("sd", []), atol=tol.sd)
    if "parameter" in answer:
        assert_allclose(fit.family._parameter, answer["parameter"], rtol=PARAMETER_TOL)


def _criterion(fit):
    return -marginal_loglik(fit._estimate, fit._training.source())


@_named([case for case in CASES if case.peer == "gam" and case.name != TWO_OPTIMA])
def test_smooths_agree_with_gam(case):
    fit, answer = _fit_and_answer(case)
    tol = GAM_ML if case.method == "ml" else Tolerance()
    # gam centres a smooth without the frequencies, which moves only the intercept.
    first_coef = int(case.is_weighted and case.response in REPEATED)
    plain = slice(first_coef, len(answer["coef"]))
    _assert_same_estimates(fit, answer, tol, first_coef)
    assert_allclose(fit.edf, answer["edf"], atol=tol.edf)
    assert_allclose(fit.smooths["edf"], answer["smooth_edf"], atol=tol.edf)

    # tw() reports the dispersion that REML finds, and not Pearson's. Beside random effects it is the other way round.
    is_other = case.response == "tweedie" or "|" in case.terms
    scale = np.sqrt(answer["dispersion"] / fit.dispersion) if is_other else 1
    assert_allclose(fit.se[plain] * scale, answer["se"][plain], rtol=tol.se)
    assert_allclose(fit.predict_interval(scale="link")["se"][:PREDICTED_ROWS] * scale, answer["eta_se"], rtol=tol.se)
    if "bs='cc'" not in case.terms:  # gam tests a smooth that is wholly penalised as it does a random effect.
        assert_allclose(fit.smooths["pvalue"], answer["smooth_pvalue"], atol=tol.pvalue)
    if case.method == "ml":
        assert _criterion(fit) < answer["criterion"].item() + LOGLIK_TOL
    elif case.response not in ("gamma", "tweedie"):  # for which gam's log-likelihood is at another dispersion
        assert_allclose(fit.loglik, answer["loglik"], atol=LOGLIK_TOL)


@_named([case for case in CASES if case.name == TWO_OPTIMA])
def test_of_two_optima_the_better_is_found(case):
    fit, answer = _fit_and_answer(case)
    assert _criterion(fit) < answer["criterion"].item() - LEAST_GAIN


@_named([case for case in CASES if case.peer != "gam"])
def test_random_effects_agree_with_lmer_and_glmmtmb(case):
    fit, answer = _fit_and_answer(case)
    tol = Tolerance()
    _assert_same_estimates(fit, answer, tol)
    assert_allclose(fit.loglik, answer["loglik"], atol=LOGLIK_TOL)
    is_tmb_reml = case.peer == "glmmTMB" and case.method == "reml"
    assert_allclose(fit.se[: len(answer["se"])], answer["se"], rtol=TMB_REML_SE_TOL if is_tmb_reml else tol.se)

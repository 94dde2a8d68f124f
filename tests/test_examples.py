"""The worked examples run, and recover the truth from which they made their data."""

import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose

import glmcore

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield lambda name: runpy.run_path(str(EXAMPLES / f"{name}.py"))
    plt.close("all")


def test_insurance_finds_the_true_tariff(run):
    job = run("insurance")
    assert (job["frequency"].terms, job["severity"].terms) == (("ns(age, 4)", "area"), ("log(value)",))
    age, area, value, premium = (job["quotes"][name] for name in ("age", "area", "value", "premium"))
    assert_allclose(premium, 5 * np.exp(np.exp((18 - age) / 8) + 0.4 * (area == "city")) * value**0.35, rtol=0.12)
    assert (np.diff(job["banded"].coef[1:4], prepend=0) < 0).all()  # The true rate falls with age.


def test_epidemiology_covers_the_true_risk_ratios(run):
    with pytest.warns(glmcore.SeparationWarning, match="diver"):
        job = run("epidemiology")
    lower, upper = np.exp(job["clustered"].conf_int()[1:3].T)
    assert (lower < [1.6, 1.02]).all() and (upper > [1.6, 1.02]).all()
    assert job["clustered"].se[1] > job["fit"].se[1]
    # With no case in m rows, the limit is where the expected number of cases is about half of chi-square's 3.84.
    divers = job["cohort"].query("job == 'diver'").assign(job="office")
    assert_allclose(job["divers_at_most"] * job["fit"].predict(divers).sum(), 1.92, rtol=0.15)
    assert np.isfinite(job["firth"].se).all()


def test_counts_finds_the_genes_that_respond(run):
    with pytest.warns(glmcore.SeparationWarning, match="Of 4,000 fits"):
        job = run("counts")
    is_true = job["responds"][job["found"].index]
    assert is_true.sum() > 300 and is_true.mean() > 0.9
    assert_allclose(job["results"].loc[:399, "estimate"].median(), np.log(2), rtol=0.05)

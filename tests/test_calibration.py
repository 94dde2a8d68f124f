"""A quick, seeded part of the null simulation. It finds a test that is far from its level; the whole finds the rest."""

from dataclasses import replace
from importlib import import_module
from pathlib import Path

import pytest

QUICK = ["15 rows, Gaussian", "200 sparse rows, Tweedie", "6 clusters, binary"]


@pytest.fixture
def calibration(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1])
    import_module("calibration.__main__")
    return import_module("calibration")


@pytest.mark.parametrize("name", QUICK)
def test_true_hypotheses_are_seldom_rejected(calibration, name):
    (study,) = (each for each in calibration.studies.STUDIES if f"{each.group}, {each.name}" == name)
    tallies = calibration.study.run(study, most_trials=100)
    assert sum(tallies["drop1"].answered) == 100
    assert calibration.report.faults(study, tallies) == []


def test_a_band_covers_a_curve_that_is_often_fitted_as_a_line(calibration):
    (study,) = (
        each for each in calibration.shrunk.STUDIES if (each.group, each.name) == ("smooths of 200 rows", "binary")
    )
    tallies = calibration.study.run(replace(study, tests={"band": study.tests["band"]}), most_trials=150)
    assert 0.01 < tallies["band"].rate < 0.09


def test_the_simulation_tells_a_valid_test_from_one_that_rejects_twice_as_often(calibration):
    rejects = calibration.study.rejects
    tests = {"valid": rejects, "halved": lambda pvalue: rejects(pvalue / 2)}
    study = calibration.study.Study("uniform", "p-values", 100, lambda rng: rng.random(), tests)
    (fault,) = calibration.report.faults(study, calibration.study.run(study))
    assert "halved" in fault

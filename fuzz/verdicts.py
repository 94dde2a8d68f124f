"""The ways in which judging a case ends early."""

import warnings

import numpy as np

import glmcore

LOWER_PEAKS = ("worse local maximum", "worse theta")  # the faults that a warning can own up to


class Undecided(Exception):
    """The data lie too near the border between two outcomes for either to be called wrong."""


class Fault(Exception):
    """Its arguments are the kind of fault and the details."""


def demand(holds, kind, *details):
    if not holds:
        raise Fault(kind, *details)


def attempt(case, rows=slice(None)):
    """The fit, or the error by which glmcore says why there is none."""
    with warnings.catch_warnings(), np.errstate(all="warn", under="ignore"):
        warnings.simplefilter("error")
        warnings.simplefilter("ignore", glmcore.GLMWarning)
        try:
            return case.fit(rows)
        except (glmcore.ConvergenceError, glmcore.InputError) as error:
            return error


def admits_peaks(case):
    """Whether the fit warns that a higher maximum may exist."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        case.fit()
    return not case.model.is_concave and any("a higher " in str(each.message) for each in caught)

"""What a fitted likelihood gives for each row. Inference is sums of these, and never asks which likelihood it has."""

from .._optimise.estimate import Estimate
from .absorbed import AbsorbedLikelihood
from .base import Likelihood
from .classes import ClassLikelihood
from .one_mean import MeanLikelihood
from .parts import PartLikelihood


def likelihood_of(estimate: Estimate) -> Likelihood:
    if estimate.absorbed is not None:
        return AbsorbedLikelihood(estimate, estimate.absorbed)
    if len(estimate.family.parts) > 1:
        return PartLikelihood(estimate)
    return (ClassLikelihood if estimate.family.has_classes else MeanLikelihood)(estimate)


__all__ = ["Likelihood", "PartLikelihood", "likelihood_of"]

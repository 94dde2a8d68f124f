"""Every study, in the order of the tables."""

from . import single

STUDIES = [*single.STUDIES]

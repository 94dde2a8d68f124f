"""Every study, in the order of the tables."""

from . import batches, single

STUDIES = [*single.STUDIES, *batches.STUDIES]

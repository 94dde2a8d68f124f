"""Every study, in the order of the tables."""

from . import batches, shrunk, single

STUDIES = [*single.STUDIES, *shrunk.STUDIES, *batches.STUDIES]

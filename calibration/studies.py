"""Every study, in the order of the tables."""

from . import batches, parts, shrunk, single

STUDIES = [*single.STUDIES, *shrunk.STUDIES, *parts.STUDIES, *batches.STUDIES]

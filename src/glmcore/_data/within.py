"""The within transformation: rows with absorbed factors, as those of an ordinary model of the columns alone.

Each column gives way to its residual on the levels, and the rest of the linear predictor becomes an offset. At the
maximum, that model has the same coefficients, scores and covariance as the whole (Frisch, Waugh and Lovell).
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from .._design.blocks import Design, Numeric, Rows
from .._design.columns.values import either
from .._types import Floats
from .basis import HALF_MOVE, Basis
from .cells import written_out
from .piece import Piece


@dataclass(slots=True, eq=False)
class Within:
    """Vectors are plain coefficients of the `written_out` rows."""

    centre: Floats
    residuals: Floats  # a row for each column that is independent of the levels and the earlier ones
    mixes: Floats | None  # every column in terms of those, if some are not
    offset: Floats
    direction: Floats | None  # Rows that it moves are skipped.

    def rows(self, piece: Piece) -> Rows:
        rows = piece.rows
        whole = Piece(written_out(piece), Basis(self.centre), piece.threads)
        columns = whole.predict(self.residuals)
        columns = columns if self.mixes is None else self.mixes @ columns
        skip = rows.skip
        if self.direction is not None:
            skip = either(skip, np.abs(whole.predict(self.direction)) >= HALF_MOVE)
        design = Design(rows.design.n, False, (Numeric(columns.T),) if len(columns) else ())
        return replace(rows, design=design, offset=whole.predict(self.offset, offset=True), skip=skip, shares=None)

    def piece(self, piece: Piece) -> Piece:
        return Piece(self.rows(piece), piece.basis, piece.threads)

    def plain(self, coef: Floats) -> Floats:
        """The coefficients of the written-out rows that these of the columns stand for, without the offset."""
        return np.asarray((coef if self.mixes is None else coef @ self.mixes) @ self.residuals)

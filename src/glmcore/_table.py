"""Named columns of results, and how they print."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from html import escape
from textwrap import fill
from typing import Any

import numpy as np

from ._messages import listed, nearest
from ._types import Array
from .errors import InputError, import_extra

MOST_ROWS, END_ROWS = 60, 10  # a table with more rows prints only so many at each end
LONGEST_LABEL = 80
WIDTH = 100  # of printed prose
NO_MATHS = 'class="tex2jax_ignore mathjax_ignore"'  # or a notebook typesets a label such as "$10 to $20"


def printable(text: object) -> str:
    """Text on one line, with control characters written out."""
    line = str(text)
    return line if line.isprintable() else "".join(c if c.isprintable() else repr(c)[1:-1] for c in line)


def shortened(value: object, longest: int = LONGEST_LABEL) -> str:
    """A long label loses its middle: levels of one factor differ at the end."""
    text = printable(value)
    half = longest // 2
    return text if len(text) <= longest else f"{text[: half - 3]}...{text[-half:]}"


def _numbers(values: Array) -> list[str]:
    """With the same decimals, enough to give each four significant digits. Outliers in size get an exponent."""
    sizes = np.abs(values[np.isfinite(values)])
    if (sizes == np.round(sizes)).all() and (sizes < 1e15).all():
        return [f"{value:.0f}" for value in values.tolist()]
    ordinary = sizes[(sizes >= 1e-4) & (sizes < 1e9)]
    decimals = int(np.clip(3 - np.floor(np.log10(ordinary.min(initial=1e9))), 2, 7))
    return [f"{v:.3e}" if 0 < abs(v) < 1e-4 or abs(v) >= 1e9 else f"{v:.{decimals}f}" for v in values.tolist()]


def format_pvalue(value: float) -> str:
    return "<1e-300" if value < 1e-300 else f"{value:.1e}" if value < 1e-4 else f"{value:.4f}"


def _cells(name: str, values: Array) -> list[str]:
    if values.dtype.kind != "f" or values.ndim != 1:
        return [shortened(value) for value in values.tolist()]
    cells = [format_pvalue(value) for value in values.tolist()] if name == "pvalue" else _numbers(values)
    return ["NaN" if cell == "nan" else cell for cell in cells]


class Table(dict[str, Array]):
    """A dict of column names to arrays of one length. So `len` counts columns, and `n_rows` counts rows.

    An array may be a matrix with a column for each of `classes`. It prints and converts as `name[class]` columns.
    `notes` are printed below it: they say why an entry is NaN, or is not to be trusted.
    """

    # It is a real dict because pandas.DataFrame reads any other mapping as a list of its keys.

    def __init__(
        self, columns: Mapping[str, Any], title: str = "", classes: Sequence[Any] = (), notes: Sequence[str] = ()
    ) -> None:
        super().__init__({name: np.asarray(values) for name, values in columns.items()})
        self.title = title
        self.classes = tuple(classes)
        self.notes = list(notes)
        lengths = {values.shape[:1] for values in self.values()}
        if len(lengths) > 1 or () in lengths:
            raise InputError(f"The columns of a Table must be arrays of one length, and {listed(columns)} are not.")

    def __missing__(self, name: str) -> Array:
        raise KeyError(f"No column {name!r}.{nearest(name, self)} The columns are {listed(self, 20)}.")

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Table):
            return False
        return list(self) == list(other) and all(
            np.array_equal(a, b, equal_nan=a.dtype.kind == b.dtype.kind == "f")
            for a, b in zip(self.values(), other.values(), strict=True)
        )

    def __ne__(self, other: object) -> bool:
        return not self == other

    @property
    def n_rows(self) -> int:
        return len(next(iter(self.values()), ()))

    def _like(self, columns: Mapping[str, Any]) -> Table:
        """Other rows of this table."""
        return Table(columns, self.title, self.classes, self.notes)

    def _vectors(self) -> dict[str, Array]:
        vectors: dict[str, Array] = {}
        for name, values in self.items():
            if values.shape[1:] == (len(self.classes),):
                vectors |= {f"{name}[{label}]": column for label, column in zip(self.classes, values.T, strict=True)}
            else:
                vectors[name] = values
        return vectors

    def to_pandas(self) -> Any:
        return import_extra("pandas", "pandas").DataFrame(self._vectors())

    def to_polars(self) -> Any:
        columns = {name: v.tolist() if v.dtype == object else v for name, v in self._vectors().items()}
        return import_extra("polars", "polars").DataFrame(columns)

    def _shown_rows(self) -> Sequence[int]:
        """The rows to print, in order."""
        n = self.n_rows
        return range(n) if n <= MOST_ROWS else [*range(END_ROWS), *range(n - END_ROWS, n)]

    def _grid(self) -> tuple[list[list[str]], list[bool], str]:
        """The cells by row, headings first; which columns are numbers; and a line about the rows left out."""
        shown = np.array(self._shown_rows(), dtype=np.intp)
        vectors = self._vectors()
        columns = [[shortened(name), *_cells(name, values[shown])] for name, values in vectors.items()]
        rows = [list(row) for row in zip(*columns, strict=True)]
        for gap in np.flatnonzero(np.diff(np.r_[-1, shown, self.n_rows]) > 1)[::-1].tolist():
            rows.insert(gap + 1, ["..."] * len(columns))
        footer = f"{len(shown):,} of {self.n_rows:,} rows are shown." if len(shown) < self.n_rows else ""
        return rows, [values.dtype.kind in "fiu" for values in vectors.values()], footer

    def _text_blocks(self) -> list[str]:
        """What is printed before the notes."""
        rows, numeric, footer = self._grid()
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        formats = [f"{'>' if right else '<'}{width}" for right, width in zip(numeric, widths, strict=True)]
        lines = ["  ".join(map(format, row, formats)).rstrip() for row in rows]
        return ["\n".join(line for line in (*map(printable, self.title.split("\n")), *lines, footer) if line)]

    def __repr__(self) -> str:
        notes = "\n".join(fill(printable(note), WIDTH, break_on_hyphens=False) for note in self.notes)
        return "\n\n".join(block for block in (*self._text_blocks(), notes) if block)

    def _html_blocks(self) -> list[str]:
        rows, numeric, footer = self._grid()
        sides = ["right" if right else "left" for right in numeric]

        def line(tag: str, row: list[str]) -> str:
            pairs = zip(sides, map(escape, row), strict=True)
            return f"<tr>{''.join(f'<{tag} style={_align(side)}>{cell}</{tag}>' for side, cell in pairs)}</tr>"

        title = escape(self.title).replace("\n", "<br>")
        caption = f"<caption style={_align('left')}>{title}</caption>" if title else ""
        head = "".join(line("th", row) for row in rows[:1])
        body = "\n".join(line("td", row) for row in rows[1:])
        table = f"<table {NO_MATHS}>{caption}\n<thead>{head}</thead>\n<tbody>\n{body}\n</tbody></table>"
        return [table + (f"\n<p>{footer}</p>" if footer else "")]

    def _repr_html_(self) -> str:
        return "\n".join([*self._html_blocks(), *(f"<p {NO_MATHS}>{escape(note)}</p>" for note in self.notes)])


def _align(side: str) -> str:
    return f'"text-align: {side}"'

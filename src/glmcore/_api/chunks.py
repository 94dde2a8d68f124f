"""The fit to chunks that the caller supplies."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any, Unpack

from .._optimise.control import Options, read_options
from .._results.fit import Fit
from ..errors import InputError
from ..families import Family, get_family
from ..links import Link
from .conclude import Request, conclude, fit_callers_data


def fit_chunks(
    chunks: Callable[[], Iterable[Any]] | Iterable[Any],
    family: str | Family = "gaussian",
    *,
    link: str | Link | None = None,
    intercept: bool = True,
    missing: str = "raise",
    penalty: Any = None,
    bounds: Any = None,
    **options: Unpack[Options],
) -> Fit:
    """Fit the model that `fit` would fit to all of the chunks stacked, while holding only a few of them.

    `chunks()` returns a fresh iterator of (X, y), or of dicts of `X`, `y` and `fit`'s other per-row arguments.
    It is called once for each pass, and must give the same rows in the same order, however it cuts them up.
    """
    from .._data.streaming.opening import stream_callers_chunks

    request = Request(get_family(family, link), read_options(options), penalty, bounds)
    if not callable(chunks) and (isinstance(chunks, Iterator) or not isinstance(chunks, Iterable)):
        what = "a one-shot iterator" if isinstance(chunks, Iterator) else f"a {type(chunks).__name__}"
        raise InputError(
            f"chunks is {what}, and a fit takes several passes. Give a function that returns a fresh iterator: "
            "fit_chunks(read), not fit_chunks(read())."
        )
    read = chunks if callable(chunks) else chunks.__iter__
    return fit_callers_data(request, lambda: stream_callers_chunks(request.of_data(missing), read, intercept), conclude)

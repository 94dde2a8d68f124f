import pytest

from glmcore._data.reading import readers
from glmcore._data.streaming import opening


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    """So that a few thousand rows make several chunks, and many more than the sample holds."""
    monkeypatch.setattr(readers, "chunk_rows", lambda width: 1024)
    monkeypatch.setattr(opening, "LARGE_SAMPLE", 20_000)

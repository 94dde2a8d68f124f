"""The container of a saved model: an uncompressed zip of one JSON description and the arrays that it names."""

from __future__ import annotations

import json
import os
import re
import secrets
import shutil
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.lib import format as npy

from ..._types import Array
from ...errors import InputError

FORMAT = 2
DESCRIPTION = "glmcore.json"
LARGEST_DESCRIPTION = 1 << 28  # bytes; parsed, it takes several times as much
NPY_HEADER = re.compile(
    rb"\x93NUMPY\x01\x00(?s:..)\{'descr': '(?P<type><f8|<i8|\|b1)', 'fortran_order': (?P<fortran>True|False), "
    rb"'shape': \((?P<shape>[\d, ]*)\), \} *\n"
)


def as_path(path: Any) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"path must be the name of a file, not {type(path).__name__}.")
    return Path(path)


@contextmanager
def _replacing(path: Path) -> Iterator[BinaryIO]:
    """A new file that takes the path's place, and its permissions, once it is whole and on the disk."""
    target = path.resolve()
    if not target.parent.is_dir() or (target.exists() and not target.is_file()):
        raise InputError(f"path {str(path)!r} must name a file in a folder that exists.")
    temporary = target.with_name(f".glmcore-{secrets.token_hex(8)}.tmp")
    try:
        with open(temporary, "xb") as file:
            if target.exists():
                shutil.copymode(target, temporary)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(temporary, target)
    finally:
        temporary.unlink(missing_ok=True)


def write_archive(path: Path, model: dict[str, Any]) -> None:
    """Each array in `model` becomes a member, and its place in the description holds that member's name."""
    arrays: dict[str, Array] = {}

    def set_aside(array: Array) -> str:
        name = f"{len(arrays)}.npy"
        arrays[name] = array.astype(array.dtype.newbyteorder("<"), copy=False)
        return name

    description = json.dumps({"format": FORMAT, "model": model}, allow_nan=False, default=set_aside).encode()
    if len(description) > LARGEST_DESCRIPTION:
        raise InputError(
            f"The model's names and levels take {len(description):,} bytes, and a file may hold "
            f"{LARGEST_DESCRIPTION:,}. Give the levels shorter labels."
        )
    with _replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(DESCRIPTION), description)  # undated, so one model always gives one file
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(name), "w", force_zip64=array.nbytes > 1 << 30) as member:
                npy.write_array(member, array, (1, 0), allow_pickle=False)


@contextmanager
def reporting_damage(path: Path) -> Iterator[None]:
    """A damaged file can make its parsers raise nearly anything."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        reason = f"it lacks {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise InputError(
            f"{str(path)!r} is damaged or truncated: {reason:.300}. Copy it again, or save the model again."
        ) from error


def _read_array(content: bytes) -> Array:
    """Unlike `np.load`, this takes memory only for bytes that are there, and parses no Python."""
    if (header := NPY_HEADER.match(content)) is None:
        raise ValueError("an array is not float64, int64 or Boolean in NumPy's format 1.0")
    dtype = np.dtype(header["type"].decode())
    shape = [int(size) for size in header["shape"].replace(b",", b" ").split()]
    values = np.frombuffer(content, dtype, offset=header.end()).reshape(
        shape, order="F" if header["fortran"] == b"True" else "C"
    )
    return values.view(np.uint8) != 0 if dtype.kind == "b" else values.astype(dtype.newbyteorder("="))


def _read_description(archive: zipfile.ZipFile, path: Path) -> Any:
    if (size := archive.getinfo(DESCRIPTION).file_size) > LARGEST_DESCRIPTION:
        raise ValueError(f"its description takes {size:,} bytes, and the limit is {LARGEST_DESCRIPTION:,}")
    description = json.loads(archive.read(DESCRIPTION))
    if (version := description["format"]) > FORMAT:
        raise InputError(
            f"{str(path)!r} has format {version}, from a newer glmcore. This one reads up to {FORMAT}. Upgrade glmcore."
        )
    if version not in range(1, FORMAT + 1):
        raise ValueError(f"there is no format {version}")
    return description["model"]


def read_archive(path: Path) -> tuple[Any, dict[str, Array]]:
    """The model's description, and the arrays by name. Reading a member checks its CRC."""
    with open(path, "rb") as file, reporting_damage(path):
        if not b"PK\3\4".startswith(file.read(4)):
            raise InputError(f"{str(path)!r} is not a model that Fit.save wrote. Pickles are never loaded.")
        try:
            archive = zipfile.ZipFile(file)
        except zipfile.BadZipFile as error:
            raise ValueError("its index, which comes last, is missing or spoilt") from error
        with archive:
            members = archive.infolist()
            if any(member.compress_type != zipfile.ZIP_STORED for member in members):
                raise ValueError("it has compressed members, which could unpack to any size")
            if sum(max(member.file_size, member.compress_size) for member in members) > file.seek(0, os.SEEK_END):
                raise ValueError("its members claim more bytes than it has")
            model = _read_description(archive, path)
            return model, {name: _read_array(archive.read(name)) for name in archive.namelist() if name != DESCRIPTION}

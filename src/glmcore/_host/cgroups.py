"""The limits that Linux's control groups put on a container or a service. The usual counts leave them out."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from math import inf
from pathlib import Path, PurePosixPath

MEMBERSHIPS = Path("/proc/self/cgroup")
MOUNT = Path("/sys/fs/cgroup")


def _folders(controller: str) -> Iterator[Path]:
    """Yield the process's group and those above it, which all bind it. A container may see only the topmost."""
    with suppress(OSError):
        for line in MEMBERSHIPS.read_text().splitlines():
            _, controllers, name = line.split(":", 2)
            if not controllers or controller in controllers.split(","):  # version 2 names none
                group = PurePosixPath(name.lstrip("/"))
                yield from (MOUNT / controllers / each for each in (group, *group.parents))


def _settings(folder: Path, *names: str) -> list[int]:
    """Return the numbers in these files, or none where they are absent or set no limit, as "max" and -1 say."""
    try:
        words = [word for name in names for word in (folder / name).read_text().split()]
    except OSError:
        return []
    return [int(word) for word in words] if all(word.isdigit() for word in words) else []


@cache
def memory_limit() -> float:
    """Return the limit in bytes, or infinity."""
    limits = [inf]
    for folder in _folders("memory"):
        limits += _settings(folder, "memory.max") or _settings(folder, "memory.limit_in_bytes")
    return min(limits)


@cache
def cpu_limit() -> float:
    """Return how many cores' worth of time the process may take, or infinity."""
    limits = [inf]
    for folder in _folders("cpu"):
        if found := _settings(folder, "cpu.max") or _settings(folder, "cpu.cfs_quota_us", "cpu.cfs_period_us"):
            quota, period = found
            limits.append(quota / period)
    return min(limits)

"""How much memory this machine has."""

import os


def physical_memory() -> int:
    """In bytes, or a generous guess where the system does not say."""
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if hasattr(os, "sysconf") else 2**36

"""Keeping the shield's process small."""

import ctypes
import mmap
import re
import sys
from pathlib import Path

_CLEAN = re.compile(
    r"^([0-9a-f]+)-([0-9a-f]+) r-.p [^\n]*libllvmlite[^\n]*\n.*?^Anonymous: +(\d+)", re.M | re.S
)
_M_MMAP_THRESHOLD = -3


def keep_lean() -> None:
    """Call this before numba is imported, in a process that runs nothing but the shield."""
    # Large arrays go back to the system when freed. glibc would keep those of each learning step.
    ctypes.CDLL(None).mallopt(_M_MMAP_THRESHOLD, 128 << 10)
    # Where SciPy is installed numba loads 14 MB of it, for linear algebra that is not used here.
    sys.modules.setdefault("scipy", None)  # type: ignore[arg-type]


def release_compiler() -> None:
    """Unmap the 70 MB of LLVM that numba has read in. Its compiled functions do not use them.

    Only pages that equal the library's file are dropped, so Linux reads them again if need be.
    """
    libc = ctypes.CDLL(None)
    for start, end, changed in _CLEAN.findall(Path("/proc/self/smaps").read_text()):
        if changed == "0":
            address, length = int(start, 16), int(end, 16) - int(start, 16)
            libc.madvise(ctypes.c_void_p(address), ctypes.c_size_t(length), mmap.MADV_DONTNEED)

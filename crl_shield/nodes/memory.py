"""Giving back memory that was only needed to start."""

import ctypes
import mmap
import re
from pathlib import Path

_CLEAN = re.compile(
    r"^([0-9a-f]+)-([0-9a-f]+) r-.p [^\n]*libllvmlite[^\n]*\n.*?^Anonymous: +(\d+)", re.M | re.S
)


def release_compiler() -> None:
    """Unmap the 70 MB of LLVM that numba has read in. Its compiled functions do not use them.

    Only pages that equal the library's file are dropped, so Linux reads them again if need be.
    """
    libc = ctypes.CDLL(None)
    for start, end, changed in _CLEAN.findall(Path("/proc/self/smaps").read_text()):
        if changed == "0":
            address, length = int(start, 16), int(end, 16) - int(start, 16)
            libc.madvise(ctypes.c_void_p(address), ctypes.c_size_t(length), mmap.MADV_DONTNEED)

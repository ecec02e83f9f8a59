"""Unpacks compressed files, but not those that would fill the memory from a few megabytes."""

import bz2
import gzip
import io
import lzma
import re
from collections.abc import Callable
from typing import Any, BinaryIO

from fleetnet.errors import InputError

_ALWAYS_UNPACKED_BYTES, _MOST_EXPANSION = 100_000_000, 200
_OPENERS: dict[bytes, Callable[[BinaryIO], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh\d(1AY&SY|\x17rE8P)": bz2.open,
    rb"\xfd7zXZ": lzma.open,
}


def unpacked(file: Any) -> io.BufferedReader:
    if not file.seekable():  # a pipe
        file = io.BytesIO(file.read())
    opening = file.read(10)
    file.seek(0)
    opener = next((opener for mark, opener in _OPENERS.items() if re.match(mark, opening)), None)
    return io.BufferedReader(_Watched(opener(file), file) if opener else file, 1 << 20)


def require_modest_expansion(packed: int, size: int) -> None:
    if size > max(_ALWAYS_UNPACKED_BYTES, _MOST_EXPANSION * packed):
        raise InputError(
            f"It unpacks to over {_ALWAYS_UNPACKED_BYTES // 10**6} MB and over {_MOST_EXPANSION} "
            "times its size, which is the limit. If it is a real table, save it as plain CSV."
        )


class _Watched(io.RawIOBase):
    def __init__(self, content: Any, source: BinaryIO) -> None:
        self.content, self.source = content, source

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count = self.content.readinto(buffer)
        require_modest_expansion(self.source.tell(), self.content.tell())
        return count

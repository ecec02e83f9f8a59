"""Writing files so that a crash or a full disk never leaves half of one."""

import errno
import os
import secrets
import stat
from contextlib import suppress
from pathlib import Path
from typing import TypeAlias

PathLike: TypeAlias = str | os.PathLike[str]


def write_atomically(path: PathLike, content: bytes | str) -> None:
    """Replaces the file at `path` in one step, with its permissions, or leaves it as it was."""
    content = content.encode() if isinstance(content, str) else content
    if is_stream(path):
        Path(path).write_bytes(content)
        return
    require_writable(path)
    target = Path(path).resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{target.name}.{secrets.token_hex(4)}.partial")
    try:
        with draft.open("xb") as file:
            if target.exists():
                set_permissions(draft, target.stat())
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def is_stream(path: PathLike) -> bool:
    """Whether it is a pipe or a device, which is written to and never replaced."""
    path = Path(path)
    return path.exists() and not path.is_file() and not path.is_dir()


def require_writable(path: PathLike) -> None:
    """A rename would replace a read-only file. Its mode counts for the superuser too."""
    path = Path(path)
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder: give the name of a file.")
    if path.exists() and not (os.access(path, os.W_OK) and path.stat().st_mode & 0o222):
        remedy = "it is read-only. Make it writable, or write elsewhere"
        raise PermissionError(errno.EACCES, remedy, str(path))


def set_permissions(path: Path, like: os.stat_result) -> None:
    """The mode and, as far as this user may give them, the group and the owner."""
    with suppress(OSError, AttributeError):  # Windows has no chown
        os.chown(path, -1, like.st_gid)
        os.chown(path, like.st_uid, -1)
    if path.stat().st_mode != like.st_mode:  # some file systems have one mode, and refuse chmod
        path.chmod(stat.S_IMODE(like.st_mode))

"""The host memory that this process may still allocate."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

_MEMBERSHIP_FILE = Path("/proc/self/cgroup")
_CGROUP_ROOT = Path("/sys/fs/cgroup")
# For each controller list: the limit's file, the usage's file, and the prefix in `memory.stat`.
_CGROUP_FILES = {
    "": ("memory.max", "memory.current", ""),  # version 2
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),  # version 1
}


def get_available_bytes(requested_bytes: int) -> int:
    """Return the minimum of the system's available memory and the cgroup's remaining quota.

    Swap counts only if `requested_bytes` exceeds the available physical memory.
    """
    import psutil

    available = psutil.virtual_memory().available
    if requested_bytes > available:  # Windows reads swap from counters that may be disabled
        available += psutil.swap_memory().free
    return int(min([available, *_iter_cgroup_available_bytes()]))


def _iter_cgroup_available_bytes() -> Iterator[int]:
    """Yield the remaining quota of the process's cgroup and of each ancestor that has a limit."""
    lines = _MEMBERSHIP_FILE.read_text().splitlines() if _MEMBERSHIP_FILE.exists() else []
    for _, controllers, group in (line.split(":", 2) for line in lines):
        if controllers not in _CGROUP_FILES:
            continue
        limit_file, usage_file, prefix = _CGROUP_FILES[controllers]
        group_path = PurePosixPath(group).relative_to("/")
        for ancestor in (group_path, *group_path.parents):
            directory = _CGROUP_ROOT / controllers / ancestor
            # A container mounts only its own subtree, and "max" means no limit.
            with suppress(OSError, ValueError):
                limit = int((directory / limit_file).read_text())
                usage = int((directory / usage_file).read_text())
                stat = dict(map(str.split, (directory / "memory.stat").read_text().splitlines()))
                page_cache = sum(
                    int(stat.get(f"{prefix}{state}_file", 0)) for state in ("active", "inactive")
                )
                yield max(limit - usage + page_cache, 0)

"""Checks that an allocation fits in the available memory before it is made."""

from collections.abc import Iterator
from contextlib import suppress
from contextvars import ContextVar
from pathlib import Path

from poe_cvx.common.errors import InputError, Parameter

MIN_CHECKED_BYTES = 2**28  # smaller allocations are not checked
CGROUP_ROOT, PROCESS_CGROUP_FILE = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
# By controller (cgroup v2, then v1): the limit file, the usage file, and the statistic of reclaimable page cache.
CGROUP_MEMORY_FILES = {
    "": ("memory.max", "memory.current", "inactive_file"),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
}

# The bytes that this process may use if it is one of several parallel workers, else None.
worker_memory_budget: ContextVar[int | None] = ContextVar("worker_memory_budget", default=None)


def get_available_memory() -> int:
    """Return the bytes available: the minimum over system memory, cgroups, RLIMIT_AS and the worker's budget."""
    import psutil

    process = psutil.Process()
    byte_limits = [psutil.virtual_memory().available, *_read_cgroup_free_bytes()]
    if hasattr(process, "rlimit") and (limit := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
        byte_limits.append(limit - process.memory_info().vms)
    if (budget := worker_memory_budget.get()) is not None:
        byte_limits.append(budget)
    return max(0, min(byte_limits))


def _read_cgroup_free_bytes() -> Iterator[int]:
    """Yield the unused bytes under the limit of this process's control group and of each of its ancestors."""
    for line in PROCESS_CGROUP_FILE.read_text().splitlines() if PROCESS_CGROUP_FILE.exists() else ():
        _, controller, path = line.split(":", 2)
        if controller not in CGROUP_MEMORY_FILES:
            continue
        limit_file, usage_file, reclaimable_key = CGROUP_MEMORY_FILES[controller]
        process_group = Path(path.lstrip("/"))
        for group in (process_group, *process_group.parents):
            group_directory = CGROUP_ROOT / controller / group
            with suppress(OSError, ValueError):  # a container hides some groups, and "max" means unlimited
                free_bytes = int((group_directory / limit_file).read_text()) - int(
                    (group_directory / usage_file).read_text()
                )
                statistics = dict(row.split() for row in (group_directory / "memory.stat").read_text().splitlines())
                yield free_bytes + int(statistics.get(reclaimable_key, 0))


def check_memory(required_bytes: int, operation: str, *remedy: str | Parameter) -> None:
    """Raise InputError if `required_bytes` are not available for `operation`, such as "solving for 20,000 items"."""
    if required_bytes > MIN_CHECKED_BYTES and required_bytes > (free_bytes := get_available_memory()):
        remedy_prefix = ";" if worker_memory_budget.get() is None else " for each worker; use fewer jobs, or"
        sizes = f"needs about {required_bytes / 2**30:,.1f} GiB, and {free_bytes / 2**30:,.1f} GiB are free"
        raise InputError(f"{operation} {sizes}{remedy_prefix} ", *remedy)

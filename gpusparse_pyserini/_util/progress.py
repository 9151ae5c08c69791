"""Progress bars, on standard error."""

from tqdm import tqdm


def progress_bar(task: str, total: int | None, unit: str) -> tqdm:
    """A bar that appears only if the task takes a while."""
    return tqdm(desc=task, total=total, unit=f" {unit}", unit_scale=True, delay=1, mininterval=0.5)

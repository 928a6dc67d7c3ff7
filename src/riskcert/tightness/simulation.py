"""Drawing datasets and compressing them, on all cores and in constant memory.

A uniform sample is 32 random bits. That moves a threshold by about 1e-10 at most, far less than the
largest allowed simulation can detect. The leading bytes decide most small datasets, so the other
bits are drawn only for the datasets that need them.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from riskcert import bounds
from riskcert.arrays import Floats, Mask
from riskcert.errors import InputError
from riskcert.samples.workers import run_each, worker_count

MAX_SAMPLES = 10**12  # So many cannot detect that a sample has only 32 bits.
_SAMPLES_PER_TASK = 2**23  # Each task has its own stream, so the workers do not shape the result.
_SAMPLES_PER_CHUNK = 2**18  # They take 1 MB, and stay in the processor's cache.
_COUNTED_TO_N = 24  # Counting takes n² comparisons, so beyond this it is quicker to sort.

SizeCounts = NDArray[np.int64]
Bits = NDArray[np.uint32]


def check_datasets(datasets: int, n: int) -> int:
    """Return ``datasets`` as an int, or raise unless so many can be simulated."""
    datasets = bounds.check_count("datasets", datasets)
    if datasets * n > MAX_SAMPLES:
        raise InputError(
            f"{datasets:,} datasets of {n:,} pass the limit of 1e12 samples. "
            f"Ask for at most {MAX_SAMPLES // n:,}."
        )
    return datasets


def count_sizes(
    thresholds: Floats, datasets: int, seed: int, n_jobs: int | None
) -> Iterator[SizeCounts]:
    """Yield, a share of the ``datasets`` at a time, how many compress to each size from 0 to n."""
    n = len(thresholds)
    datasets = check_datasets(datasets, n)
    limits = np.maximum(thresholds * 2.0**32 - 0.5, 0).astype(np.uint32)
    per_task = _SAMPLES_PER_TASK // n
    tasks = (range(datasets)[first : first + per_task] for first in range(0, datasets, per_task))
    workers = min(worker_count(n_jobs), datasets // per_task + 1)
    # NumPy releases the interpreter's lock, so threads do, and they start at once.
    yield from run_each(partial(_run_task, limits, seed), tasks, workers, prefer="threads")


def sizes_by_counting(under: Mask) -> NDArray[np.uint8]:
    """Return each dataset's size: the least k with at most k samples under limit k, or else n.

    ``under[k, i, d]`` tells whether sample i of dataset d is under limit k.
    """
    n = len(under)
    k = np.arange(n, dtype=np.uint8)[:, None]
    passed = under.view(np.uint8).sum(axis=1, dtype=np.uint8) > k
    # 255 where limit k is passed, and k where it is not. This is far quicker than np.where.
    sizes: NDArray[np.uint8] = (passed.view(np.uint8) * 255 | k).min(axis=0, initial=n)
    return sizes


def sizes_by_sorting(samples: Bits, limits: Bits) -> NDArray[np.intp]:
    """Return, for each row, how many of its smallest samples pass. The rows are sorted in place."""
    samples.sort(axis=1)
    above = samples > limits
    first = above.argmax(axis=1)
    return np.where((first > 0) | above[:, 0], first, len(limits))


def _run_task(limits: Bits, seed: int, numbers: range) -> SizeCounts:
    n, datasets = len(limits), len(numbers)
    generator = np.random.SFC64(np.random.SeedSequence(seed, spawn_key=[numbers.start]))
    per_chunk = max(_SAMPLES_PER_CHUNK // n, 1)
    chunks = (min(per_chunk, datasets - first) for first in range(0, datasets, per_chunk))
    sizes = [_draw_sizes(generator, count, limits) for count in chunks]
    counts = np.bincount(np.concatenate(sizes), minlength=n + 1)
    counts[n] += datasets - counts.sum()
    return counts


def _draw_sizes(generator: np.random.BitGenerator, datasets: int, limits: Bits) -> NDArray[Any]:
    """Return the sizes of random datasets. Those of size n may be left out."""
    n = len(limits)
    if n > _COUNTED_TO_N:
        return sizes_by_sorting(_draw(generator, datasets, n, np.uint32), limits)
    limits = limits[:, None, None]
    heads = _draw(generator, n, datasets, np.uint8)
    least_sizes = sizes_by_counting(heads < (limits >> 24).astype(np.uint8))
    heads = heads.compress(least_sizes < n, axis=1)
    samples = _draw(generator, n, heads.shape[1], "<u4")
    samples.view(np.uint8)[:, 3::4] = heads  # In little-endian order the leading byte comes last.
    return sizes_by_counting(samples <= limits)


def _draw(
    generator: np.random.BitGenerator, rows: int, columns: int, kind: DTypeLike
) -> NDArray[Any]:
    words = generator.random_raw(-(-rows * columns * np.dtype(kind).itemsize // 8))
    return np.frombuffer(words, kind, rows * columns).reshape(rows, columns)

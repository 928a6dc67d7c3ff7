"""The rows of a PyTorch ``Dataset`` as a batch, which loads each only when it is asked for."""

from collections.abc import Sequence
from dataclasses import dataclass
from hashlib import blake2b
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from riskcert.errors import InputError, UnsoundError
from riskcert.samples.batches import Indices, copied, is_a, leaves

# So many values of each part of an item, such as an image, are kept for the screen.
_VALUES_KEPT = 16
# So many items are loaded a second time, to find random augmentation.
_LOADED_TWICE = 32


@dataclass(frozen=True, eq=False, repr=False)
class DatasetRows:
    """Some rows of one or more datasets. It is a dataset too, and a ``DataLoader`` takes it.

    Attributes:
        datasets: Where the rows are.
        places: For each row, the number of its dataset and its index there.
        summaries: For each row, a hash of its content and a few of its values. NumPy sees these
            records, so keys, the fingerprint and the screen for dependence need load nothing.
    """

    datasets: tuple[Any, ...]
    places: Indices
    summaries: NDArray[np.void]

    @property
    def shape(self) -> tuple[int]:
        """The number of rows."""
        return (len(self),)

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, rows: Any) -> Any:
        if isinstance(rows, Integral):
            source, index = self.places[int(rows)].tolist()
            # An item may be a view of the dataset's memory, and a learner may write to it.
            return copied(self.datasets[source][index])
        return DatasetRows(self.datasets, self.places[rows], self.summaries[rows])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[np.void]:
        return np.array(self.summaries, dtype, copy=copy)

    def __array_function__(self, function: Any, types: Any, arguments: Any, _: Any) -> Any:
        is_join = function is np.concatenate and set(types) == {DatasetRows}
        return _join_rows(arguments[0]) if is_join else NotImplemented

    def __deepcopy__(self, memo: object) -> Self:
        return self


def is_dataset(value: object) -> bool:
    """Return whether ``value`` is one of PyTorch's datasets or loaders."""
    return is_a(value, "torch.utils.data", "Dataset", "DataLoader")


def dataset_rows(dataset: Any) -> DatasetRows:
    """Return the rows of ``dataset``, after one pass that keeps only a summary of each."""
    is_stream = is_a(dataset, "torch.utils.data", "IterableDataset", "DataLoader")
    if is_stream or not hasattr(dataset, "__len__"):
        raise InputError(
            f"Samples need a Dataset with __getitem__ and __len__; got a {type(dataset).__name__}. "
            "For a DataLoader, pass its dataset."
        )
    if (total := len(dataset)) == 0:
        raise InputError("There are no samples.")
    first = _split_item(dataset[0])
    widths = [min(part.size, _VALUES_KEPT) if _is_numeric(part) else 0 for part in first]
    table = np.empty((total, sum(widths) + 1))
    for index in range(total):
        table[index] = _summarize_item(dataset, index, widths)
    for index in np.linspace(0, total - 1, _LOADED_TWICE).astype(int).tolist():
        if _summarize_item(dataset, index, widths)[-1] != table[index, -1]:
            raise UnsoundError(
                f"Item {index} of the dataset differs each time that it is loaded, so it is no one "
                "sample. Move random augmentation into the module, for when it is training."
            )
    summaries = table.view([("summary", float, table.shape[1:])])[:, 0]
    places = np.column_stack([np.zeros(total, np.int64), np.arange(total)])
    return DatasetRows((dataset,), places, summaries)


def _split_item(item: Any) -> list[NDArray[Any]]:
    parts = leaves(tuple(item) if isinstance(item, list) else item)
    return [np.asarray(_as_array(part)) for part in parts]


def _as_array(part: Any) -> Any:
    if not is_a(part, "torch", "Tensor"):
        return part
    tensor = part.detach().cpu()
    # NumPy lacks some of the narrow floats.
    return tensor.float() if tensor.is_floating_point() and tensor.itemsize < 4 else tensor


def _is_numeric(part: NDArray[Any]) -> bool:
    return part.dtype.kind in "biuf"


def _summarize_item(dataset: Any, index: int, widths: list[int]) -> list[float]:
    """Return evenly spaced values of each part of an item, and then a hash of all of it."""
    parts, values = _split_item(dataset[index]), []
    digest = blake2b(digest_size=6)  # A float holds 48 bits exactly.
    if len(parts) != len(widths):
        raise InputError(f"Item {index} has {len(parts)} parts, but item 0 has {len(widths)}.")
    for part, width in zip(parts, widths, strict=True):
        if part.dtype.hasobject:
            import joblib

            digest.update(joblib.hash(part).encode())
        else:
            digest.update(part.tobytes())
        if part.size and _is_numeric(part):
            values += part.flat[(2 * np.arange(width) + 1) * part.size // (2 * width or 1)].tolist()
        else:
            values += [np.nan] * width
    return [*values, int.from_bytes(digest.digest())]


def _join_rows(parts: Sequence[DatasetRows]) -> DatasetRows:
    datasets = {id(dataset): dataset for part in parts for dataset in part.datasets}
    places = []
    for part in parts:
        numbers = np.array([list(datasets).index(id(dataset)) for dataset in part.datasets])
        places.append(np.column_stack([numbers[part.places[:, 0]], part.places[:, 1]]))
    summaries = np.concatenate([part.summaries for part in parts])
    return DatasetRows(tuple(datasets.values()), np.concatenate(places), summaries)

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest

from riskcert.compression import pick_rounds, scan
from riskcert.errors import FileError, InputError, UnsoundError
from riskcert.samples import as_samples, set_aside
from riskcert.samples.sources import scan_parquet

Z = np.round(np.random.default_rng(0).normal(size=(9000, 3)), 1)


def matrix(batch):
    return np.column_stack(batch) if isinstance(batch, tuple) else np.asarray(batch)


def outcome(data, n_jobs=None):
    samples = as_samples(data, n_jobs=n_jobs)
    aside, rest = set_aside(samples, 2000, seed=0)
    rounds = pick_rounds(
        rest,
        lambda batch, _: matrix(batch).max(axis=0, initial=-9),
        lambda corner, batch: (matrix(batch) - corner).max(axis=1),
    )
    path = [(each.picked.tolist(), each.k) for each in rounds]
    return samples.fingerprint, matrix(samples.take(aside)).tolist(), path


def memory_mapped(folder):
    np.save(folder / "z.npy", Z)
    return np.load(folder / "z.npy", mmap_mode="r")


def parquet(folder):
    for number, part in enumerate(np.split(Z, [10, 5000])):
        pl.DataFrame(part).write_parquet(folder / f"{number}.parquet", row_group_size=700)
    return folder


SOURCES = {
    "memory": lambda _: Z,
    "memory-mapped": memory_mapped,
    "parquet": parquet,
    "dask": lambda _: da.from_array(Z, chunks=(777, 2)),
    "dask, empty chunk": lambda _: da.from_array(Z, chunks=((0, 1, 0, 8999), 3)),
    "dask, unknown sizes": lambda _: (z := da.from_array(Z, chunks=4000))[z[:, 0] < 99],
    "dask beside numpy": lambda _: (da.from_array(Z[:, :2], chunks=2500), Z[:, 2]),
    "dask frame": lambda _: dd.from_pandas(pd.DataFrame(Z, columns=list("abc")), npartitions=3),
}


@pytest.mark.parametrize("source", SOURCES)
def test_storage_and_chunks_change_nothing(source, tmp_path, monkeypatch):
    expected = outcome(Z)
    monkeypatch.setattr("riskcert.samples.numbered.NUMBERS_PER_BLOCK", 900)
    assert outcome(SOURCES[source](tmp_path)) == expected


@pytest.mark.parametrize("source", ["memory", "memory-mapped"])
def test_workers_change_nothing(source, tmp_path):
    assert outcome(SOURCES[source](tmp_path), n_jobs=2) == outcome(Z)


def test_what_cannot_be_read_is_named(tmp_path):
    (tmp_path / "z.csv").write_text("1,2\n")
    for name in ("z.csv", "absent.parquet"):
        with pytest.raises(FileError, match=name):
            as_samples(tmp_path / name)
    with pytest.raises(InputError, match="n_jobs"):
        as_samples(Z, n_jobs=0)
    with pytest.raises(InputError, match="in memory"):
        as_samples(da.from_array(Z), groups=np.arange(len(Z)))


def test_data_that_changes_between_passes_is_refused():
    shuffled = dask.delayed(lambda: np.random.default_rng().permutation(Z))()
    with pytest.raises(UnsoundError, match="one pass to the next"):
        outcome(da.from_delayed(shuffled, Z.shape, float))
    with pytest.raises(UnsoundError, match="lazy frame"):
        as_samples(pl.LazyFrame(Z).unique())


@pytest.mark.parametrize("view", [lambda z: z, np.asarray])
def test_workers_do_not_lose_copy_on_write_changes(view, tmp_path):
    changed = np.load(memory_mapped(tmp_path).filename, mmap_mode="c")
    changed *= 2
    worst = scan(as_samples(view(changed), n_jobs=2), lambda _, z: z[:, 0] - 2, None, 0)
    assert worst.violators == np.sum(Z[:, 0] > 1)


def test_dask_frames_side_by_side_are_read_a_partition_at_a_time():
    frame = dd.from_pandas(pd.DataFrame(Z, columns=list("abc")), npartitions=3)
    parts = frame[["a"]], frame["b"], da.from_array(Z[:, 2], chunks=1000)
    assert outcome(parts) == outcome(Z)
    assert as_samples(parts[:2]).fold(lambda block: [len(block.ids)], list.__add__) == [3000] * 3
    with pytest.raises(InputError, match="same partitions"):
        as_samples((frame, frame.repartition(npartitions=2)))
    with pytest.raises(InputError, match="same number of rows"):
        as_samples((frame, Z[1:]))


def test_large_integers_beside_missing_cells_hash_alike_in_any_chunks(tmp_path, monkeypatch):
    frame = pl.DataFrame({"seed": [None, *range(2**60, 2**60 + 5000)]})
    frame.write_parquet(tmp_path / "seeds.parquet")
    expected = as_samples(frame).fingerprint
    monkeypatch.setattr("riskcert.samples.numbered.NUMBERS_PER_BLOCK", 1)
    assert as_samples(tmp_path / "seeds.parquet").fingerprint == expected


def visited(samples):
    return np.concatenate(samples.fold(lambda block: [matrix(block.batch)], list.__add__))


def test_a_pass_meets_every_row_of_a_frame_whose_files_dask_fuses(tmp_path):
    wide = pd.DataFrame(np.random.default_rng(0).random((1200, 12)), columns=list("abcdefghijkl"))
    dd.from_pandas(wide, npartitions=12).to_parquet(tmp_path)
    stored = dd.read_parquet(tmp_path)
    for data in (stored[["a", "b"]], (stored["a"], stored[["b"]])):
        samples = as_samples(data)
        assert len(samples) == 1200
        assert np.array_equal(np.sort(visited(samples), 0), np.sort(wide[["a", "b"]], 0))


def test_a_piece_that_changes_its_length_is_refused_without_a_count():
    kept = [50]
    frame = dd.from_pandas(pd.DataFrame(Z[:100]), npartitions=2)
    with dask.config.set(scheduler="synchronous"):
        samples = as_samples(frame.map_partitions(lambda part: part[: kept[0]], meta=frame._meta))
        kept[0] = 49
        with pytest.raises(UnsoundError, match=r"^\D*differs from one pass\D*$"):
            visited(samples)


def test_a_parquet_path_is_no_pattern_and_hidden_files_are_passed_over(tmp_path):
    folder = tmp_path / "site=[1]"
    (folder / "_temporary").mkdir(parents=True)
    for name, rows in [("run[1]", 5), ("run1", 7), ("_temporary/run2", 11), (".run3", 13)]:
        pl.DataFrame(Z[:rows]).write_parquet(folder / f"{name}.parquet")
    (folder / ".DS_Store").write_bytes(b"\0\0\0\1Bud1")
    (folder / "_SUCCESS").write_text("{}")
    assert len(as_samples(folder / "run[1].parquet")) == 5
    assert np.array_equal(visited(as_samples(folder)), np.vstack([Z[:7], Z[:5]]))


def test_partitions_are_the_folders_inside_the_path_and_may_be_read_as_text(tmp_path):
    folder = tmp_path / "site=3" / "data"
    folder.parent.mkdir()
    pd.DataFrame({"a": [0.5, 1.5], "wave": [1, 2]}).to_parquet(folder, partition_cols=["wave"])
    assert scan_parquet(folder).collect().rows() == [(0.5, 1), (1.5, 2)]
    assert scan_parquet(folder, text_partitions=True).collect().rows() == [(0.5, "1"), (1.5, "2")]

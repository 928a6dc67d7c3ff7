"""Samples from a simulator, which are drawn block by block as they are needed, and not kept."""

import copy
from collections.abc import Callable, Sequence
from functools import cached_property, partial, reduce
from hashlib import blake2b
from operator import call
from typing import Self, TypeVar

import numpy as np

from riskcert import bounds
from riskcert.errors import InputError, LearnerError, RiskcertError, UnsoundError, bad_argument
from riskcert.samples import batches
from riskcert.samples.batches import Batch, Indices
from riskcert.samples.block import Block
from riskcert.samples.keys import row_keys
from riskcert.samples.numbered import NUMBERS_PER_BLOCK, InMemory, Samples, block_length
from riskcert.samples.splits import Seed, seed_of
from riskcert.samples.stored import Stored, Task
from riskcert.samples.workers import run_each

T = TypeVar("T")
Draw = Callable[[np.random.Generator, int], Batch]

# The first blocks are kept, up to 64 MiB of floats. A smaller set is then drawn only once.
_KEPT_BLOCKS = 2**23 // NUMBERS_PER_BLOCK
_TRIAL_ROWS = 64
# Independent blocks are hardly ever equal if they hold this many different rows.
_TOO_VARIED_TO_REPEAT = 24
_MOST_SAMPLES = 10**11  # The list of blocks would outgrow the memory.
_USE_THE_GENERATOR = "It must take all its randomness from the generator that it is given."


def drawn(draw: Draw, n: int, *, rng: Seed = 0) -> Samples:
    """Return ``n`` samples that a simulator makes as they are needed, for any method to take.

    Nothing is stored: a block is drawn again from its seed for each pass. ``validate`` and each
    step of a `riskcert.scenario.Problem` draw from streams of their own, so one source serves all.

    Args:
        draw: ``draw(generator, count)`` returns so many independent samples, as an array or any
            other batch. All its randomness comes from that NumPy generator.
        n: How many samples there are.
        rng: The seed. In a loop of your own, in which one result shapes the next model, pass one
            NumPy generator to every call, so that each gets new samples.

    Raises:
        UnsoundError: If a block comes out differently when it is drawn again, or equals another.

    Examples:
        >>> len(drawn(lambda generator, count: generator.normal(size=(count, 3)), 10**9))
        1000000000
    """
    if not callable(draw):
        raise bad_argument("draw", "a function of a generator and a count", draw)
    if (n := bounds.check_count("n", n, least=1)) > _MOST_SAMPLES:
        raise bad_argument("n", f"at most {_MOST_SAMPLES:,}", n)
    return Drawn(draw, n, (seed_of(rng),))


class Drawn(Stored):
    """Each piece is one block, drawn from a seed of its own under the ``stream``."""

    keeps_rows = True

    def __init__(self, draw: Draw, n: int, stream: tuple[int, ...]) -> None:
        self._draw, self._n, self._stream = draw, n, stream
        self._digests: dict[int, int] = {}
        self._pieces_by_digest: dict[int, int] = {}
        self._kept: dict[int, Batch] = {}
        # Three trial blocks, numbered below 0, show a simulator that ignores its generator.
        for piece in (-1, -1, -2):
            trial = _draw_block(draw, self._seed_of(piece), _TRIAL_ROWS)
            self._check(piece, *_summarise(trial))
        super().__init__(batches.copied(trial), None)

    def for_stream(self, name: int) -> Self:
        other = type(self)(self._draw, self._n, (*self._stream, name))
        other.n_jobs = self.n_jobs
        return other

    def for_screen(self) -> Samples:
        return InMemory(self.take(np.arange(self._edges[1])), None)

    def keep(self, found: Sequence[Block]) -> None:
        ids = np.concatenate([block.ids for block in found])
        new = np.flatnonzero(~np.isin(ids, self._fetched.ids))
        rows = batches.concatenate([block.batch for block in found])
        self._fetched.add(ids[new], batches.take(rows, new))

    def ranks_to_split(self, count: int) -> int:
        # Blocks are independent, so a few whole ones will do, and the others need not be drawn.
        enough = self.at_ranks(np.array([max(count, 1) - 1]))[0]
        end = self._edges[np.searchsorted(self._edges, enough, side="right")]
        return int(end - np.searchsorted(self.left_out, end))

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the number of samples and of the first block, which stands for the seed."""
        if self._whole is not self:
            return self._whole.fingerprint
        first = self._run([(0, row_keys)], lambda keys, _: keys)
        return blake2b(first.tobytes() + self._n.to_bytes(8), digest_size=16).hexdigest()

    def _split(self, batch: Batch, n_jobs: int | None) -> tuple[Indices, list[Batch]]:
        edges = np.append(np.arange(0, self._n, block_length(batch, self._n, None)), self._n)
        return edges, [None] * (len(edges) - 1)

    def _run(self, tasks: Sequence[Task[T]], merge: Callable[[T, T], T]) -> T:
        lengths = np.diff(self._edges).tolist()
        work = (
            partial(_visit, self._draw, self._seed_of(piece), lengths[piece], function)
            for piece, function in tasks
            if piece >= _KEPT_BLOCKS
        )
        visited = iter(run_each(call, work, self.n_jobs))

        def finish(piece: int, function: Callable[[Batch], T]) -> T:
            if piece >= _KEPT_BLOCKS:
                digest, is_varied, result = next(visited)
                self._check(piece, digest, is_varied)
                return result
            if piece not in self._kept:
                block = _draw_block(self._draw, self._seed_of(piece), lengths[piece])
                self._check(piece, *_summarise(block))
                self._kept[piece] = batches.copied(block)
            return function(self._kept[piece])

        return reduce(merge, (finish(*task) for task in tasks))

    def _seed_of(self, piece: int) -> np.random.SeedSequence:
        # The depth is part of the key, so that no stream's block is another's.
        return np.random.SeedSequence([len(self._stream), piece + 2, *self._stream])

    def _check(self, piece: int, digest: int, is_varied: bool) -> None:
        if self._digests.setdefault(piece, digest) != digest:
            raise UnsoundError(f"draw gives other samples for the same seed. {_USE_THE_GENERATOR}")
        if is_varied and self._pieces_by_digest.setdefault(digest, piece) != piece:
            raise UnsoundError(f"draw gives the same samples for two seeds. {_USE_THE_GENERATOR}")


def _draw_block(draw: Draw, seed: np.random.SeedSequence, count: int) -> Batch:
    """Return the user's samples. Their next call may write to that memory, so copy what is kept."""
    try:
        block = draw(np.random.default_rng(seed), count)
    except RiskcertError:
        raise
    except Exception as error:
        raise LearnerError(f"draw raised {type(error).__name__}: {error}") from error
    if (made := batches.count(block)) != count:
        raise InputError(
            f"draw was asked for {count:,} samples along the first axis, and gave {made:,}."
        )
    return block


def _visit(
    draw: Draw, seed: np.random.SeedSequence, count: int, function: Callable[[Batch], T]
) -> tuple[int, bool, T]:
    block = _draw_block(draw, seed, count)
    return *_summarise(block), copy.deepcopy(function(block))


def _summarise(block: Batch) -> tuple[int, bool]:
    """Return a checksum of all cells, and whether the block is too varied to repeat by chance."""

    def checksum(leaf: Batch) -> int:
        # Adding up the bits of floats is many times faster than hashing their rows.
        is_plain = type(leaf) is np.ndarray and leaf.dtype == np.float64
        return int((leaf.view(np.uint64) if is_plain else row_keys(leaf)).sum())

    first = row_keys(batches.take(block, slice(_TRIAL_ROWS)))
    digest = hash((*first.tolist(), *map(checksum, batches.leaves(block))))
    return digest, len(np.unique(first)) >= _TOO_VARIED_TO_REPEAT

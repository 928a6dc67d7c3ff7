"""The smallest box, in one pass."""

from dataclasses import dataclass

import numpy as np

from riskcert.arrays import Floats
from riskcert.learn.regions.points import as_points
from riskcert.learn.regions.shapes import Box
from riskcert.samples import Samples
from riskcert.samples.batches import Indices
from riskcert.samples.block import Block
from riskcert.samples.keys import Keys


@dataclass(frozen=True)
class _Faces:
    """The faces of a box: first the upper one of each column, then the lower ones.

    Attributes:
        reach: Each face's coordinate, negated for a lower face, so that larger is further out.
        keys: The hash of the content of one sample on each face.
        ids: Those samples.
    """

    reach: Floats
    keys: Keys
    ids: Indices


def smallest_box(samples: Samples) -> tuple[Box, Indices]:
    """Return the box, and one sample on each face: of several, that with the least hash."""
    faces = samples.fold(_faces_of, _outermost)
    assert faces is not None
    high, negated_low = np.split(faces.reach, 2)
    return Box(low=-negated_low, high=high), np.unique(faces.ids)


def _faces_of(block: Block) -> _Faces | None:
    if len(block.hidden):
        block = block.select(np.delete(np.arange(len(block.ids)), block.hidden))
    if len(block.ids) == 0:
        return None
    points = as_points(block.batch)
    high, low = points.max(axis=0), points.min(axis=0)
    on_face = np.hstack([points == high, points == low])
    if block.edges is not None:
        on_face = np.logical_or.reduceat(on_face, block.edges[:-1])
    touching = np.flatnonzero(on_face.any(axis=1))
    keys = block.keys(touching)
    by_content = np.argsort(keys, kind="stable")
    first = by_content[on_face[touching[by_content]].argmax(axis=0)]
    return _Faces(np.concatenate([high, -low]), keys[first], block.ids[touching[first]])


def _outermost(old: _Faces | None, new: _Faces | None) -> _Faces | None:
    if old is None or new is None:
        return old or new
    wins = (new.reach > old.reach) | ((new.reach == old.reach) & (new.keys < old.keys))
    return _Faces(
        np.where(wins, new.reach, old.reach),
        np.where(wins, new.keys, old.keys),
        np.where(wins, new.ids, old.ids),
    )

"""The three regions: what each contains, how it prints, and its JSON."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from riskcert import formats
from riskcert.arrays import Floats, Mask
from riskcert.certificate.display import rounded
from riskcert.errors import InputError
from riskcert.formats.files import PathLike, to_plain, write_json
from riskcert.learn.regions.points import as_points, squared_lengths
from riskcert.samples.batches import Batch

_COLUMNS_SHOWN = 40
_JUST_OUTSIDE = float(np.finfo(float).eps)
_ANGLES = np.linspace(0, 2 * np.pi, 200)
_CIRCLE: Floats = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])


@dataclass(frozen=True, kw_only=True, eq=False)
class Region(ABC):
    """A set of points.

    Attributes:
        columns: The names of the coordinates, if the samples came as a frame.
        reading: How a table's cells were read, if the region was made from a file.
    """

    columns: tuple[str, ...] | None = None
    reading: dict[str, Any] | None = None

    @property
    def shape(self) -> str:
        """``"box"``, ``"ball"`` or ``"ellipsoid"``."""
        return type(self).__name__.lower()

    @property
    def names(self) -> tuple[str, ...]:
        """What to call each coordinate."""
        return self.columns or tuple(f"column {j}" for j in range(len(self.extent()[0])))

    @abstractmethod
    def extent(self) -> tuple[Floats, Floats]:
        """Return the least and the greatest value that each coordinate takes in the region."""

    @abstractmethod
    def outline(self, first: int, second: int) -> Floats:
        """Return the corners of a polygon: the region's projection on these two columns."""

    @abstractmethod
    def _contains_points(self, points: Floats) -> Mask: ...

    @abstractmethod
    def _scale_to_reach(self, points: Floats) -> Floats:
        """Return the factor by which the region must be scaled to reach each point."""

    @abstractmethod
    def scaled(self, factor: float) -> "Region":
        """Return this region, ``factor`` times as large about its centre."""

    def contains(self, rows: Batch) -> Mask:
        """Return whether each row is inside. A row with a missing value is not.

        A frame's columns are found by name, if the region has names.
        """
        with np.errstate(over="ignore", invalid="ignore"):
            return self._contains_points(self._points(rows))

    def distance(self, rows: Batch) -> Floats:
        """Return a signed distance for each row: above 0 exactly where it is outside.

        It is −1 at the centre, 0 on the boundary and 1 on that of a region twice as large. It is
        infinite for a row with a missing value, or in a direction in which the region has no width.
        """
        points = self._points(rows)
        with np.errstate(all="ignore"):
            inside, distances = self._contains_points(points), self._scale_to_reach(points) - 1
        distances[np.isnan(distances)] = np.inf
        # On the boundary the two may round differently. The certificate is about ``inside``.
        return np.where(inside, np.minimum(distances, 0), np.maximum(distances, _JUST_OUTSIDE))

    def _points(self, rows: Batch) -> Floats:
        points, width = as_points(rows, self.columns), len(self.extent()[0])
        if points.shape[1] != width:
            raise InputError(
                f"The {self.shape} needs rows of {width} numbers; got {points.shape[1]}. "
                "Give a single point as [point]."
            )
        return points

    def to_dict(self) -> dict[str, Any]:
        """Return what ``save`` writes."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return {**formats.REGION.header, "shape": self.shape, **to_plain(values)}

    def save(self, path: PathLike) -> None:
        """Write versioned JSON, from which `load_region` gives the same region to the last bit."""
        write_json(path, self.to_dict())

    def __str__(self) -> str:
        low, high = self.extent()
        names = self.names[:_COLUMNS_SHOWN]
        width = max(map(len, names))
        spans = zip(
            names,
            map(partial(_format_outwards, down=True), low),
            map(_format_outwards, high),
            strict=False,
        )
        lines = [f"  {name:<{width}}  {least:>12} to {most}" for name, least, most in spans]
        if len(low) > len(names):
            lines.append(f"  and {len(low) - len(names):,} more")
        return "\n".join([self._title(), *lines])

    def _title(self) -> str:
        return f"The {self.shape} lies within these ranges, and does not fill them:"


@dataclass(frozen=True, kw_only=True, eq=False)
class Box(Region):
    """The points with ``low <= x <= high``."""

    low: Floats
    high: Floats

    def extent(self) -> tuple[Floats, Floats]:
        return self.low, self.high

    def outline(self, first: int, second: int) -> Floats:
        (left, bottom), (right, top) = self.low[[first, second]], self.high[[first, second]]
        return np.array([[left, bottom], [right, bottom], [right, top], [left, top]])

    def _contains_points(self, points: Floats) -> Mask:
        return np.asarray(((self.low <= points) & (points <= self.high)).all(axis=1))

    def _reaches(self) -> tuple[Floats, Floats]:
        """Return how far the lower and the upper faces are from the centre."""
        return (self.high / 2 - self.low / 2,) * 2

    def _scale_to_reach(self, points: Floats) -> Floats:
        down, up = self._reaches()
        beyond = np.maximum((self.low - points) / down, (points - self.high) / up)
        is_on_a_constant = (points == self.low) & (points == self.high)
        return np.asarray(1 + np.where(is_on_a_constant, -1, beyond).max(axis=1))

    def scaled(self, factor: float) -> Region:
        down, up = (factor - 1) * np.array(self._reaches())
        # Rounded outwards, since the ends may be far larger than the distance between them.
        low = np.where(down, np.nextafter(self.low - down, -np.inf), self.low)
        high = np.where(up, np.nextafter(self.high + up, np.inf), self.high)
        return Box(columns=self.columns, reading=self.reading, low=low, high=high)

    def _title(self) -> str:
        return "The box spans:"


@dataclass(frozen=True, kw_only=True, eq=False)
class Ball(Region):
    """The points within ``radius`` of ``center``."""

    center: Floats
    radius: float

    def extent(self) -> tuple[Floats, Floats]:
        return self.center - self.radius, self.center + self.radius

    def outline(self, first: int, second: int) -> Floats:
        return self.center[[first, second]] + self.radius * _CIRCLE

    def _contains_points(self, points: Floats) -> Mask:
        return squared_lengths((points - self.center) / self.radius) <= 1

    def _scale_to_reach(self, points: Floats) -> Floats:
        return np.sqrt(squared_lengths((points - self.center) / self.radius))

    def scaled(self, factor: float) -> Self:
        return replace(self, radius=factor * self.radius)

    def _title(self) -> str:
        radius = _format_outwards(self.radius)
        return f"The ball has radius {radius}. It lies within these ranges, and does not fill them:"


@dataclass(frozen=True, kw_only=True, eq=False)
class Ellipsoid(Region):
    """The points with ``‖(x − center)[free] @ transform‖ <= 1``, within the samples' subspace.

    Attributes:
        center: The middle.
        free: The columns that vary on their own: all, unless some are constant or collinear.
        transform: A square matrix that maps the ellipsoid onto the unit ball.
        slopes: How the other columns of ``x − center`` follow from the free ones.
        thickness: How far each of the other columns may be from that. It is 0 for a constant.
    """

    center: Floats
    free: NDArray[np.int64]
    transform: Floats
    slopes: Floats
    thickness: Floats

    @property
    def axes(self) -> Floats:
        """A matrix such that the ellipsoid is ``center + u @ axes`` over all ``‖u‖ <= 1``."""
        axes = np.empty((len(self.free), len(self.center)))
        axes[:, self.free] = np.linalg.inv(self.transform)
        axes[:, self._tied] = axes[:, self.free] @ self.slopes
        return axes

    @property
    def _tied(self) -> NDArray[np.int64]:
        return np.delete(np.arange(len(self.center)), self.free)

    def extent(self) -> tuple[Floats, Floats]:
        reach = np.hypot.reduce(self.axes, axis=0, initial=0.0)
        reach[self._tied] += self.thickness
        return self.center - reach, self.center + reach

    def outline(self, first: int, second: int) -> Floats:
        stretch: Floats = np.linalg.qr(self.axes[:, [first, second]]).R
        return self.center[[first, second]] + _CIRCLE[:, : len(stretch)] @ stretch

    def scaled(self, factor: float) -> Self:
        return replace(self, transform=self.transform / factor)

    def _contains_points(self, points: Floats) -> Mask:
        return self._levels(points) <= 1

    def _scale_to_reach(self, points: Floats) -> Floats:
        return np.sqrt(self._levels(points))

    def _levels(self, points: Floats) -> Floats:
        """Return each point's squared norm: 1 on the boundary, and infinite off the flat."""
        offsets = points - self.center
        if len(self._tied) == 0:
            return squared_lengths(offsets @ self.transform)
        free = offsets[:, self.free]
        on_flat = np.abs(offsets[:, self._tied] - free @ self.slopes) <= self.thickness
        return np.where(on_flat.all(axis=1), squared_lengths(free @ self.transform), np.inf)


def _format_outwards(value: float, down: bool = False) -> str:
    """Return seven digits, such that the printed region holds the certified one."""
    return f"{float(rounded(value, 7, down=down)):.7g}"


def load_region(path: PathLike) -> Region:
    """Return the region that `Region.save` wrote."""
    with formats.REGION.reading(path):
        region = _from_dict(formats.REGION.read(path))
        region.contains(np.zeros((1, len(region.names))))
    return region


def _from_dict(saved: dict[str, Any]) -> Region:
    def vector(name: str) -> Floats:
        return np.array(msgspec.convert(saved[name], list[float]))

    common: dict[str, Any] = {
        "columns": msgspec.convert(saved["columns"], tuple[str, ...] | None),
        "reading": msgspec.convert(saved.get("reading"), dict[str, Any] | None),
    }
    match saved["shape"]:
        case "box":
            low, high = np.array([vector("low"), vector("high")])
            return Box(**common, low=low, high=high)
        case "ball":
            return Ball(**common, center=vector("center"), radius=float(saved["radius"]))
        case "ellipsoid":
            free = np.array(msgspec.convert(saved["free"], list[int]), np.int64)
            thickness = vector("thickness")
            return Ellipsoid(
                **common,
                center=vector("center"),
                free=free,
                transform=np.array(saved["transform"], float).reshape(len(free), len(free)),
                slopes=np.array(saved["slopes"], float).reshape(len(free), len(thickness)),
                thickness=thickness,
            )
    raise ValueError(f"unknown shape {saved['shape']!r}")

"""The way in: the user's data as numbered samples, wherever it is stored."""

from riskcert.samples.numbered import Samples
from riskcert.samples.records import Periods, periods
from riskcert.samples.screen.excerpts import Source as Source
from riskcert.samples.simulated import drawn
from riskcert.samples.sources import admit as admit
from riskcert.samples.sources import as_samples
from riskcert.samples.splits import Seed as Seed
from riskcert.samples.splits import seed_of as seed_of
from riskcert.samples.splits import set_aside as set_aside

__all__ = ["Periods", "Samples", "as_samples", "drawn", "periods"]

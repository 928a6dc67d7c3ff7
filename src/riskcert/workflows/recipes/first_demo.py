"""What release 0.1.0 recorded of ``riskcert demo``, so that its certificates can be checked."""

from dataclasses import replace

from riskcert import formats
from riskcert.certificate import Certificate
from riskcert.errors import InputError
from riskcert.fields.shared import Seed
from riskcert.samples import as_samples, set_aside
from riskcert.samples.splits import share_of
from riskcert.tables import Table
from riskcert.tables.options import Options
from riskcert.workflows.recipes.base import CertifiedOutcome, ReplayableRecipe
from riskcert.workflows.recipes.region import region_recount
from riskcert.workflows.recount import (
    Recount,
)
from riskcert.workflows.saved import Saved

_COLUMNS = ["mean radius", "mean texture", "mean smoothness"]
_SHARE_SET_ASIDE = 0.3


class FirstDemoRecipe(ReplayableRecipe, frozen=True, kw_only=True, tag="demo"):
    """A box around some rows of a table. It can be recounted, but no command runs it."""

    RESULT = formats.REGION

    reading: Options = Options()
    seed: Seed = 0

    def run(self, table: Table) -> CertifiedOutcome:
        raise InputError("This release has another demo.")

    def recount(self, table: Table, saved: Saved | None, certificate: Certificate) -> Recount:
        samples = as_samples(table.numbers(_COLUMNS))
        counted = set_aside(samples, share_of(samples, _SHARE_SET_ASIDE), self.seed)[1]
        return replace(
            region_recount(counted, saved, certificate, shape="box"), kinds=("scenario",)
        )

"""The last word on a design: the user's own constraints judge it on every counted scenario.

The exact test comes first, in which any residual above 0 is a violation, and so is one that
another order of summation could lift above 0. If a scenario outside the support fails that by
rounding, the claim is about violations beyond a tolerance, and says so.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from operator import call

import numpy as np

from riskcert.certificate import Certificate, Claim, Rows, Wording
from riskcert.certificate.display import rounded
from riskcert.certificate.wording import id_of
from riskcert.compression import scan
from riskcert.compression.last_word import Judge, certify_result
from riskcert.compression.results import Portable
from riskcert.samples import Samples
from riskcert.samples.batches import Indices
from riskcert.samples.block import NO_INDICES
from riskcert.samples.numbered import Pool
from riskcert.scenario.cvx.residuals import Array
from riskcert.scenario.results import Certified
from riskcert.scenario.search.design import Design
from riskcert.scenario.search.picks import Score
from riskcert.scenario.validation import shapes_of

# A measured tolerance is recorded to so few digits that rounding errors, which vary with the data's
# layout, do not show.
_TOLERANCE_DIGITS = 2


@dataclass(frozen=True)
class ExactTest:
    """The outcome of the exact test.

    Attributes:
        certificate: The one that it earns, if nothing is ``missed``.
        failures: The samples that have a residual above 0.
        missed: Those of them that the search did not count.
    """

    certificate: Certificate
    failures: Indices
    missed: Indices


@dataclass(frozen=True)
class LastWord:
    """Issues the certificate of ``claim`` for a design.

    Attributes:
        samples: The n samples of the claim.
        counted: The k of them that the method counts.
        stated: The tolerance that the user stated, or None.
        can_be_exact: False if the model shows that rounding alone would fail the exact test.
        meets_all: Whether the counted samples were measured as met, so fail by rounding at most.
        clearance: Gives how far below 0 a design's residuals must be to pass the exact test.
    """

    claim: Claim
    samples: Samples
    counted: Indices
    score: Score
    stated: float | None
    can_be_exact: bool = True
    meets_all: bool = False
    clearance: Callable[[Design], Array] | None = None

    @property
    def is_exact(self) -> bool:
        """Whether the claim may be about violations of any size."""
        return self.can_be_exact and not self.stated

    def test_exactly(self, design: Design, score: Score | None = None) -> ExactTest:
        """Return the exact test of ``design``, by another form of the ``score`` if given."""
        limit = 0.0 if self.clearance is None else -self.clearance(design)
        judge = partial(score or self.score, design.within(limit))
        claim = replace(self.claim, tolerance=self._record_tolerance(design))
        certificate, failures = certify_result(
            self.samples, judge, self.counted, claim, count_failures=True
        )
        return ExactTest(certificate, failures, np.setdiff1d(failures, self.counted))

    def fails_tolerance(self, design: Design, tested: ExactTest) -> bool:
        """Return whether a sample that is not counted fails by more than the tolerance."""
        if len(tested.missed) == 0:
            return False
        return bool(scan(Pool(self.samples, tested.missed), call, self._judge(design), 1).violators)

    def certify(self, design: Design, tested: ExactTest | None = None) -> Certified:
        """Return ``design`` with its certificate. It may have been ``tested`` exactly already."""
        judge = self._judge(design)
        if not self.is_exact:
            return self._certify_beyond_tolerance(design, judge, NO_INDICES)
        tested = tested or self.test_exactly(design)
        if len(tested.missed):
            return self._certify_beyond_tolerance(design, judge, tested.missed)
        violated = NO_INDICES
        if len(tested.failures) and not self.meets_all:
            violated = scan(Pool(self.samples, tested.failures), call, judge).ids
        return self._assemble(design, judge, tested.certificate, violated, 0.0)

    def _certify_beyond_tolerance(self, design: Design, judge: Judge, missed: Indices) -> Certified:
        tolerance, event = self._record_tolerance(design), self.claim.event
        event = Wording(id_of(event), f"{event} by more than {tolerance:g}")
        claim = replace(self.claim, event=event, tolerance=tolerance)
        certificate, violated = certify_result(self.samples, judge, self.counted, claim)
        if len(missed) and not certificate.counts_failures:
            # The sample that chose this wording is counted, so that one theorem covers both.
            rows = Rows(np.append(certificate.support, self.samples.rows(missed[:1])))
            certificate = certificate.recomputed(k=certificate.k + 1, support=rows)
        return self._assemble(design, judge, certificate, violated, tolerance)

    def _judge(self, design: Design) -> Judge:
        return partial(self.score, design if self.stated is None else design.within(self.stated))

    def _record_tolerance(self, design: Design) -> float:
        if self.stated is not None:
            return self.stated
        return float(rounded(design.tolerances.tolerance.max(), _TOLERANCE_DIGITS))

    def _assemble(
        self,
        design: Design,
        judge: Judge,
        certificate: Certificate,
        violated: Indices,
        event_tolerance: float,
    ) -> Certified:
        return Certified(
            design=design.point,
            certificate=certificate,
            violated=Rows(self.samples.rows(violated)),
            _event_tolerance=event_tolerance,
            _score=Portable(judge),
            _shapes=shapes_of(self.samples),
        )

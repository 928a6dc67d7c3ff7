"""The cheapest design that can be certified at a target risk."""

from riskcert.scenario.target.result import TargetResult as TargetResult
from riskcert.scenario.target.routes import design_for_risk as design_for_risk

"""The cheapest design that can be certified at a target risk."""

from riskcert.scenario.at_risk.result import TargetResult as TargetResult
from riskcert.scenario.at_risk.routes import design_for_risk as design_for_risk

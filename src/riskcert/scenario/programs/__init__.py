"""Scenario programs as files: in words, or in Scen-Opt's matrices."""

from riskcert.scenario.programs.file import load_program
from riskcert.scenario.programs.program import Program
from riskcert.scenario.programs.solution import ProgramResult, solve_program
from riskcert.scenario.programs.solution import replay as replay

__all__ = ["Program", "ProgramResult", "load_program", "solve_program"]

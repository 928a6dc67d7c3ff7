"""Scenario programs in Scen-Opt's JSON format."""

from riskcert.scenario.programs.program_file import Program, load_program
from riskcert.scenario.programs.solution import ProgramResult, solve_program
from riskcert.scenario.programs.solution import replay as replay

__all__ = ["Program", "ProgramResult", "load_program", "solve_program"]

from .file import load_program as load_program
from .model_file import ModelFile as ModelFile
from .program import Program as Program
from .solution import ProgramResult as ProgramResult
from .solution import solve_program as solve_program

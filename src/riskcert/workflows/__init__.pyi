from .models import TableModel as TableModel
from .results import load_result as load_result

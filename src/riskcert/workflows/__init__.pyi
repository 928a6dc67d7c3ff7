from .models.python_models import save_model as save_model
from .models.table_model import TableModel as TableModel
from .results import load_result as load_result

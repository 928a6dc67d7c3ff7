"""The name under which program files import `call_isolated`."""

from collections.abc import Callable

from riskcert.tables.isolation import call_isolated
from riskcert.tables.table import Table

apart: Callable[[Callable[..., Table], bytes], Table] = call_isolated

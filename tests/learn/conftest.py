import pytest
from threadpoolctl import threadpool_limits


@pytest.fixture(autouse=True, scope="module")
def one_thread():
    """These tests make thousands of tiny fits, which waiting threads slow down several times."""
    with threadpool_limits(1):
        yield

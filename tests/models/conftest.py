import pytest
from threadpoolctl import threadpool_limits


@pytest.fixture(autouse=True, scope="module")
def _one_blas_thread():
    """Threads slow the reference solvers down many times over on matrices this small."""
    with threadpool_limits(1):
        yield

import pytest

from support import BACK_ENDS, running_on


@pytest.fixture(params=BACK_ENDS)
def back_end(request):
    """Run the test twice: on NumPy, and on compiled kernels."""
    with running_on(request.param):
        yield request.param

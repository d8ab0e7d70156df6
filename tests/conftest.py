import pytest

from support import BACK_ENDS, running_on

pytest.register_assert_rewrite("traced_losses")


def pytest_make_parametrize_id(val):
    """Tell lambdas apart by the line that they are written on."""
    if getattr(val, "__name__", None) == "<lambda>":
        return f"line{val.__code__.co_firstlineno}"
    return None


@pytest.fixture(params=BACK_ENDS)
def back_end(request):
    """Run the test twice: on NumPy, and on compiled kernels."""
    with running_on(request.param):
        yield request.param

import pytest


def long_but(values, *quick):
    """Parameters of which only the `quick` ones run in `make test`."""
    assert set(quick) <= set(values)
    return [
        each if each in quick else pytest.param(each, marks=pytest.mark.long) for each in values
    ]

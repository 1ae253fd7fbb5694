from contextlib import ExitStack

import pytest

from tests.airflow import harness


@pytest.fixture(scope="session")
def _shared():
    with ExitStack() as stack:
        yield stack, []


@pytest.fixture
def airflow(_shared, request, tmp_path_factory):
    """One real Airflow for all tests. It stops after the last, because it is never quite idle."""
    stack, running = _shared
    if not running:
        running.append(stack.enter_context(harness.start(tmp_path_factory.mktemp("airflow"))))
    yield running[0]
    tests = request.session.items
    if not any("airflow" in test.fixturenames for test in tests[tests.index(request.node) + 1 :]):
        stack.close()
        running.clear()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Under xdist, one worker takes every test that starts Airflow, so only one runs at a time."""
    for test in items:
        if test.get_closest_marker("airflow"):
            test.add_marker(pytest.mark.xdist_group("airflow"))

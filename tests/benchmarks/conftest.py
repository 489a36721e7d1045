import pytest

FIGURES = pytest.StashKey[list]()
MISSES = pytest.StashKey[list]()


@pytest.fixture
def figure(request, benchmark):
    """Record a measured figure, to be printed last. If it misses its target, the test fails."""

    def record(name, value, *, at_least=None, at_most=None):
        line = f"{name}: {value:.{3 if value < 0.2 else 2}f}"
        if at_least is not None or at_most is not None:
            line += f" (target >= {at_least})" if at_most is None else f" (target <= {at_most})"
            if not (value >= at_least if at_most is None else value <= at_most):
                line += " MISSED"
                request.node.stash.setdefault(MISSES, []).append(line)
        request.config.stash.setdefault(FIGURES, []).append(line)
        benchmark.extra_info[name] = value

    return record


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    """Fail only at the test's end, so that one miss hides no other figure."""
    result = yield
    if misses := item.stash.get(MISSES, []):
        pytest.fail("\n".join(misses), pytrace=False)
    return result


def pytest_terminal_summary(terminalreporter, config):
    terminalreporter.section("figures")
    for line in config.stash.get(FIGURES, []):
        terminalreporter.write_line(line)


@pytest.fixture(scope="session", autouse=True)
def quick_starts():
    """Here every program starts as it does for a user, since its time and memory are measured."""

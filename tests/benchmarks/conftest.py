import pytest

FIGURES = pytest.StashKey[list]()


@pytest.fixture
def figure(request, benchmark):
    """Record a measured figure, to be printed last, and fail if it misses its target."""

    def record(name, value, *, at_least=None, at_most=None):
        target = f">= {at_least}" if at_most is None else f"<= {at_most}"
        request.config.stash.setdefault(FIGURES, []).append(
            f"{name}: {value:.2f} (target {target})"
        )
        benchmark.extra_info[name] = value
        assert value >= at_least if at_most is None else value <= at_most

    return record


def pytest_terminal_summary(terminalreporter, config):
    terminalreporter.section("figures")
    for line in config.stash.get(FIGURES, []):
        terminalreporter.write_line(line)

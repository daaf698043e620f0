import warnings

import pytest

import ssa_client

collect_ignore = ["biomodels"]  # a long test, which runs only when it is named


@pytest.fixture
def load(ssa):
    """Loads a published model, many of which have warnings."""

    def load(path, **options):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ssa_client.ModelWarning)
            return ssa.load(path, **options)

    return load


def pytest_terminal_summary(terminalreporter):
    """Tally the misses of the DSMTS, on each case's first seed and by its published bounds."""
    tallies = {}
    for outcome in ("passed", "failed"):
        for report in terminalreporter.getreports(outcome):
            if case := dict(report.user_properties).get("dsmts"):
                tallies.setdefault(case["backend"], []).append(case)
    for backend, cases in tallies.items():
        sizes = " or ".join(f"{n:,}" for n in sorted({case["trajectories"] for case in cases}))
        terminalreporter.write_line(
            f"DSMTS on {backend}: {len(cases)} cases, n = {sizes}, "
            f"{sum(case['values'] for case in cases):,} values"
        )
        for test in "ZY":
            where = ", ".join(f"{case['name']}: {case[test]}" for case in cases if case[test])
            total = sum(case[test] for case in cases)
            terminalreporter.write_line(f"  {test} misses: {total}" + f" ({where})" * bool(total))

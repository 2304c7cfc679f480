import os

import numpy as np
import pytest


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("TRTMC_REQUIRE_GPU") == "1":
        report.outcome = "failed"
        report.longrepr = f"TRTMC_REQUIRE_GPU=1 allows no skip. {report.longrepr[2]}"
    return report


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    os.environ["TRTMC_CACHE_DIR"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture
def rng():
    return np.random.default_rng(0)

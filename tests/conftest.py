"""Fixtures for every Python test."""

from typing import Any, Generator, Iterator

import pytest

from harness import Deployment, Lab

_LAB = pytest.StashKey[Lab]()


@pytest.fixture
def lab(request: pytest.FixtureRequest) -> Iterator[Lab]:
    with Lab() as request.node.stash[_LAB]:
        yield request.node.stash[_LAB]


@pytest.fixture(params=["plain", "cluster"])
def deployment(request: pytest.FixtureRequest, lab: Lab) -> Deployment:
    """Three shards, two spares and a proxy, once for each kind of backend."""
    return _deploy(request, lab, request.param)


@pytest.fixture
def plain(request: pytest.FixtureRequest, lab: Lab) -> Deployment:
    return _deploy(request, lab, "plain")


@pytest.fixture
def clustered(request: pytest.FixtureRequest, lab: Lab) -> Deployment:
    return _deploy(request, lab, "cluster")


def _deploy(request: pytest.FixtureRequest, lab: Lab, kind: str) -> Deployment:
    options: dict[str, Any] = {"workers": 2} if request.node.get_closest_marker("workers") else {}
    for marker in reversed(list(request.node.iter_markers("deploy"))):
        options |= marker.kwargs
    return Deployment(lab, kind, **options)


@pytest.hookimpl(hookwrapper=True)  # type: ignore[misc]
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, Any, None]:
    """Shows what the programs printed when a test fails."""
    report = (yield).get_result()
    if report.failed and report.when != "teardown" and _LAB in item.stash:
        report.sections.append(("Logs", item.stash[_LAB].logs()))

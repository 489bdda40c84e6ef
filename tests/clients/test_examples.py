"""The programs in docs/examples check their own results, through a scale-out and a scale-in."""

import pytest
from rounds import MANY, PYTHON, survives_resharding, url

from harness import ROOT, Deployment

EXAMPLES = ROOT / "docs/examples"


@pytest.mark.parametrize("name", ["forecast_store", "streaming_statistics", "web_backend"])
def test_example(deployment: Deployment, name: str) -> None:
    example = deployment.lab.spawn(PYTHON, EXAMPLES / f"{name}.py", url(deployment), MANY)
    survives_resharding(deployment, example, rounds=1)


def test_pipelining_example_stores_every_key_both_ways(plain: Deployment) -> None:
    output = plain.lab.spawn(PYTHON, EXAMPLES / "pipelining.py", url(plain), 1000).finish()
    assert output.count("1000 SETs") == 2 and plain.proxy("DBSIZE") == 2000

"""The metrics and the alert rules, as Prometheus's own tool judges them."""

import re

from harness import ROOT, Lab, wait_until

RULES = ROOT / "conf/prometheus/alerts.yaml"
RULE_TESTS = ROOT / "conf/prometheus/alerts_test.yaml"


def test_metrics_are_clean_and_include_all_that_the_alerts_use(lab: Lab) -> None:
    socket = lab.folder / 'odd"\\name'
    lab.server(unixsocket=f"'{socket}'")
    proxy = lab.proxy(shards=[lab.server(), f"unix:{socket}"], admin=True)
    with proxy.client() as client:
        client.pipeline([("SET", "a", 1), ("GET", "b"), ("CLIENT", "ID"), ('no"such\n',)])
    wait_until(lambda: "keyway_shard_keys{" in proxy.http("/metrics")[1], "the shards' figures")

    promtool = lab.spawn("promtool", "check", "metrics", stdin=proxy.http("/metrics")[1])
    promtool.finish()
    assert promtool.log == ""
    served = {sample.partition("{")[0] for sample in proxy.metrics()}
    assert set(re.findall(r"keyway_\w+", RULES.read_text())) <= served


def test_each_alert_fires_when_it_should_and_only_then(lab: Lab) -> None:
    lab.spawn("promtool", "test", "rules", RULE_TESTS).finish()
    tested = re.findall(r'alertname="(\w+)"', RULE_TESTS.read_text())
    assert tested == re.findall(r"alert: (\w+)", RULES.read_text())

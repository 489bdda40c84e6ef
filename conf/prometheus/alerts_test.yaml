# Run with `promtool test rules`. In each case proxy p or shard a is in trouble, and q or b is not.
rule_files: [alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - { series: 'up{job="keyway", instance="p"}', values: 0x5 }
      - { series: 'up{job="keyway", instance="q"}', values: 1x5 }
      - { series: 'keyway_ready{job="keyway", instance="q"}', values: 1 1 1 1 1 0 }
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 5m
        exp_samples: [{ labels: '{alertname="KeywayDown", instance="p"}', value: 1 }]

  - interval: 1m
    input_series:
      - { series: 'keyway_command_requests_total{job="keyway", instance="p"}', values: 0+100x10 }
      - { series: 'keyway_command_errors_total{job="keyway", instance="p"}', values: 0+6x10 }
      - { series: 'keyway_command_requests_total{job="keyway", instance="q"}', values: 0+100x10 }
      - { series: 'keyway_command_errors_total{job="keyway", instance="q"}', values: 0+4x10 }
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples: [{ labels: '{alertname="KeywayErrors", instance="p"}', value: 1 }]

  - interval: 1m
    input_series:
      - { series: 'keyway_clients_refused_total{job="keyway", instance="p"}', values: 0 0 1 1 }
      - { series: 'keyway_clients_refused_total{job="keyway", instance="q"}', values: 7x3 }
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 3m
        exp_samples: [{ labels: '{alertname="KeywayRefusingClients", instance="p"}', value: 1 }]

  - interval: 1m
    input_series:
      - { series: 'keyway_buffer_bytes{job="keyway", instance="p"}', values: 81x3 }
      - { series: 'keyway_buffer_limit_bytes{job="keyway", instance="p"}', values: 100x3 }
      - { series: 'keyway_buffer_bytes{job="keyway", instance="q"}', values: 79x3 }
      - { series: 'keyway_buffer_limit_bytes{job="keyway", instance="q"}', values: 100x3 }
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 3m
        exp_samples: [{ labels: '{alertname="KeywayBuffersNearLimit", instance="p"}', value: 1 }]

  - interval: 1m
    input_series:
      - { series: 'keyway_reload_failed{job="keyway", instance="p"}', values: 1x6 }
      - { series: 'keyway_reload_failed{job="keyway", instance="q"}', values: 1 1 0x4 }
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 6m
        exp_samples: [{ labels: '{alertname="KeywayReloadFailed", instance="p"}', value: 1 }]

  - interval: 1m
    input_series:
      - { series: 'keyway_plan_slots{job="keyway", instance="p"}', values: 100x40 }
      - { series: 'keyway_epoch{job="keyway", instance="p"}', values: 5x40 }
      - { series: 'keyway_plan_slots{job="keyway", instance="q"}', values: 100x40 }
      - { series: 'keyway_epoch{job="keyway", instance="q"}', values: 5+1x40 }
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 40m
        exp_samples: [{ labels: '{alertname="KeywayPlanStalled", instance="p"}', value: 1 }]

  - interval: 1m
    input_series:
      - { series: 'keyway_shard_up{job="keyway", shard="a"}', values: 0x2 }
      - { series: 'keyway_shard_up{job="keyway", shard="b"}', values: 1 0 1 }
    promql_expr_test:
      - expr: count by (alertname, shard) (ALERTS{alertstate="firing"})
        eval_time: 2m
        exp_samples: [{ labels: '{alertname="KeywayShardDown", shard="a"}', value: 1 }]

  - interval: 1m
    input_series:
      - series: 'keyway_shard_duration_seconds_bucket{job="keyway", shard="a", le="0.065536"}'
        values: 0+90x10
      - series: 'keyway_shard_duration_seconds_bucket{job="keyway", shard="a", le="0.131072"}'
        values: 0+100x10
      - series: 'keyway_shard_duration_seconds_bucket{job="keyway", shard="a", le="+Inf"}'
        values: 0+100x10
      - series: 'keyway_shard_duration_seconds_bucket{job="keyway", shard="b", le="0.065536"}'
        values: 0+100x10
      - series: 'keyway_shard_duration_seconds_bucket{job="keyway", shard="b", le="0.131072"}'
        values: 0+100x10
      - series: 'keyway_shard_duration_seconds_bucket{job="keyway", shard="b", le="+Inf"}'
        values: 0+100x10
    promql_expr_test:
      - expr: count by (alertname, shard) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples: [{ labels: '{alertname="KeywayShardSlow", shard="a"}', value: 1 }]

  - interval: 1m
    input_series:
      - { series: 'keyway_shard_memory_bytes{job="keyway", shard="a"}', values: 95x6 }
      - { series: 'keyway_shard_memory_limit_bytes{job="keyway", shard="a"}', values: 100x6 }
      - { series: 'keyway_shard_memory_bytes{job="keyway", shard="b"}', values: 95x6 }
      - { series: 'keyway_shard_memory_limit_bytes{job="keyway", shard="b"}', values: 0x6 }
    promql_expr_test:
      - expr: count by (alertname, shard) (ALERTS{alertstate="firing"})
        eval_time: 6m
        exp_samples: [{ labels: '{alertname="KeywayShardNearlyFull", shard="a"}', value: 1 }]

  - interval: 1m
    input_series:
      - { series: 'keyway_shard_replication_lag_seconds{job="keyway", shard="a"}', values: 11x3 }
      - { series: 'keyway_shard_replication_lag_seconds{job="keyway", shard="b"}', values: 1x3 }
    promql_expr_test:
      - expr: count by (alertname, shard) (ALERTS{alertstate="firing"})
        eval_time: 3m
        exp_samples: [{ labels: '{alertname="KeywayReplicaBehind", shard="a"}', value: 1 }]

# Alerts for Keyway. Add this file to rule_files, and scrape the admin port as the job "keyway".
groups:
  - name: keyway-proxies
    rules:
      - alert: KeywayDown
        expr: up{job="keyway"} == 0 or keyway_ready == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} is not serving. Its /readyz and its log say why."

      - alert: KeywayErrors
        expr: >
          sum by (job, instance) (rate(keyway_command_errors_total[5m]))
          / sum by (job, instance) (rate(keyway_command_requests_total[5m])) > 0.05
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} answers over 5% of requests with errors."

      - alert: KeywayRefusingClients
        expr: increase(keyway_clients_refused_total[5m]) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} turns clients away. Its log names the limit."

      - alert: KeywayBuffersNearLimit
        expr: keyway_buffer_bytes / keyway_buffer_limit_bytes > 0.8
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} will soon close the clients that hold the most memory."

      - alert: KeywayReloadFailed
        expr: keyway_reload_failed == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} refused its config, and would not start again with it."

      - alert: KeywayPlanStalled
        expr: keyway_plan_slots > 0 and changes(keyway_epoch[30m]) == 0
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "A reshard is not moving. See keywayctl status, then resume or abort."

  - name: keyway-shards
    rules:
      - alert: KeywayShardDown
        expr: min by (job, shard) (keyway_shard_up) == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.shard }} does not answer, so requests for its slots fail."

      - alert: KeywayShardSlow
        expr: >
          histogram_quantile(0.99,
          sum by (job, shard, le) (rate(keyway_shard_duration_seconds_bucket[5m]))) > 0.1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.shard }} takes over 100 ms for 1% of requests. See keywayctl hot."

      - alert: KeywayShardNearlyFull
        expr: >
          max by (job, shard) (keyway_shard_memory_bytes / (keyway_shard_memory_limit_bytes > 0))
          > 0.9
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.shard }} uses over 90% of its maxmemory. Add a shard or rebalance."

      - alert: KeywayReplicaBehind
        expr: max by (job, shard) (keyway_shard_replication_lag_seconds) > 10
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "A replica of {{ $labels.shard }} is behind. A failover would lose writes."

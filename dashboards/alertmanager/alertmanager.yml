route:
  receiver: webhook
  # Not by series or job: a failed source sends one message that lists every affected series.
  group_by: [alertname]
  group_wait: 30s
  group_interval: 5m
  repeat_interval: 12h

inhibit_rules:
  # Stale input causes fallbacks and poor scores, so it inhibits those alerts.
  - source_matchers: [alertname = SwarmcastInputStale]
    target_matchers: ['alertname =~ "Swarmcast(FallbackInUse|WorseThanSeasonalNaive|CoverageOff)"']
    equal: [instance, forecast_job, series]
  - source_matchers: [alertname = SwarmcastInputStale]
    target_matchers: [alertname = SwarmcastStepFailing, step = ingest]
    equal: [instance]

receivers:
  - name: webhook
    webhook_configs:
      - url: http://receiver:9099/
        send_resolved: true

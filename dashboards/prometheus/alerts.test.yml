# promtool test rules alerts.test.yml
# Each case has series that must fire and series that must not. `firing` lists all that do, of every alert.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: the exporter is down, but not for one failed scrape
    interval: 1m
    input_series:
      - {series: 'up{job="swarmcast", instance="a"}', values: 1 0 1x8 0x10}
    alert_rule_test:
      - {eval_time: 4m, alertname: SwarmcastExporterDown, exp_alerts: []}
    promql_expr_test:
      - expr: &firing count by (alertname, forecast_job, series, step, source) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples: [{labels: '{alertname="SwarmcastExporterDown"}', value: 1}]

  - name: the exporter is absent
    interval: 1m
    input_series:
      - {series: 'up{job="node"}', values: 1x10}
    promql_expr_test:
      - expr: *firing
        eval_time: 5m
        exp_samples: [{labels: '{alertname="SwarmcastExporterDown"}', value: 1}]

  - name: the pipeline succeeds once and then stops, while every value still looks healthy
    interval: 1m
    input_series:
      - &up {series: 'up{job="swarmcast"}', values: 1x1500}
      - {series: 'swarmcast_next_forecast_due_timestamp_seconds{forecast_job="hourly"}', values: 3600x1500}
      - {series: 'swarmcast_next_forecast_due_timestamp_seconds{forecast_job="daily"}', values: 86400x1500}
      - {series: 'swarmcast_next_forecast_due_timestamp_seconds{forecast_job="alive"}', values: 86400x1445 172800x54}
      - {series: 'swarmcast_input_stale{forecast_job="daily", series="a"}', values: 0x1500}
      - {series: 'swarmcast_step_failing{forecast_job="daily", step="publish"}', values: 0x1500}
    alert_rule_test:
      - {eval_time: 65m, alertname: SwarmcastForecastOverdue, exp_alerts: []}
    promql_expr_test:
      - expr: *firing
        eval_time: 72m
        exp_samples: [{labels: '{alertname="SwarmcastForecastOverdue", forecast_job="hourly"}', value: 1}]
      - expr: *firing
        eval_time: 24h12m
        exp_samples:
          - {labels: '{alertname="SwarmcastForecastOverdue", forecast_job="hourly"}', value: 1}
          - {labels: '{alertname="SwarmcastForecastOverdue", forecast_job="daily"}', value: 1}

  - name: one feed stops, and its alert comes before the fallback's
    interval: 1m
    input_series:
      - *up
      - {series: 'swarmcast_input_stale{series="dead"}', values: 0x9 1x10}
      - {series: 'swarmcast_input_stale{series="alive"}', values: 0x20}
      - {series: 'swarmcast_fallback_active{series="dead", reason="stale"}', values: _x10 1x10}
    alert_rule_test:
      - {eval_time: 9m, alertname: SwarmcastInputStale, exp_alerts: []}
      - {eval_time: 13m, alertname: SwarmcastFallbackInUse, exp_alerts: []}
    promql_expr_test:
      - expr: *firing
        eval_time: 16m
        exp_samples:
          - {labels: '{alertname="SwarmcastInputStale", series="dead"}', value: 1}
          - {labels: '{alertname="SwarmcastFallbackInUse", series="dead"}', value: 1}

  - name: the configuration becomes invalid
    interval: 1m
    input_series:
      - *up
      - {series: swarmcast_config_invalid, values: 0x9 1x10}
    alert_rule_test:
      - {eval_time: 9m, alertname: SwarmcastConfigInvalid, exp_alerts: []}
    promql_expr_test:
      - expr: *firing
        eval_time: 16m
        exp_samples:
          - {labels: '{alertname="SwarmcastConfigInvalid"}', value: 1}

  - name: validation excludes recent readings
    interval: 1m
    input_series:
      - *up
      - {series: 'swarmcast_job_suspect_readings{forecast_job="dirty"}', values: 0x9 3x10}
      - {series: 'swarmcast_job_suspect_readings{forecast_job="clean"}', values: 0x20}
    alert_rule_test:
      - {eval_time: 9m, alertname: SwarmcastSuspectReadings, exp_alerts: []}
    promql_expr_test:
      - expr: *firing
        eval_time: 16m
        exp_samples:
          - {labels: '{alertname="SwarmcastSuspectReadings", forecast_job="dirty"}', value: 1}

  - name: errors exceed seasonal naive's, given enough points
    interval: 1m
    input_series:
      - *up
      - &hourly {series: 'swarmcast_resolution_seconds{forecast_job="hourly"}', values: 3600x20}
      - &daily {series: 'swarmcast_resolution_seconds{forecast_job="daily"}', values: 86400x20}
      - {series: 'swarmcast_relative_mae{forecast_job="hourly", series="bad", window="7d", lead="all"}', values: 1.3x20}
      - {series: 'swarmcast_scored_points{forecast_job="hourly", series="bad", window="7d", lead="all"}', values: 168x20}
      - {series: 'swarmcast_relative_mae{forecast_job="hourly", series="good", window="7d", lead="all"}', values: 1x20}
      - {series: 'swarmcast_scored_points{forecast_job="hourly", series="good", window="7d", lead="all"}', values: 168x20}
      - {series: 'swarmcast_relative_mae{forecast_job="hourly", series="new", window="7d", lead="all"}', values: 2x20}
      - {series: 'swarmcast_scored_points{forecast_job="hourly", series="new", window="7d", lead="all"}', values: 48x20}
      - {series: 'swarmcast_relative_mae{forecast_job="daily", series="bad", window="28d", lead="all"}', values: 1.3x20}
      - {series: 'swarmcast_scored_points{forecast_job="daily", series="bad", window="28d", lead="all"}', values: 28x20}
      - {series: 'swarmcast_relative_mae{forecast_job="daily", series="unlucky", window="7d", lead="all"}', values: 2x20}
      - {series: 'swarmcast_scored_points{forecast_job="daily", series="unlucky", window="7d", lead="all"}', values: 7x20}
    alert_rule_test:
      - {eval_time: 10m, alertname: SwarmcastWorseThanSeasonalNaive, exp_alerts: []}
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="SwarmcastWorseThanSeasonalNaive", forecast_job="hourly", series="bad"}', value: 1}
          - {labels: '{alertname="SwarmcastWorseThanSeasonalNaive", forecast_job="daily", series="bad"}', value: 1}

  - name: bands are too narrow or too wide, unless the forecast is exact
    interval: 1m
    input_series:
      - *up
      - *hourly
      - *daily
      - {series: 'swarmcast_nominal_coverage_ratio{forecast_job="hourly"}', values: 0.8x20}
      - {series: 'swarmcast_nominal_coverage_ratio{forecast_job="daily"}', values: 0.5x20}
      - {series: 'swarmcast_coverage_ratio{forecast_job="hourly", series="narrow", window="28d", lead="all"}', values: 0.5x20}
      - {series: 'swarmcast_scored_points{forecast_job="hourly", series="narrow", window="28d", lead="all"}', values: 672x20}
      - {series: 'swarmcast_mae{forecast_job="hourly", series="narrow", window="28d", lead="all"}', values: 3x20}
      - {series: 'swarmcast_coverage_ratio{forecast_job="hourly", series="right", window="28d", lead="all"}', values: 0.77x20}
      - {series: 'swarmcast_scored_points{forecast_job="hourly", series="right", window="28d", lead="all"}', values: 672x20}
      - {series: 'swarmcast_mae{forecast_job="hourly", series="right", window="28d", lead="all"}', values: 3x20}
      - {series: 'swarmcast_coverage_ratio{forecast_job="hourly", series="exact", window="28d", lead="all"}', values: 1x20}
      - {series: 'swarmcast_scored_points{forecast_job="hourly", series="exact", window="28d", lead="all"}', values: 672x20}
      - {series: 'swarmcast_mae{forecast_job="hourly", series="exact", window="28d", lead="all"}', values: 0x20}
      - {series: 'swarmcast_coverage_ratio{forecast_job="daily", series="wide", window="28d", lead="all"}', values: 0.8x20}
      - {series: 'swarmcast_scored_points{forecast_job="daily", series="wide", window="28d", lead="all"}', values: 28x20}
      - {series: 'swarmcast_mae{forecast_job="daily", series="wide", window="28d", lead="all"}', values: 3x20}
    alert_rule_test:
      - {eval_time: 10m, alertname: SwarmcastCoverageOff, exp_alerts: []}
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="SwarmcastCoverageOff", forecast_job="hourly", series="narrow"}', value: 1}
          - {labels: '{alertname="SwarmcastCoverageOff", forecast_job="daily", series="wide"}', value: 1}

  - name: steps keep failing, unless a retry succeeds
    interval: 1m
    input_series:
      - *up
      - {series: 'swarmcast_step_failing{forecast_job="broken", step="optimize"}', values: 1x20}
      - {series: 'swarmcast_step_failing{forecast_job="broken", step="score"}', values: 1x20}
      - {series: 'swarmcast_step_failing{forecast_job="retried", step="optimize"}', values: 1x5 0x15}
      - {series: 'swarmcast_step_failing{forecast_job="retried", step="score"}', values: 1x5 0x15}
    alert_rule_test:
      - {eval_time: 5m, alertname: SwarmcastReoptimizationFailing, exp_alerts: []}
      - {eval_time: 5m, alertname: SwarmcastStepFailing, exp_alerts: []}
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="SwarmcastReoptimizationFailing", forecast_job="broken", step="optimize"}', value: 1}
          - {labels: '{alertname="SwarmcastStepFailing", forecast_job="broken", step="score"}', value: 1}

  - name: a file is rejected, and old rejections stay quiet
    interval: 1m
    input_series:
      - *up
      - {series: 'swarmcast_rejected_files_total{source="now"}', values: 0x9 1x80}
      - {series: 'swarmcast_rejected_files_total{source="once"}', values: 4x90}
    alert_rule_test:
      - {eval_time: 80m, alertname: SwarmcastFileRejected, exp_alerts: []}
    promql_expr_test:
      - expr: *firing
        eval_time: 11m
        exp_samples: [{labels: '{alertname="SwarmcastFileRejected", source="now"}', value: 1}]

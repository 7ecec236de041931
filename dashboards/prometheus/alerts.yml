# Each job exports its own schedule and resolution, so these rules suit hourly and daily jobs as they are.
groups:
  - name: swarmcast
    rules:
      - alert: SwarmcastExporterDown
        expr: up{job="swarmcast"} == 0 or absent(up{job="swarmcast"})
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: swarmcast's metrics cannot be scraped, so no other alert can fire.
          description: Run `swarmcast metrics`. If it fails, repair the store that it names; if not, restart `swarmcast serve`.
          runbook_url: docs/runbook.md#swarmcastexporterdown

      # Uses Prometheus's clock, because a stopped pipeline leaves every other metric unchanged.
      - alert: SwarmcastForecastOverdue
        expr: time() > swarmcast_next_forecast_due_timestamp_seconds
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "The forecast of job {{ $labels.forecast_job }} is overdue."
          description: Run `swarmcast run` to publish it now, then find out why the scheduler did not.
          runbook_url: docs/runbook.md#swarmcastforecastoverdue

      - alert: SwarmcastInputStale
        expr: swarmcast_input_stale == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Series {{ $labels.series }} of job {{ $labels.forecast_job }} is missing its latest observations."
          description: Run `swarmcast ingest` to see each source's error, and restore the source.
          runbook_url: docs/runbook.md#swarmcastinputstale

      # The job's total also covers series that are not among those exported individually.
      - alert: SwarmcastSuspectReadings
        expr: swarmcast_job_suspect_readings > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Job {{ $labels.forecast_job }} excluded {{ $value }} recent readings as suspect."
          description: Read `suspect_note` in the `health` view, and ask the sender for corrected rows.
          runbook_url: docs/runbook.md#swarmcastsuspectreadings

      # It waits longer than SwarmcastInputStale, which then inhibits it for the same series.
      - alert: SwarmcastFallbackInUse
        expr: swarmcast_fallback_active == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Series {{ $labels.series }} of job {{ $labels.forecast_job }} has a fallback forecast: {{ $labels.reason }}."
          description: Read the full reason on the series' page, and restore the input or model that it names.
          runbook_url: docs/runbook.md#swarmcastfallbackinuse

      # A score needs 20 points that span 5 days. Daily data needs the longer window for that.
      - alert: SwarmcastWorseThanSeasonalNaive
        expr: |
          max without (window, lead) (
            swarmcast_relative_mae{lead="all", window!="1d"} > 1.1
            and (swarmcast_scored_points >= 20)
              * on (instance, forecast_job) group_left swarmcast_resolution_seconds >= 5 * 86400
          )
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Series {{ $labels.series }} of job {{ $labels.forecast_job }} has {{ $value | humanize }} times the error of seasonal naive."
          description: See on the series' page when the error rose. If a new model caused it, run `swarmcast models rollback`.
          runbook_url: docs/runbook.md#swarmcastworsethanseasonalnaive

      # Errors of adjacent points are correlated, so a coverage estimate needs 14 days.
      - alert: SwarmcastCoverageOff
        expr: |
          max without (window, lead) (
            abs(
              swarmcast_coverage_ratio{lead="all", window!~"1d|7d"}
              - on (instance, forecast_job) group_left swarmcast_nominal_coverage_ratio
            ) > 0.15
            and (swarmcast_scored_points >= 20)
              * on (instance, forecast_job) group_left swarmcast_resolution_seconds >= 14 * 86400
            and swarmcast_mae > 0
          )
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The prediction interval of series {{ $labels.series }} of job {{ $labels.forecast_job }} deviates from its nominal coverage by {{ $value | humanizePercentage }}."
          description: Notify the users of the quantiles, and look on the series' page for a bias or a change in volatility.
          runbook_url: docs/runbook.md#swarmcastcoverageoff

      - alert: SwarmcastReoptimizationFailing
        expr: swarmcast_step_failing{step="optimize"} == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The latest swarm search of job {{ $labels.forecast_job }} failed, so older models stay in service."
          description: Read the error on the overview page, fix its cause and run `swarmcast optimize --force`.
          runbook_url: docs/runbook.md#swarmcastreoptimizationfailing

      - alert: SwarmcastStepFailing
        expr: swarmcast_step_failing{step!="optimize"} == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Step {{ $labels.step }}{{ with $labels.forecast_job }} of job {{ . }}{{ end }} is failing."
          description: Read the error on the overview page, fix its cause and run `swarmcast run`.
          runbook_url: docs/runbook.md#swarmcaststepfailing

      - alert: SwarmcastConfigInvalid
        expr: swarmcast_config_invalid == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: swarmcast.toml is invalid, so the server uses the last valid configuration.
          description: Fix the error that the overview page shows, because the next `swarmcast run` fails on it.
          runbook_url: docs/runbook.md#swarmcastconfiginvalid

      - alert: SwarmcastFileRejected
        expr: increase(swarmcast_rejected_files_total[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Source {{ $labels.source }} has a file that could not be read."
          description: Run `swarmcast inspect` on the file that the overview page names, and correct it in place.
          runbook_url: docs/runbook.md#swarmcastfilerejected

# One project on Airflow with Celery workers, and its monitoring. `docker/write-env PROJECT` supplies the variables.
# Servers listen on the private network of these containers; the host sees their ports on 127.0.0.1 only.
name: swarmcast

x-swarmcast: &swarmcast
  image: swarmcast
  pull_policy: never
  user: ${PROJECT_OWNER:?run docker/write-env}:0
  env_file: [{ path: project.env, required: false }]
  init: true
  restart: unless-stopped

x-airflow: &airflow
  <<: *swarmcast
  environment:
    AIRFLOW__API__SECRET_KEY: ${API_SECRET:?run docker/write-env}
    AIRFLOW__API_AUTH__JWT_SECRET: ${JWT_SECRET:?run docker/write-env}
    AIRFLOW__CELERY__BROKER_URL: redis://:${REDIS_PASSWORD:?run docker/write-env}@redis/0
    AIRFLOW__CELERY__WORKER_CONCURRENCY: 4
    AIRFLOW__CORE__DAGS_ARE_PAUSED_AT_CREATION: "false"
    AIRFLOW__CORE__EXECUTION_API_SERVER_URL: http://api-server:8080/execution/
    AIRFLOW__CORE__EXECUTOR: CeleryExecutor
    AIRFLOW__CORE__LOAD_EXAMPLES: "false"
    AIRFLOW__DATABASE__SQL_ALCHEMY_CONN: postgresql+psycopg://airflow:${POSTGRES_PASSWORD:?run docker/write-env}@postgres/airflow
    AIRFLOW__SCHEDULER__TASK_INSTANCE_HEARTBEAT_TIMEOUT: 60
    AIRFLOW__WORKERS__MIN_HEARTBEAT_INTERVAL: 1
  volumes:
    - airflow:/airflow
    - &project { type: bind, source: "${PROJECT:?run docker/write-env}", target: /project }
  depends_on:
    migrate: { condition: service_completed_successfully }
    redis: { condition: service_healthy }

services:
  postgres:
    image: postgres:18.6
    environment:
      POSTGRES_USER: airflow
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
    volumes: [postgres-18:/var/lib/postgresql]  # a major version cannot open another's data
    healthcheck: { test: [CMD, pg_isready, --host=127.0.0.1, --username=airflow], interval: 5s, retries: 20 }
    restart: unless-stopped

  redis:
    image: redis:8.8.0
    command: [redis-server, --requirepass, "${REDIS_PASSWORD}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD}
    healthcheck: { test: [CMD, redis-cli, ping], interval: 5s, retries: 20 }
    restart: unless-stopped

  migrate:
    <<: *airflow
    build: { context: .., dockerfile: docker/Dockerfile }
    pull_policy: build
    command: airflow db migrate
    depends_on:
      postgres: { condition: service_healthy }
    restart: "no"

  api-server:
    <<: *airflow
    command: airflow api-server
    ports: [127.0.0.1:8080:8080]

  dag-processor:
    <<: *airflow
    command: airflow dag-processor

  scheduler:
    <<: *airflow
    command: airflow scheduler --skip-serve-logs

  worker:
    <<: *airflow
    command: airflow celery worker --skip-serve-logs --pid /tmp/worker.pid
    tmpfs: [/tmp]
    deploy: { replicas: 2 }

  serve:
    <<: *swarmcast
    command: swarmcast serve --host 0.0.0.0 --port 8000
    environment:
      SWARMCAST_TOKEN_FILE: /run/secrets/swarmcast_token
    secrets: [swarmcast_token]
    volumes: [*project]
    ports: [127.0.0.1:8000:8000]

  prometheus:
    image: prom/prometheus:v3.16.0
    secrets: [swarmcast_token]
    volumes: [../dashboards/prometheus:/etc/prometheus:ro, prometheus:/prometheus]
    ports: [127.0.0.1:9090:9090]
    restart: unless-stopped

  alertmanager:
    image: prom/alertmanager:v0.35.0
    command: [--config.file=/etc/alertmanager/alertmanager.yml, --storage.path=/alertmanager, --cluster.listen-address=]
    volumes: [../dashboards/alertmanager:/etc/alertmanager:ro, alertmanager:/alertmanager]
    ports: [127.0.0.1:9093:9093]
    restart: unless-stopped

  receiver:
    <<: *swarmcast
    command: python -u /etc/alertmanager/receiver.py --host 0.0.0.0 --port 9099
    volumes: [../dashboards/alertmanager:/etc/alertmanager:ro]

  grafana:
    image: grafana/grafana:12.1.1
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?run docker/write-env}
      GF_ANALYTICS_REPORTING_ENABLED: "false"
    volumes:
      - grafana:/var/lib/grafana
      - ../dashboards/grafana/provisioning:/etc/grafana/provisioning:ro
      - ../dashboards/grafana/dashboards:/var/lib/grafana/dashboards:ro
    ports: [127.0.0.1:3000:3000]
    restart: unless-stopped

secrets:
  swarmcast_token: { environment: SWARMCAST_TOKEN }

volumes: { airflow: {}, alertmanager: {}, grafana: {}, postgres-18: {}, prometheus: {} }

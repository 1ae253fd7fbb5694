# Airflow with Celery workers. See docs/deploy.md.
#   python3 deploy/make_secrets.py
#   docker compose up --build --detach --scale worker=3
name: nbpipeline

x-environment: &environment
  AIRFLOW__API__BASE_URL: ${AIRFLOW_URL:-http://127.0.0.1:${AIRFLOW_PORT:-8080}}
  AIRFLOW__API__SECRET_KEY: ${API_SECRET_KEY:?run python3 deploy/make_secrets.py}
  AIRFLOW__API_AUTH__JWT_SECRET: ${JWT_SECRET:?run python3 deploy/make_secrets.py}
  AIRFLOW__CELERY__BROKER_URL: redis://:${REDIS_PASSWORD:?run python3 deploy/make_secrets.py}@redis:6379/0
  # One task already uses every core that it finds.
  AIRFLOW__CELERY__WORKER_CONCURRENCY: ${WORKER_TASKS:-2}
  AIRFLOW__CORE__AUTH_MANAGER: airflow.providers.fab.auth_manager.fab_auth_manager.FabAuthManager
  AIRFLOW__CORE__DEFAULT_TASK_RETRY_DELAY: 60
  AIRFLOW__CORE__EXECUTION_API_SERVER_URL: http://api-server:8080/execution/
  AIRFLOW__CORE__EXECUTOR: CeleryExecutor
  AIRFLOW__CORE__FERNET_KEY: ${FERNET_KEY:?run python3 deploy/make_secrets.py}
  AIRFLOW__CORE__LOAD_EXAMPLES: "false"
  AIRFLOW__CORE__PARALLELISM: ${PARALLEL_TASKS:-32}
  AIRFLOW__DATABASE__SQL_ALCHEMY_CONN: postgresql+psycopg://airflow:${POSTGRES_PASSWORD:?run python3 deploy/make_secrets.py}@postgres:5432/airflow
  # Each task waits for the scheduler to wake.
  AIRFLOW__SCHEDULER__SCHEDULER_IDLE_SLEEP_TIME: "0.3"
  # How soon the task of a lost worker is tried again.
  AIRFLOW__SCHEDULER__TASK_INSTANCE_HEARTBEAT_TIMEOUT: 120
  NBPIPELINE_STORE: ${COMPOSE_STORE:-/opt/airflow/store}
  # For a store on S3. Without a value, each is left unset.
  AWS_ACCESS_KEY_ID:
  AWS_SECRET_ACCESS_KEY:
  AWS_DEFAULT_REGION:
  AWS_ENDPOINT_URL:

x-image: &image
  image: nbpipeline:0.1.0
  init: true
  environment: *environment
  volumes:
    - ./dags:/opt/airflow/dags:ro
    - ./data:/opt/airflow/data:ro
    # Shared, so that no service has to serve its logs on a port.
    - logs:/opt/airflow/logs
    - store:/opt/airflow/store

x-service: &service
  <<: *image
  # The image is built by `migrate`; a registry's image of that name is somebody else's.
  pull_policy: never
  restart: unless-stopped
  depends_on:
    create-admin: {condition: service_completed_successfully}
    redis: {condition: service_healthy}

x-health: &health
  interval: 30s
  timeout: 30s
  retries: 5
  start_period: 60s

services:
  postgres:
    image: postgres:16.10-bookworm
    restart: unless-stopped
    environment:
      POSTGRES_USER: airflow
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?run python3 deploy/make_secrets.py}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      <<: *health
      # Over TCP: while it sets itself up, the server answers on its socket alone.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, airflow]
      interval: 5s

  redis:
    image: redis:7.2.11-alpine
    restart: unless-stopped
    command: [redis-server, --requirepass, "${REDIS_PASSWORD:?run python3 deploy/make_secrets.py}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?run python3 deploy/make_secrets.py}
    healthcheck:
      <<: *health
      test: [CMD-SHELL, redis-cli ping | grep -q PONG]
      interval: 5s

  migrate:
    <<: *image
    build: .
    pull_policy: build
    command: [airflow, db, migrate]
    depends_on:
      postgres: {condition: service_healthy}

  # Leaves an existing admin as it is.
  create-admin:
    <<: *image
    pull_policy: never
    environment:
      <<: *environment
      ADMIN_PASSWORD: ${ADMIN_PASSWORD:?run python3 deploy/make_secrets.py}
    command:
      - sh
      - -c
      - >-
        airflow users create --role Admin --username admin --password "$$ADMIN_PASSWORD"
        --firstname Airflow --lastname Admin --email admin@localhost
    depends_on:
      migrate: {condition: service_completed_successfully}

  api-server:
    <<: *service
    command: [airflow, api-server]
    ports:
      - 127.0.0.1:${AIRFLOW_PORT:-8080}:8080
    healthcheck:
      <<: *health
      test:
        - CMD
        - python
        - -c
        - import urllib.request as web; web.urlopen("http://127.0.0.1:8080/api/v2/version")

  scheduler:
    <<: *service
    command: [airflow, scheduler, --skip-serve-logs]
    healthcheck:
      <<: *health
      test: [CMD, airflow, jobs, check, --local, --job-type, SchedulerJob]

  dag-processor:
    <<: *service
    command: [airflow, dag-processor]
    healthcheck:
      <<: *health
      test: [CMD, airflow, jobs, check, --local, --job-type, DagProcessorJob]

  # Sends the missed-deadline alerts, which must not wait for a worker.
  triggerer:
    <<: *service
    command: [airflow, triggerer, --skip-serve-logs]
    healthcheck:
      <<: *health
      test: [CMD, airflow, jobs, check, --local, --job-type, TriggererJob]

  worker:
    <<: *service
    # The `airflow` command, with the libraries loaded once for all tasks.
    command: [python, -P, -m, nbpipeline.airflow.preloaded, celery, worker, --skip-serve-logs]
    # Time to finish the running tasks. One that is cut off is tried again.
    stop_grace_period: 5m
    deploy:
      replicas: 2
    depends_on:
      api-server: {condition: service_healthy}
      redis: {condition: service_healthy}
    healthcheck:
      <<: *health
      test:
        - CMD-SHELL
        - >-
          celery --app airflow.providers.celery.executors.celery_executor.app
          inspect ping --timeout 10 --destination "celery@$$HOSTNAME"

volumes:
  logs:
  postgres:
  store:

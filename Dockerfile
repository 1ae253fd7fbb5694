# The one image of every Airflow service in docker-compose.yml.
FROM python:3.14.8-slim-bookworm

ENV AIRFLOW_HOME=/opt/airflow
# One heap for each task, as `nbpipeline run` has, lowers its peak memory.
ENV ARROW_DEFAULT_MEMORY_POOL=system MALLOC_ARENA_MAX=1

RUN --mount=type=bind,target=/source \
    pip install --no-cache-dir -c /source/constraints.txt "/source[celery,postgres,s3,sftp]"

# A new volume takes its owner from the folder that it is mounted on.
RUN useradd --uid 50000 --create-home airflow \
    && install -d -o airflow /opt/airflow /opt/airflow/logs /opt/airflow/store

USER 50000
WORKDIR /opt/airflow
# The compiled math is kept in this user's home, so the first night need not wait for it.
RUN python -m nbpipeline.warmup
CMD ["airflow", "version"]

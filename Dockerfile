# The images of docker-compose.yaml. For an image of your own, see docs/installing.md.

ARG AIRFLOW_IMAGE=apache/airflow:slim-3.3.2-python3.11

FROM python:3.11-slim AS aws
RUN pip install --no-cache-dir "moto[server]==5.2.7"
USER nobody
CMD ["moto_server", "--host", "0.0.0.0", "--port", "5000"]

FROM ${AIRFLOW_IMAGE} AS airflow
USER root
RUN apt-get update \
    && apt-get install --yes --no-install-recommends default-jre-headless libpostgresql-jdbc-java \
    && rm -rf /var/lib/apt/lists/*
USER airflow
COPY --chown=airflow:root pyproject.toml README.md LICENSE /opt/megadiff/
COPY --chown=airflow:root airflow_provider_megadiff /opt/megadiff/airflow_provider_megadiff
# Naming the version keeps pip from replacing the Airflow that the image has.
RUN pip install --no-cache-dir "apache-airflow==${AIRFLOW_VERSION}" "/opt/megadiff[jdbc,s3,spark]"
COPY --chown=airflow:root scripts/seed.py /opt/megadiff/scripts/

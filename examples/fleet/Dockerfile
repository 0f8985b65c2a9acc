FROM python:3.11-slim
WORKDIR /app
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY agentambit agentambit
COPY adapters adapters
RUN pip install --no-cache-dir --constraint constraints.txt ".[adk,knowledge,server]" \
    && useradd --create-home fleet \
    && install --directory --owner fleet /data
COPY examples/fleet fleet
USER fleet
WORKDIR /data
ENV AMBIT_WORKSPACE=/data PYTHONUNBUFFERED=1

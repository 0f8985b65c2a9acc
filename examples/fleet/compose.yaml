# The server runs the nightly jobs and the console. The fleet sends what you approve there.
x-fleet: &fleet
  build:
    context: ../..
    dockerfile: examples/fleet/Dockerfile
  volumes: ["workspace:/data"]
  restart: unless-stopped
  init: true

services:
  ambit:
    <<: *fleet
    command:
      - sh
      - -c
      - test -f ambit.yaml || ambit init --workspace /data --backend sqlite; exec ambit serve --host 0.0.0.0
    ports: ["127.0.0.1:7420:7420"]
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - import urllib.request; urllib.request.urlopen("http://127.0.0.1:7420/healthz")
      interval: 10s

  fleet:
    <<: *fleet
    command: ["python", "/app/fleet/main.py", "--watch"]
    environment:
      GOOGLE_API_KEY: ${GOOGLE_API_KEY:-}
    depends_on:
      ambit:
        condition: service_healthy

volumes:
  workspace:

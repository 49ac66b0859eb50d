# For a laptop: docker compose -f deploy/compose.yaml up --build
# Nothing here asks for a password, so every port is on loopback.
name: heedful

services:
  server:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
      args:
        - TORCH_INDEX
    environment: # passed on, where they are set
      - HEEDFUL_MODEL
      - HF_TOKEN
    command: [--http-port=8080, --drain-seconds=10]
    stop_grace_period: 15s
    ports: ["127.0.0.1:50051:50051", "127.0.0.1:8080:8080"]
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    tmpfs: [/tmp]
    volumes: ["cache:/cache"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:9464/readyz')"]
      interval: 10s
      start_period: 15m

  prometheus:
    image: prom/prometheus:v3.5.0
    command: [--config.file=/etc/prometheus/prometheus.yaml, --storage.tsdb.path=/prometheus]
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./prometheus:/etc/prometheus:ro
      - metrics:/prometheus

  grafana:
    image: grafana/grafana:12.1.0
    depends_on: [prometheus]
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_AUTH_BASIC_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/heedful.json
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./grafana/provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ./grafana/provisioning/datasources:/etc/grafana/provisioning/datasources:ro
      - ./grafana/heedful.json:/etc/grafana/dashboards/heedful.json:ro

volumes:
  cache:
  metrics:

# Copy .env.example to .env first. docs/how-to/docker.md has the rest.
#
#   docker compose up --build --detach          against a hospital's FHIR server
#   docker compose --profile demo up --build    against a simulated hospital
name: sepsi

x-hardened: &hardened
  restart: unless-stopped
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: local # which rotates

x-sepsi: &sepsi
  <<: *hardened
  build:
    context: .
    dockerfile: docker/Dockerfile
    args:
      - BASE_IMAGE
  init: true
  cap_drop: [ALL]
  read_only: true
  tmpfs: ["/tmp:mode=1777"]
  ports: ["${PUBLISH_ADDRESS:-127.0.0.1}:${PUBLISH_PORT:-8000}:8000"]

x-prometheus: &prometheus
  <<: *hardened
  image: prom/prometheus:v3.5.0
  command:
    - --config.file=/etc/prometheus/prometheus.yml
    - --storage.tsdb.path=/prometheus
    - --storage.tsdb.retention.time=90d
  # It has no sign-in, so PUBLISH_ADDRESS does not apply.
  ports: ["127.0.0.1:${PROMETHEUS_PORT:-9090}:9090"]

x-database-password: &database-password "${DATABASE_PASSWORD:?there is no default password. Copy .env.example to .env and set it there}"

services:
  sepsi:
    <<: *sepsi
    profiles: [hospital]
    env_file:
      - path: .env
        required: false
    environment:
      SEPSI_DATABASE_URL: postgresql://sepsi@postgres/sepsi
      SEPSI_DATABASE_PASSWORD: *database-password
      SEPSI_HOST: 0.0.0.0
      SEPSI_PORT: "8000"
      GRAFANA_PASSWORD: "" # in .env, but not for this container
    volumes: ["${CONFIG_FOLDER:-./docker/config}:/etc/sepsi:ro"]
    depends_on:
      postgres:
        condition: service_healthy

  postgres:
    <<: *hardened
    profiles: [hospital]
    image: postgres:18
    # By default a failed statement is logged with its values, which are patient data.
    command:
      - postgres
      - --log_min_messages=log
      - --log_error_verbosity=terse
      - --log_min_error_statement=panic
    environment:
      POSTGRES_USER: sepsi
      POSTGRES_DB: sepsi
      POSTGRES_PASSWORD: *database-password
    shm_size: 256mb
    volumes: ["postgres:/var/lib/postgresql"]
    healthcheck:
      # Over TCP, because the server that creates the database listens on a socket only.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=sepsi]
      interval: 5s
      start_period: 60s

  prometheus:
    <<: *prometheus
    profiles: [hospital]
    volumes: ["./docker/prometheus:/etc/prometheus:ro", "prometheus:/prometheus"]

  demo:
    <<: *sepsi
    profiles: [demo]
    restart: "no"
    command: [demo, --host=0.0.0.0, --port=8000]
    networks:
      default:
        aliases: [sepsi]

  # Apart from the other, so that simulated patients never enter the baselines of the rules.
  demo-prometheus:
    <<: *prometheus
    profiles: [demo]
    restart: "no"
    volumes: ["./docker/prometheus:/etc/prometheus:ro"]
    networks:
      default:
        aliases: [prometheus]

  grafana:
    <<: *hardened
    profiles: [hospital, demo]
    image: grafana/grafana:12.1.0
    environment:
      GF_SECURITY_ADMIN_PASSWORD: "${GRAFANA_PASSWORD:?there is no default password. Copy .env.example to .env and set it there}"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/provisioning/dashboards/sepsi.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
      GF_PLUGINS_PUBLIC_KEY_RETRIEVAL_DISABLED: "true"
      GF_SECURITY_DISABLE_GRAVATAR: "true"
    ports: ["127.0.0.1:${GRAFANA_PORT:-3000}:3000"]
    volumes:
      - ./docker/grafana/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ./docker/grafana/datasources:/etc/grafana/provisioning/datasources:ro
      - grafana:/var/lib/grafana

volumes:
  postgres:
  prometheus:
  grafana:

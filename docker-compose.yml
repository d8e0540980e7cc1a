# A whole deployment on one machine, fed with simulated payments. See docs/operations.md.
name: regraft

x-settings: &settings
  REGRAFT_KAFKA__BROKERS: kafka:19092
  REGRAFT_REGISTRY__URL: http://registry:8081
  REGRAFT_HEALTH__HOST: 0.0.0.0
  REGRAFT_LABELS__BUDGET: "2%"
  REGRAFT_MONITOR__WINDOW: 1m
  # No secret is built in. Given one, Regraft also counts each card's frauds once.
  REGRAFT_SECRET: ${REGRAFT_SECRET:-}
  REGRAFT_INPUT__CARD: ${REGRAFT_SECRET:+card}

x-regraft: &regraft
  build: {context: ., dockerfile: deploy/Dockerfile}
  environment: *settings
  init: true
  restart: unless-stopped
  stop_grace_period: 30s
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  depends_on:
    kafka: {condition: service_healthy}
    registry: {condition: service_healthy}

x-patience: &patience {interval: 10s, timeout: 10s, retries: 3, start_period: 3m}

services:
  kafka:
    image: apache/kafka:4.4.0
    restart: unless-stopped
    ports: ["127.0.0.1:9092:9092"]
    volumes: [kafka:/var/lib/kafka/data]
    # Given any property, the image drops all of its defaults.
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: CONTAINERS
      KAFKA_LISTENERS: CONTAINERS://:19092,HOST://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: CONTAINERS://kafka:19092,HOST://localhost:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: CONTAINERS:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
    healthcheck:
      <<: *patience
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:19092", --list]
      timeout: 30s

  registry:
    image: confluentinc/cp-schema-registry:8.4.0
    restart: unless-stopped
    ports: ["127.0.0.1:8081:8081"]
    environment:
      SCHEMA_REGISTRY_HOST_NAME: registry
      SCHEMA_REGISTRY_LISTENERS: http://0.0.0.0:8081
      SCHEMA_REGISTRY_KAFKASTORE_BOOTSTRAP_SERVERS: kafka:19092
    depends_on:
      kafka: {condition: service_healthy}
    healthcheck:
      <<: *patience
      test: [CMD, bash, -c, "exec 3<>/dev/tcp/127.0.0.1/8081"]

  scorer:
    <<: *regraft
    command: [regraft, run, scorer]
    healthcheck:
      <<: *patience
      test: [CMD, python, -c, &fetch "import sys, urllib.request as web; web.urlopen(sys.argv[1])",
             "http://127.0.0.1:9101/readyz"]

  monitor:
    <<: *regraft
    command: [regraft, run, monitor]
    healthcheck:
      <<: *patience
      test: [CMD, python, -c, *fetch, "http://127.0.0.1:9102/readyz"]

  updater:
    <<: *regraft
    command: [regraft, run, updater]
    healthcheck:
      <<: *patience
      test: [CMD, python, -c, *fetch, "http://127.0.0.1:9103/readyz"]

  console:
    <<: *regraft
    command: [regraft, run, console]
    environment:
      <<: *settings
      REGRAFT_CONSOLE__HOST: 0.0.0.0
      REGRAFT_CONSOLE__USERS_FILE: /data/users.json
    ports: ["127.0.0.1:8080:8080"]
    volumes: [console:/data]
    healthcheck:
      <<: *patience
      test: [CMD, python, -c, *fetch, "http://127.0.0.1:9104/readyz"]

  recorder:
    <<: *regraft
    command: [regraft, run, recorder]
    volumes: [decisions:/data]
    healthcheck:
      <<: *patience
      test: [CMD, python, -c, *fetch, "http://127.0.0.1:9105/readyz"]

  # Trains and publishes the first model, then plays the payments and an operator.
  feed:
    <<: *regraft
    command: [regraft, simulate, --feed]

  prometheus:
    image: prom/prometheus:v3.14.0
    restart: unless-stopped
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["./deploy/prometheus:/etc/prometheus:ro", prometheus:/prometheus]
    healthcheck:
      <<: *patience
      test: [CMD, wget, -q, --spider, "http://127.0.0.1:9090/-/ready"]

  grafana:
    image: grafana/grafana:13.2.4
    restart: unless-stopped
    ports: ["127.0.0.1:3000:3000"]
    # There is no account, so no password: this machine may look, and nobody may edit.
    environment:
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_BASIC_ENABLED: "false"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/drift.json
    volumes:
      - ./deploy/grafana/provisioning:/etc/grafana/provisioning:ro
      - ./deploy/grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana
    depends_on:
      prometheus: {condition: service_healthy}
    healthcheck:
      <<: *patience
      test: [CMD, wget, -q, --spider, "http://127.0.0.1:3000/api/health"]

volumes:
  kafka:
  console:
  decisions:
  prometheus:
  grafana:

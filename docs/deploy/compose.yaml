# Two nodes behind HAProxy, with Valkey and PostgreSQL. See docs/containers.md.
# It needs four secrets in a file named .env beside it. Make each with `openssl rand -hex 32`:
# the passwords go into URLs, where other characters would have to be escaped.
name: hubbub

x-service: &service
  # With unless-stopped, a node that `docker compose kill -s HUP` had reloaded would stay down after a reboot.
  restart: always
  security_opt: ["no-new-privileges:true"]
  # Unlike the default driver, this one rotates its files.
  logging: { driver: local }

x-settings: &settings
  HUBBUB_AUTH__SECRET: ${HUBBUB_SECRET:?put it in .env, as docs/containers.md shows}
  HUBBUB_AUTH__API_KEY: ${HUBBUB_API_KEY:?put it in .env, as docs/containers.md shows}
  HUBBUB_STORE__URL: redis://:${VALKEY_PASSWORD:?put it in .env, as docs/containers.md shows}@valkey:6379
  HUBBUB_DATABASE__URL: postgresql://hubbub:${POSTGRES_PASSWORD:?put it in .env, as docs/containers.md shows}@postgres:5432/hubbub
  # The proxy alone. Its whole network would include the gateway, from which Docker may pass on any client.
  HUBBUB_SERVER__TRUSTED_PROXIES: '["172.30.77.10"]'

x-node: &node
  <<: *service
  build:
    context: ../..
    args:
      EXTRAS: ${EXTRAS:-}
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  # Keep this at least 5 s longer than server.drain_delay and server.drain_window together.
  stop_grace_period: 90s
  depends_on:
    valkey: { condition: service_healthy }
    postgres: { condition: service_healthy }

services:
  proxy:
    <<: *service
    image: haproxy:3.2
    # Only this machine can connect, until you give haproxy.cfg a certificate and set LISTEN to 0.0.0.0:443.
    ports: ["${LISTEN:-127.0.0.1:8080}:8080"]
    environment:
      NODE_ONE: 172.30.77.11:8000
      NODE_TWO: 172.30.77.12:8000
    volumes: ["./haproxy.cfg:/usr/local/etc/haproxy/haproxy.cfg:ro"]
    networks:
      front: { ipv4_address: 172.30.77.10 }
    depends_on:
      node1: { condition: service_healthy }
      node2: { condition: service_healthy }

  # The config is mounted as a folder, because a mounted file does not follow an editor that replaces it.
  node1:
    <<: *node
    environment:
      <<: *settings
      HUBBUB_SERVER__ADVERTISE: 172.30.77.11:8000
    volumes: ["node1:/data", "./config:/etc/hubbub:ro"]
    networks:
      front: { ipv4_address: 172.30.77.11 }
      back:

  node2:
    <<: *node
    environment:
      <<: *settings
      HUBBUB_SERVER__ADVERTISE: 172.30.77.12:8000
    volumes: ["node2:/data", "./config:/etc/hubbub:ro"]
    networks:
      front: { ipv4_address: 172.30.77.12 }
      back:

  valkey:
    <<: *service
    image: valkey/valkey:9.1
    # Every write goes to a file. At its memory limit it refuses new chat, and never evicts what it holds.
    command:
      - valkey-server
      - --requirepass
      - ${VALKEY_PASSWORD}
      - --appendonly
      - "yes"
      - --save
      - ""
      - --maxmemory
      - ${VALKEY_MEMORY:-1gb}
      - --maxmemory-policy
      - noeviction
    environment:
      REDISCLI_AUTH: ${VALKEY_PASSWORD}
    healthcheck:
      test: [CMD, valkey-cli, -e, ping]
      interval: 5s
      start_period: 2m
    stop_grace_period: 60s
    volumes: ["valkey:/data"]
    networks: [back]

  postgres:
    <<: *service
    image: postgres:17
    environment:
      POSTGRES_USER: hubbub
      POSTGRES_DB: hubbub
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
    healthcheck:
      # Over TCP, because the server that sets up a new database listens only on a Unix socket.
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, hubbub]
      interval: 5s
      start_period: 2m
    stop_grace_period: 60s
    volumes: ["postgres:/var/lib/postgresql/data"]
    networks: [back]

networks:
  # If this subnet is taken on your machine, replace 172.30.77 throughout this file.
  front:
    ipam:
      config: [{ subnet: 172.30.77.0/24, ip_range: 172.30.77.128/25, gateway: 172.30.77.1 }]
  back:
    internal: true

volumes:
  node1:
  node2:
  valkey:
  postgres:

# The `replicas` profile of docker-compose.yml: three gateways on PostgreSQL, behind nginx. See docs/replicas.md.
x-replica: &replica
  extends: { file: ../../docker-compose.yml, service: gateway }
  profiles: [replicas]
  # Left to make its own token, each replica would refuse the others' callers.
  entrypoint: [sh, -c, ': "$${TURNKEEPER_TOKEN:?set it in .env}"; exec turnkeeper "$$@"', turnkeeper]
  command: [serve, --config, /etc/turnkeeper/replica.yaml]
  environment:
    PGPASSWORD: ${POSTGRES_PASSWORD:-}
  networks:
    default:
      aliases: [replicas]
  depends_on:
    postgres: { condition: service_healthy }

x-config: &config ./turnkeeper.yaml:/etc/turnkeeper/replica.yaml:ro

services:
  # Named one by one, since `deploy.replicas` would give them all one /data.
  replica-1:
    <<: *replica
    ports: !reset []
    volumes: [*config, "replica-1:/data"]
  replica-2:
    <<: *replica
    ports: !reset []
    volumes: [*config, "replica-2:/data"]
  replica-3:
    <<: *replica
    ports: !reset []
    volumes: [*config, "replica-3:/data"]

  postgres:
    profiles: [replicas]
    image: postgres:15.13-bookworm
    restart: unless-stopped
    environment:
      POSTGRES_USER: turnkeeper
      # The image refuses to start without one.
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      # Over TCP, which the image's own first start does not listen on.
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, turnkeeper]
      interval: 2s
      retries: 30

  balancer:
    profiles: [replicas]
    image: nginx:1.28.0
    restart: unless-stopped
    ports: ["127.0.0.1:8788:8080"]
    volumes: ["./nginx.conf:/etc/nginx/conf.d/default.conf:ro"]
    depends_on: [replica-1, replica-2, replica-3]

volumes:
  postgres:
  replica-1:
  replica-2:
  replica-3:

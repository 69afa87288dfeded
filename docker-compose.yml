# PostgreSQL and the service. `--profile amd` or `--profile nvidia` adds an agent. See docs/operating.md.
name: holdpace

x-password: &password ${POSTGRES_PASSWORD:?put a password of your own into .env, as docs/operating.md shows}

x-agent: &agent
  environment: &agent-environment
    HOLDPACE_URL: http://service:8000
    # Compose would demand these even with no profile chosen. The agent refuses to start without them.
    HOLDPACE_PROJECT: ${HOLDPACE_PROJECT:-}
    HOLDPACE_TOKEN: ${HOLDPACE_TOKEN:-}
    HOLDPACE_TESTBED: ${HOLDPACE_TESTBED:-}
  depends_on:
    service: { condition: service_healthy }
  init: true
  restart: unless-stopped
  stop_grace_period: 60s
  shm_size: 8gb
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  database:
    image: postgres:17
    environment:
      POSTGRES_USER: holdpace
      POSTGRES_PASSWORD: *password
    healthcheck:
      # Over TCP: while the image sets itself up, a passing server answers on the socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --port=5432, --username=holdpace]
      interval: 5s
      start_period: 60s
    volumes: ["database:/var/lib/postgresql/data"]
    networks: [database]
    shm_size: 256mb
    restart: unless-stopped
    stop_grace_period: 60s

  service:
    build: .
    # Any of the service's settings may stand there.
    env_file: [{ path: .env, required: false }]
    environment:
      # The password stays out of the URL, so no character of it needs escaping.
      HOLDPACE_DATABASE_URL: postgresql://holdpace@database:5432/holdpace
      PGPASSWORD: *password
      HOLDPACE_PUBLIC_URL: ${HOLDPACE_PUBLIC_URL:-http://localhost:8000}
    depends_on:
      database: { condition: service_healthy }
    ports: ["${LISTEN_ON:-127.0.0.1:8000}:8000"]
    volumes: ["service:/var/lib/holdpace"]
    networks: [default, database]
    restart: unless-stopped
    stop_grace_period: 40s
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]

  agent-amd:
    <<: *agent
    profiles: [amd]
    hostname: agent-amd
    build:
      context: .
      dockerfile: deploy/agent.Dockerfile
      args: { BASE_IMAGE: "${AMD_IMAGE:-}", EXTRA: hip }
    command: [agent, --device, hip, --no-forks]
    environment:
      <<: *agent-environment
      # Unlike HIP_VISIBLE_DEVICES, this keeps the agent's processes from opening the other cards.
      ROCR_VISIBLE_DEVICES: ${AMD_GPU:-0}
    devices: [/dev/kfd, /dev/dri]
    # The numbers that these groups have on the host.
    group_add: ["${VIDEO_GID:-video}", "${RENDER_GID:-render}"]
    volumes: ["agent-amd:/var/lib/holdpace"]

  agent-nvidia:
    <<: *agent
    profiles: [nvidia]
    hostname: agent-nvidia
    build:
      context: .
      dockerfile: deploy/agent.Dockerfile
      args: { BASE_IMAGE: "${NVIDIA_IMAGE:-}", EXTRA: cuda }
    command: [agent, --device, cuda, --no-forks]
    deploy:
      resources:
        reservations:
          devices:
            - { driver: nvidia, device_ids: ["${NVIDIA_GPU:-0}"], capabilities: [gpu, compute, utility] }
    volumes: ["agent-nvidia:/var/lib/holdpace"]

networks:
  # Agents run other people's code, and are not on it.
  database: { internal: true }

volumes:
  database:
  service:
  agent-amd:
  agent-nvidia:

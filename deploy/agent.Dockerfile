# An agent, on top of your own image with your engine, your compilers and Python 3.11 or later.
#   docker build -f deploy/agent.Dockerfile --build-arg BASE_IMAGE=... --build-arg EXTRA=cuda -t holdpace-agent .
ARG BASE_IMAGE
# hadolint ignore=DL3006
FROM ${BASE_IMAGE}
USER 0
# hadolint ignore=DL3008
RUN command -v git || \
    (apt-get update && apt-get install -y --no-install-recommends git ca-certificates && rm -rf /var/lib/apt/lists/*)
# cuda or hip: the bindings for the card. No engine is installed over yours.
ARG EXTRA
RUN --mount=type=bind,target=/source \
    PIP_BREAK_SYSTEM_PACKAGES=1 python3 -m pip install --no-cache-dir "/source[${EXTRA}]" && \
    useradd --uid 10001 --user-group --create-home --home-dir /var/lib/holdpace holdpace
ENV HOME=/var/lib/holdpace
USER 10001:10001
WORKDIR /var/lib/holdpace
ENTRYPOINT ["holdpace"]
CMD ["agent", "--no-forks"]

# The service. Agents have deploy/agent.Dockerfile.
FROM python:3.11-slim AS build
WORKDIR /source
COPY . .
RUN python -m venv /opt/holdpace && /opt/holdpace/bin/pip install --no-cache-dir ".[server,postgres]"

FROM python:3.11-slim
RUN useradd --uid 10001 --user-group --create-home --home-dir /var/lib/holdpace holdpace
COPY --from=build /opt/holdpace /opt/holdpace
# Without HOLDPACE_DATABASE_URL, the database is /var/lib/holdpace/holdpace.db.
ENV PATH=/opt/holdpace/bin:$PATH XDG_DATA_HOME=/var/lib
USER 10001:10001
WORKDIR /var/lib/holdpace
VOLUME /var/lib/holdpace
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=5s --start-period=60s CMD ["python", "-c", "import http.client as h, sys; c = h.HTTPConnection('127.0.0.1', 8000); c.request('GET', '/readyz'); sys.exit(c.getresponse().status != 200)"]
ENTRYPOINT ["holdpace"]
CMD ["serve", "--host", "0.0.0.0", "--port", "8000"]

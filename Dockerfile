# One Hubbub node. See docs/containers.md.

FROM python:3.13-slim-trixie AS build
RUN python -m venv /opt/uv && /opt/uv/bin/pip install --no-cache-dir uv==0.14.0
ENV UV_PROJECT_ENVIRONMENT=/opt/hubbub UV_PYTHON_DOWNLOADS=never XDG_CACHE_HOME=/opt/cache
WORKDIR /src

# Optional plugins' dependencies, such as "catalog directory" or "all". PostgreSQL's driver is always there.
ARG EXTRAS=""
COPY pyproject.toml uv.lock ./
RUN for extra in postgres $EXTRAS; do set -- "$@" --extra "$extra"; done \
    && /opt/uv/bin/uv sync --python python --locked --no-dev --no-install-project --no-build "$@"

COPY . .
# The word filter's table is built now, or each new container would have to build it.
RUN /opt/uv/bin/uv pip install --python /opt/hubbub/bin/python --no-deps . \
    && /opt/hubbub/bin/python -c "from hubbub_plugins.filters.words import lexicon; lexicon.load()"

FROM python:3.13-slim-trixie
RUN useradd --uid 10001 --user-group --no-create-home --home-dir /data hubbub \
    && install -d -o hubbub -g hubbub -m 700 /data
COPY --from=build /opt/hubbub /opt/hubbub
COPY --from=build /opt/cache/hubbub /opt/cache/hubbub
ENV PATH=/opt/hubbub/bin:$PATH \
    XDG_CACHE_HOME=/opt/cache \
    HF_HOME=/data/huggingface \
    HUBBUB_SERVER__BIND=0.0.0.0:8000 \
    HUBBUB_SERVER__DATA_DIR=/data
# The node and its commands read gateway.toml from here, if a folder that has one is mounted.
WORKDIR /etc/hubbub
# A number, so that Kubernetes can tell that it is not root.
USER 10001:10001
VOLUME /data
EXPOSE 8000

# Not /readyz: a node that is only busy must not be restarted. Replace this if you change the port or add TLS.
HEALTHCHECK --interval=10s --timeout=5s --start-period=60s --retries=6 \
    CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1:8000'); c.request('GET', '/healthz'); exit(c.getresponse().status != 200)"]

# With no shell in between, SIGTERM and SIGHUP reach the node.
ENTRYPOINT ["hubbub"]
CMD ["serve"]

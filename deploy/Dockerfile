# From the project's root: docker build -f deploy/Dockerfile -t stream-tpp:0.1.0 .
FROM python:3.11-slim-bookworm AS build
WORKDIR /source
COPY README.md constraints.txt pyproject.toml ./
COPY stream_tpp stream_tpp
RUN python -m venv /opt/venv \
    && /opt/venv/bin/pip install --no-cache-dir -c constraints.txt ".[fast]"

FROM python:3.11-slim-bookworm
COPY --from=build /opt/venv /opt/venv
# The worker cannot write to /opt/kernels, so it works on a copy of it below XDG_CACHE_HOME.
ENV PATH=/opt/venv/bin:$PATH \
    NUMBA_CACHE_DIR=/opt/kernels \
    XDG_CACHE_HOME=/tmp/cache
# The demo compiles the kernels, for the processor that builds the image.
RUN stream-tpp demo \
    && chmod -R a+rX /opt/kernels \
    && useradd --uid 10001 --no-create-home --shell /usr/sbin/nologin worker
USER 10001:10001
WORKDIR /tmp
EXPOSE 9100
ENTRYPOINT ["stream-tpp"]
CMD ["--help"]

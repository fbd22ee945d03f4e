# Build it with `kinitro miner build`, which puts the kit beside these files as kinitro/. It writes
# your requirements for uv into kinitro/install/, and COPY lines below each "kinitro:" comment.
ARG BASE_IMAGE=python:3.11-slim

# The host's package index and certificates are mounted in this stage only.
FROM ${BASE_IMAGE} AS packages
RUN python -m venv --without-pip /opt/venv \
    && python -m pip install --no-cache-dir --target /tmp/uv uv
WORKDIR /tmp/install
COPY kinitro/install/ ./
COPY kinitro/miner/requirements.txt kit.txt
RUN if grep -q 'git+' requirements.txt constraints.txt && ! command -v git; then \
        apt-get update && apt-get install -y --no-install-recommends ca-certificates git; \
    fi
# kinitro: copy local packages
ENV PATH=/tmp/uv/bin:$PATH VIRTUAL_ENV=/opt/venv UV_NO_CACHE=1 UV_COMPILE_BYTECODE=1
RUN if grep -q '^--index-url' requirements.txt; then unset UV_DEFAULT_INDEX; fi \
    && uv pip install -r requirements.txt -c constraints.txt
# The server's own packages come second, and change none of your versions.
RUN uv pip list --format freeze > installed.txt \
    && uv pip install -r kit.txt -c installed.txt -c constraints.txt

FROM ${BASE_IMAGE}
COPY --from=packages /opt/venv /opt/venv
# kinitro: copy editable packages
ENV PATH=/opt/venv/bin:$PATH PYTHONUNBUFFERED=1 HOME=/tmp USER=policy
# A policy may write logs or caches beside its files, as it does outside the image.
RUN mkdir -p /app && chown -R 10001:10001 /app
WORKDIR /app
USER 10001:10001
EXPOSE 8000
CMD ["python", "-m", "kinitro.miner", "policy.py", "--host", "0.0.0.0", "--port", "8000"]
COPY --chown=10001:10001 . .

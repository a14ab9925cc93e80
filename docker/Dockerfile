# Any Debian-like image with Python 3.11 or later, its venv module and CA certificates.
ARG BASE_IMAGE=python:3.11-slim-bookworm

FROM ${BASE_IMAGE} AS build
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
WORKDIR /source
COPY requirements.txt ./
RUN python3 -m venv /opt/sepsi && /opt/sepsi/bin/pip install --requirement requirements.txt
COPY . ./
# The files keep the modes of the checkout, which may be private to its owner.
RUN /opt/sepsi/bin/pip install --no-deps . && chmod -R a+rX /opt/sepsi

FROM ${BASE_IMAGE}
RUN groupadd --gid 10001 sepsi \
    && useradd --uid 10001 --gid 10001 --home-dir /var/lib/sepsi --create-home --no-log-init sepsi
COPY --from=build /opt/sepsi /opt/sepsi
ENV PATH=/opt/sepsi/bin:/usr/local/bin:/usr/bin:/bin \
    PYTHONUNBUFFERED=1 \
    SEPSI_DATA_DIR=/var/lib/sepsi \
    SEPSI_HOST=0.0.0.0 \
    SEPSI_PORT=8000
# A number, so that Kubernetes can tell that it is not root.
USER 10001:10001
WORKDIR /var/lib/sepsi
EXPOSE 8000
# http.client, unlike urllib, ignores a proxy that is set for the FHIR server.
HEALTHCHECK --interval=30s --timeout=10s --start-period=60s CMD ["python", "-c", "import http.client, os, sys; api = http.client.HTTPConnection('127.0.0.1', int(os.environ['SEPSI_PORT']), timeout=8); api.request('GET', '/readyz'); sys.exit(api.getresponse().status != 200)"]
ENTRYPOINT ["sepsi"]
CMD ["serve"]

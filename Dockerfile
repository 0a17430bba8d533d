# Any base will do that has Python 3.11 to 3.13, with venv, and glibc.
ARG BASE_IMAGE=python:3.12-slim-bookworm

FROM ${BASE_IMAGE} AS build
COPY . /source
ENV UV_PROJECT_ENVIRONMENT=/opt/bidsrl UV_PYTHON_DOWNLOADS=never
# The libraries' own tests are left out. Bytecode is made now, as a read-only image cannot keep it.
# Behind a proxy with its own certificates, build with --secret id=certificates,src=FILE.
RUN --mount=type=secret,id=certificates,target=/run/certificates \
    if [ -s /run/certificates ]; then export SSL_CERT_FILE=/run/certificates PIP_CERT=/run/certificates; fi \
    && python3 -m venv /opt/uv \
    && /opt/uv/bin/pip install --no-cache-dir uv==0.14.0 \
    && /opt/uv/bin/uv sync --project /source --locked --extra cluster --no-editable --no-cache \
    && find /opt/bidsrl -type d -name tests -prune -exec rm -r {} + \
    && /opt/bidsrl/bin/python -m compileall -q -j 0 --invalidation-mode unchecked-hash /opt/bidsrl/lib

FROM ${BASE_IMAGE}
COPY --from=build /opt/bidsrl /opt/bidsrl
# Under Apptainer the host's home and environment leak in, and with them other Python packages.
ENV PATH=/opt/bidsrl/bin:/usr/local/bin:/usr/bin:/bin PYTHONNOUSERSITE=1 PYTHONPATH="" PYTHONHOME=""
ENTRYPOINT ["bidsrl"]

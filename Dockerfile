ARG BASE_IMAGE=python:3.12-slim-bookworm

FROM ${BASE_IMAGE} AS build
RUN python3 -m venv /opt/uv && /opt/uv/bin/pip install --no-cache-dir uv
ENV UV_PROJECT_ENVIRONMENT=/opt/bidsrl UV_PYTHON_DOWNLOADS=never UV_COMPILE_BYTECODE=1
COPY . /source
RUN /opt/uv/bin/uv sync --project /source --locked --no-editable --no-cache

FROM ${BASE_IMAGE}
COPY --from=build /opt/bidsrl /opt/bidsrl
# Under Apptainer the host's home leaks in, and may be read-only or hold other Python packages.
ENV PATH=/opt/bidsrl/bin:$PATH PYTHONNOUSERSITE=1
ENTRYPOINT ["bidsrl"]

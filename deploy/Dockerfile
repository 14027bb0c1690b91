# From the top of the checkout: docker build -f deploy/Dockerfile -t streamgom:0.1.0 .
ARG PYTHON=3.11

FROM python:${PYTHON}-bookworm AS build
RUN python -m venv /opt/streamgom
WORKDIR /source
COPY pyproject.toml setup.py MANIFEST.in constraints.txt README.md LICENSE ./
COPY streamgom streamgom
RUN /opt/streamgom/bin/pip install --no-cache-dir --constraint constraints.txt '.[all]'

FROM python:${PYTHON}-slim-bookworm
COPY --from=build /opt/streamgom /opt/streamgom
RUN useradd --uid 10001 --no-create-home --home-dir /tmp streamgom
ENV PATH=/opt/streamgom/bin:$PATH
# A number, so that Kubernetes can verify runAsNonRoot.
USER 10001
WORKDIR /tmp
ENTRYPOINT ["streamgom"]
CMD ["--help"]

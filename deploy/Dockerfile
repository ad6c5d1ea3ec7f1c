# Build from the top of the repository: docker build -f deploy/Dockerfile -t anomaly-monitor:0.1.0 .
FROM python:3.11-slim AS build
WORKDIR /source
COPY . .
RUN python -m venv /opt/anomaly-monitor \
 && /opt/anomaly-monitor/bin/pip install --no-cache-dir --constraint constraints.txt '.[avro,aws,protobuf]'

FROM python:3.11-slim
RUN groupadd --gid 10001 monitor \
 && useradd --uid 10001 --gid 10001 --home-dir /var/lib/anomaly-monitor --no-create-home monitor \
 && install -d -o monitor -g monitor /var/lib/anomaly-monitor
COPY --from=build /opt/anomaly-monitor /opt/anomaly-monitor

# Kernels are compiled for the processor that runs them, so they are cached beside the state.
ENV PATH=/opt/anomaly-monitor/bin:$PATH \
    MONITOR_LISTEN=0.0.0.0:9750 \
    MONITOR_STATE=/var/lib/anomaly-monitor/state \
    NUMBA_CACHE_DIR=/var/lib/anomaly-monitor/kernels
USER 10001:10001
VOLUME /var/lib/anomaly-monitor
EXPOSE 9750
HEALTHCHECK --interval=30s --timeout=10s --start-period=3m \
    CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 9750); c.request('GET', '/healthz'); raise SystemExit(c.getresponse().status != 200)"]
ENTRYPOINT ["monitor"]
CMD ["run"]

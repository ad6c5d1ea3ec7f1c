# Build from the top of the repository: docker build -f deploy/Dockerfile -t anomaly-monitor:0.3.0 .
FROM python:3.11-slim AS build
WORKDIR /source
COPY . .
RUN python -m venv /opt/anomaly-monitor \
 && /opt/anomaly-monitor/bin/pip install --no-cache-dir --constraint constraints.txt '.[avro,aws,protobuf]'
RUN NUMBA_CPU_NAME=generic NUMBA_CACHE_DIR=/opt/anomaly-monitor/kernels /opt/anomaly-monitor/bin/python deploy/compile.py \
 && chmod -R a+rX /opt/anomaly-monitor/kernels

FROM python:3.11-slim
RUN groupadd --gid 10001 monitor \
 && useradd --uid 10001 --gid 10001 --home-dir /var/lib/anomaly-monitor --no-create-home monitor \
 && install -d -o monitor -g monitor /var/lib/anomaly-monitor
COPY --from=build /opt/anomaly-monitor /opt/anomaly-monitor

# The kernels are compiled for any processor of this architecture. Their cache must be writable, so each start
# copies them to the volume.
ENV PATH=/opt/anomaly-monitor/bin:$PATH \
    MONITOR_LISTEN=0.0.0.0:9750 \
    MONITOR_STATE=/var/lib/anomaly-monitor/state \
    NUMBA_CPU_NAME=generic \
    NUMBA_CACHE_DIR=/var/lib/anomaly-monitor/kernels
USER 10001:10001
VOLUME /var/lib/anomaly-monitor
EXPOSE 9750
HEALTHCHECK --interval=30s --timeout=10s --start-period=3m \
    CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 9750); c.request('GET', '/healthz'); raise SystemExit(c.getresponse().status != 200)"]
ENTRYPOINT ["sh", "-c", "cp -ru /opt/anomaly-monitor/kernels/. \"$NUMBA_CACHE_DIR\"; exec monitor \"$@\"", "monitor"]
CMD ["run"]

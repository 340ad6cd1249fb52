# Takes the gateway's spans, and Codex's, and passes them to Jaeger. Metrics go straight to Prometheus.
receivers:
  otlp:
    protocols:
      # Reachable on the compose network only: no port of this container is published.
      grpc:
        endpoint: 0.0.0.0:4317
      http:
        endpoint: 0.0.0.0:4318

processors:
  memory_limiter:
    check_interval: 1s
    limit_mib: 400
    spike_limit_mib: 100
  batch:
    # Jaeger refuses a gRPC message over 4 MiB, and a span with captured content can be tens of KiB.
    send_batch_size: 64
    send_batch_max_size: 64

exporters:
  otlp/jaeger:
    endpoint: jaeger:4317
    tls:
      insecure: true

service:
  pipelines:
    traces:
      receivers: [otlp]
      processors: [memory_limiter, batch]
      exporters: [otlp/jaeger]

apiVersion: 1
datasources:
  - name: Prometheus
    uid: prometheus
    type: prometheus
    access: proxy
    url: http://prometheus:9090
    isDefault: true
    jsonData:
      timeInterval: 15s
      exemplarTraceIdDestinations:
        # $$ keeps provisioning from reading this as an environment variable.
        - { name: trace_id, url: "http://localhost:16686/trace/$${__value.raw}", urlDisplayLabel: Open in Jaeger }

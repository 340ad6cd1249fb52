# The configuration inside the container. docker-compose.yml publishes the port on the host's loopback only.
listen: { host: 0.0.0.0, port: 8787 }
dataDir: /data
agents:
  main: { workspace: /workspace }
dashboard: { jaegerUrl: "http://localhost:16686" }

apiVersion: 1
providers:
  - name: Turnkeeper
    type: file
    options:
      path: /etc/grafana/boards

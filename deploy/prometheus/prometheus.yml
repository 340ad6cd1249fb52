global:
  scrape_interval: 15s
  evaluation_interval: 15s
  external_labels:
    # Where the links in alerts lead.
    turnkeeper_url: http://localhost:8787

rule_files: [alerts.yml]

alerting:
  alertmanagers:
    - static_configs:
        - targets: [alertmanager:9093]

scrape_configs:
  - job_name: turnkeeper
    static_configs:
      - targets: [gateway:8787]

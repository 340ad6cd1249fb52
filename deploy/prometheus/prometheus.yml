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

  # The `replicas` profile. While that is off, the name does not resolve and the job has no target.
  - job_name: turnkeeper-replicas
    dns_sd_configs:
      - { names: [replicas], type: A, port: 8787 }

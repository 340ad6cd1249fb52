route:
  receiver: operators
  group_by: [alertname, job]
  group_wait: 30s
  repeat_interval: 12h
  routes:
    - matchers: [severity="critical"]
      group_wait: 10s
      repeat_interval: 1h

receivers:
  # Until this has an integration, alerts show only in Alertmanager's own page.
  - name: operators
    # webhook_configs:
    #   - url: https://pager.example/turnkeeper

inhibit_rules:
  - source_matchers: [alertname="TurnkeeperNotReady"]
    target_matchers: [alertname="TurnkeeperCodexRestarting"]
    equal: [job, instance]

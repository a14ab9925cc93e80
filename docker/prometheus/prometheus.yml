global:
  scrape_interval: 15s
  evaluation_interval: 30s

rule_files: [rules.yml]

scrape_configs:
  - job_name: sepsi # the rules and the dashboard select this name
    static_configs:
      - targets: ["sepsi:8000"] # list every replica, not their load balancer

# Without an Alertmanager, the rules show in Prometheus and Grafana but notify no one.
# alerting:
#   alertmanagers:
#     - static_configs:
#         - targets: ["alertmanager.example.org:9093"]

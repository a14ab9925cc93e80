apiVersion: 1
providers:
  - name: sepsi
    type: file
    options:
      path: /etc/grafana/provisioning/dashboards

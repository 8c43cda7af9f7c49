apiVersion: 1
providers:
  - name: stream-tpp
    type: file
    options:
      path: /etc/grafana/dashboards

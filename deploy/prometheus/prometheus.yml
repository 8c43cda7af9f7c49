global:
  scrape_interval: 5s
  evaluation_interval: 15s
rule_files:
  - alerts.yml
scrape_configs:
  - job_name: stream-tpp
    static_configs:
      - targets: ["worker-1:9100", "worker-2:9100"]

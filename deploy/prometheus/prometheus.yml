global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  # One job is one deployment: the alerts and dashboards group by it.
  - job_name: regraft
    static_configs:
      - targets: ["monitor:9102", "updater:9103", "console:9104", "recorder:9105"]
    # The name resolves to every scorer, however many run.
    dns_sd_configs:
      - names: [scorer]
        type: A
        port: 9101
        refresh_interval: 15s

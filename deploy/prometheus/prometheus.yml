# A whole configuration. To use your own, copy the scrape job and the rule file into it.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - prevmon.rules.yml

scrape_configs:
  - job_name: prevmon # the rule PrevmonDown selects this name
    static_configs:
      - targets: ["127.0.0.1:9753"] # list every worker
    # If server.token is set:
    # authorization:
    #   credentials_file: /etc/prometheus/prevmon-token

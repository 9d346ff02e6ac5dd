apiVersion: 1
providers:
  - name: prevmon
    folder: Prevalence
    type: file
    options:
      path: /var/lib/grafana/dashboards/prevmon

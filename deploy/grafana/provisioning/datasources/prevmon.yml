# Leave out what you have already: each dashboard has a menu of data sources.
apiVersion: 1
datasources:
  - name: prevmon metrics
    uid: prevmon-metrics
    type: prometheus
    access: proxy
    url: http://127.0.0.1:9090
    jsonData:
      timeInterval: 15s

  - name: prevmon history
    uid: prevmon-history
    type: grafana-postgresql-datasource
    url: 127.0.0.1:5432
    user: grafana
    jsonData:
      database: prevalence
      sslmode: disable # use verify-full for a server on another machine
    secureJsonData:
      password: $PREVMON_GRAFANA_PASSWORD # from Grafana's environment

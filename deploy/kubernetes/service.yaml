# Headless, since each worker is scraped by itself, and most of all when it is not ready.
apiVersion: v1
kind: Service
metadata:
  name: stream-tpp
  labels:
    app.kubernetes.io/name: stream-tpp
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: stream-tpp
  ports:
    - {name: http, port: 9100, targetPort: http}

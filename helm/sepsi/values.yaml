# docs/how-to/kubernetes.md has the steps. Required: image, database and a source.

# Built from docker/Dockerfile, with a digest or a tag that is never reused.
image: ""
imagePullPolicy: IfNotPresent
imagePullSecrets: [] # [{name: registry}]

# All of them answer. One pulls and scores, and another takes over if it goes.
replicas: 2

database:
  # Without its password: postgresql://sepsi@db.example.org/sepsi?sslmode=verify-full
  # Leave it empty if secretFiles has SEPSI_DATABASE_URL_FILE.
  url: ""

# Environment variables that are no secret: those of docs/reference/settings.md, and others such
# as HTTPS_PROXY.
settings: {}
#  SEPSI_FHIR_URL: https://fhir.example.org/r4
#  SEPSI_PUBLIC_URL: https://sepsi.example.org

# Keys of your own Secrets, each mounted as /etc/sepsi/secrets/NAME. A name in upper case is also
# set as a variable, to that path. One in lower case is for the site file to refer to.
secretFiles: {}
#  SEPSI_DATABASE_PASSWORD_FILE: {secret: sepsi-database, key: password}
#  PGSSLROOTCERT: {secret: sepsi-database, key: ca.crt}
#  north-token: {secret: sepsi-north, key: token}

# The site file's text: --set-file site=site.toml
site: ""

# The board and the API, in plain HTTP and inside the cluster, for your TLS proxy.
service:
  port: 8000
  annotations: {}

# An HL7 v2 feed over MLLP. It needs allowedSenders, or SEPSI_HL7_CLIENT_CA_FILE in secretFiles.
hl7:
  enabled: false
  allowedSenders: [] # addresses or networks
  service:
    type: ClusterIP # or LoadBalancer or NodePort, for a sender outside the cluster
    port: 2575
    nodePort: null
    annotations: {} # on a cloud, those that keep the load balancer internal

monitoring:
  # A ServiceMonitor and a PrometheusRule, which need the Prometheus Operator.
  enabled: false
  labels: {} # by which your Prometheus selects them, such as {release: prometheus}
  interval: 15s
  dashboard:
    # A ConfigMap for Grafana's sidecar. One release is enough: the dashboard shows them all.
    enabled: false
    labels: {grafana_dashboard: "1"}

# How long a start may take, with its migrations.
startupMinutes: 30

# No CPU limit, since throttling would hold up alerts.
resources:
  requests: {cpu: 500m, memory: 1Gi}
  limits: {memory: 4Gi}

# The image's user. Set these three to null on a platform that assigns its own.
podSecurityContext:
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001

serviceAccountName: ""
priorityClassName: ""
podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
affinity: {}

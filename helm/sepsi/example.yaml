# A hospital with a FHIR server, a feed and the Prometheus Operator. Copy it and change it.
image: registry.example.org/sepsi:2027-01-04

database:
  url: postgresql://sepsi@db.example.org/sepsi?sslmode=verify-full

settings:
  SEPSI_PUBLIC_URL: https://sepsi.example.org
  SEPSI_FHIR_URL: https://fhir.example.org/r4
  SEPSI_FHIR_CLIENT_ID: sepsi

secretFiles:
  SEPSI_DATABASE_PASSWORD_FILE: {secret: sepsi, key: database-password}
  PGSSLROOTCERT: {secret: sepsi, key: database-ca.pem}
  SEPSI_FHIR_PRIVATE_KEY_FILE: {secret: sepsi, key: private-key.pem}

site: |
  timezone = "Europe/London"

  [alerts]
  silent = true

hl7:
  enabled: true
  allowedSenders: [10.1.2.3, 10.1.4.0/28]
  service:
    type: LoadBalancer

monitoring:
  enabled: true
  labels: {release: prometheus}
  dashboard:
    enabled: true

# Publishes the HL7 v2 port. docs/how-to/connect-hl7.md has the rest.
#
#   docker compose -f docker-compose.yml -f docker/hl7.yml up --build --detach
services:
  sepsi:
    environment:
      SEPSI_HL7_HOST: 0.0.0.0 # so .env must name the allowed senders, or a client CA
      SEPSI_HL7_PORT: "2575"
    ports: ["${HL7_PUBLISH_ADDRESS:-127.0.0.1}:${HL7_PUBLISH_PORT:-2575}:2575"]

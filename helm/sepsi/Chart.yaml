apiVersion: v2
name: sepsi
description: Sepsis early warning from a hospital's FHIR server or HL7 v2 feed
type: application
version: 0.1.0
kubeVersion: ">=1.27.0-0"

apiVersion: v1
kind: Service
metadata:
  name: {{ include "sepsi.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "sepsi.labels" . | nindent 4 }}
  {{- with .Values.service.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  selector: {{- include "sepsi.selector" . | nindent 4 }}
  ports:
    - {name: http, port: {{ .Values.service.port }}, targetPort: http}
{{- if .Values.hl7.enabled }}
{{- $service := .Values.hl7.service }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ include "sepsi.name" . }}-mllp
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "sepsi.labels" . | nindent 4 }}
  {{- with $service.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ $service.type }}
  {{- if ne $service.type "ClusterIP" }}
  externalTrafficPolicy: Local # or Sepsi would see a node's address in place of the sender's
  {{- end }}
  {{- if and (eq $service.type "LoadBalancer") .Values.hl7.allowedSenders }}
  loadBalancerSourceRanges:
    {{- range .Values.hl7.allowedSenders }}
    - {{ contains "/" . | ternary . (print . (contains ":" . | ternary "/128" "/32")) | quote }}
    {{- end }}
  {{- end }}
  selector: {{- include "sepsi.selector" . | nindent 4 }}
  ports:
    - name: mllp
      port: {{ $service.port }}
      targetPort: mllp
      {{- if and $service.nodePort (ne $service.type "ClusterIP") }}
      nodePort: {{ $service.nodePort }}
      {{- end }}
{{- end }}

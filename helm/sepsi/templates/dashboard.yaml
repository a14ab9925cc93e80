{{- if .Values.monitoring.dashboard.enabled -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "sepsi.name" . }}-dashboard
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- merge (include "sepsi.labels" . | fromYaml) (.Values.monitoring.dashboard.labels | default dict) | toYaml | nindent 4 }}
data:
  sepsi.json: {{ .Files.Get "files/dashboard.json" | mustFromJson | toJson | quote }}
{{- end }}

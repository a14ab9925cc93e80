{{- with .Values.site -}}
# A Secret, since a site file may hold a source's or a webhook's secret.
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "sepsi.siteSecret" $ }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "sepsi.labels" $ | nindent 4 }}
immutable: true
data:
  site.toml: {{ b64enc . | quote }}
{{- end }}

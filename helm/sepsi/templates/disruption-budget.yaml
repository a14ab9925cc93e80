{{- if gt (int .Values.replicas) 1 -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "sepsi.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "sepsi.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow # or a database outage would block every drain
  selector:
    matchLabels: {{- include "sepsi.selector" . | nindent 6 }}
{{- end }}

{{- if .Values.monitoring.enabled -}}
{{- $job := include "sepsi.job" . -}}
{{- $labels := merge (include "sepsi.labels" . | fromYaml) (.Values.monitoring.labels | default dict) -}}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "sepsi.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- toYaml $labels | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "sepsi.selector" . | nindent 6 }}
  endpoints:
    - port: http
      path: /metrics
      interval: {{ .Values.monitoring.interval }}
      relabelings:
        - {action: replace, targetLabel: job, replacement: {{ quote $job }}}
---
{{- $groups := (.Files.Get "files/rules.yml" | fromYaml).groups | required "files/rules.yml must be a symbolic link to docker/prometheus/rules.yml. Check out with core.symlinks=true." }}
{{- /* Each rule sees only this release, or a healthy test system would hide a dead live one. */}}
{{- $matcher := printf `{job="%s"}` $job }}
{{- range $groups }}
  {{- range .rules }}
    {{- $scoped := regexReplaceAll `\b(source:)?sepsi_[\w:]+` (replace `{job="sepsi"}` $matcher .expr) (print "${0}" $matcher) }}
    {{- $_ := set . "expr" (replace "}{" ", " $scoped) }}
    {{- $_ := set . "labels" (merge (dict "job" $job "namespace" $.Release.Namespace) (.labels | default dict)) }}
  {{- end }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "sepsi.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- toYaml $labels | nindent 4 }}
spec:
  groups: {{- toYaml $groups | nindent 4 }}
{{- end }}

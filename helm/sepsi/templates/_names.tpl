{{/* Short enough for the suffixes. A Service's name starts with a letter and has no dot. */}}
{{- define "sepsi.name" -}}
{{- $name := .Release.Name | replace "." "-" -}}
{{- if not (regexMatch "^(sepsi|[a-z].*sepsi)" $name) }}{{ $name = print "sepsi-" $name }}{{ end -}}
{{- $name | trunc 53 | trimSuffix "-" -}}
{{- end }}

{{- define "sepsi.selector" -}}
app.kubernetes.io/name: sepsi
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "sepsi.labels" -}}
{{ include "sepsi.selector" . }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ print .Chart.Name "-" .Chart.Version | replace "+" "_" }}
{{- end }}

{{/* Named for its content, so that a change starts new pods and never reaches the old ones. */}}
{{- define "sepsi.siteSecret" -}}
{{ include "sepsi.name" . }}-site-{{ sha256sum .Values.site | trunc 10 }}
{{- end }}

{{/* Prometheus's label for this release, which no other release shares. */}}
{{- define "sepsi.job" -}}
{{ .Release.Namespace }}/{{ include "sepsi.name" . }}
{{- end }}

{{/* The container's variables, as a YAML mapping. */}}
{{- define "sepsi.environment" -}}
{{- $variables := dict "SEPSI_HOST" "0.0.0.0" "SEPSI_PORT" "8000" -}}
{{- with .Values.database.url }}{{ $_ := set $variables "SEPSI_DATABASE_URL" . }}{{ end -}}
{{- if .Values.site }}{{ $_ := set $variables "SEPSI_SITE" "/etc/sepsi/site/site.toml" }}{{ end -}}
{{- if .Values.hl7.enabled -}}
  {{- $_ := set $variables "SEPSI_HL7_HOST" "0.0.0.0" -}}
  {{- $_ := set $variables "SEPSI_HL7_PORT" "2575" -}}
  {{- $_ := set $variables "SEPSI_HL7_ALLOWED_SENDERS" (join " " .Values.hl7.allowedSenders) -}}
{{- end -}}
{{- range $name, $value := .Values.settings -}}
  {{- $_ := set $variables $name (ternary $value (toJson $value) (kindIs "string" $value)) -}}
{{- end -}}
{{- range $name, $_ := .Values.secretFiles -}}
  {{- if regexMatch "^[A-Z]" $name -}}
    {{- $_ := set $variables $name (print "/etc/sepsi/secrets/" $name) -}}
  {{- end -}}
{{- end -}}
{{- toYaml $variables -}}
{{- end }}

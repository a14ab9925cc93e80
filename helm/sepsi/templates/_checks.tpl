{{/* Names every mistake that the schema cannot word, before any pod is touched. */}}
{{- define "sepsi.check" -}}
{{- $settings := .Values.settings | default dict -}}
{{- $files := .Values.secretFiles | default dict -}}
{{- $url := .Values.database.url -}}
{{- $problems := list -}}

{{- if not .Values.image -}}
  {{- $problems = append $problems "Set image to the one that you built from docker/Dockerfile." -}}
{{- else if or (hasSuffix ":latest" .Values.image) (not (regexMatch ":[^/]+$" .Values.image)) -}}
  {{- $problems = append $problems "Give image a digest, or a tag other than latest: two releases must not share a database." -}}
{{- end -}}

{{- if eq (empty $url) (not (hasKey $files "SEPSI_DATABASE_URL_FILE")) -}}
  {{- $problems = append $problems "Set either database.url or secretFiles.SEPSI_DATABASE_URL_FILE. The chart runs no PostgreSQL." -}}
{{- else if and $url (not (regexMatch "^postgres(ql)?://" $url)) -}}
  {{- $problems = append $problems "database.url must look like postgresql://user@host/database." -}}
{{- else if regexMatch "://[^/@]*:.*@|password=" $url -}}
  {{- $problems = append $problems "Move the password from database.url to secretFiles.SEPSI_DATABASE_PASSWORD_FILE." -}}
{{- end -}}

{{- if not (or $settings.SEPSI_FHIR_URL .Values.hl7.enabled (regexMatch `(?m)^[\s\x{FEFF}\[]*sources\b` .Values.site)) -}}
  {{- $problems = append $problems "Name a source: settings.SEPSI_FHIR_URL, hl7.enabled, or [sources] in site." -}}
{{- end -}}

{{- if and .Values.site (not (contains "=" .Values.site)) (hasSuffix ".toml" .Values.site) -}}
  {{- $problems = append $problems "site takes the file's text, and not its name: use --set-file site=FILE." -}}
{{- end -}}

{{- if and .Values.hl7.enabled (not .Values.hl7.allowedSenders) (not (hasKey $files "SEPSI_HL7_CLIENT_CA_FILE")) -}}
  {{- $problems = append $problems "MLLP has no sign-in: set hl7.allowedSenders, or secretFiles.SEPSI_HL7_CLIENT_CA_FILE for mutual TLS." -}}
{{- end -}}

{{- $own := dict "SEPSI_PORT" "service.port" "SEPSI_DATABASE_URL" "database.url" "SEPSI_SITE" "site" "SEPSI_HL7_PORT" "hl7.enabled" "SEPSI_HL7_ALLOWED_SENDERS" "hl7.allowedSenders" -}}
{{- $secret := "^SEPSI_.*_(PASSWORD|TOKEN|SECRET|PRIVATE_KEY|SERVICE_ACCOUNT)$" -}}
{{- $path := "^SEPSI_.*_(FILE|CLIENT_CERT|CLIENT_KEY)$" -}}
{{- range $name, $value := $settings -}}
  {{- $upper := upper $name -}}
  {{- if hasKey $own $upper -}}
    {{- $problems = append $problems (printf "Set %s in place of settings.%s." (get $own $upper) $name) -}}
  {{- else if or (regexMatch $secret $upper) (eq $upper "PGPASSWORD") -}}
    {{- $problems = append $problems (printf "settings.%s is a secret: use secretFiles.%s_FILE." $name ($upper | replace "PGPASSWORD" "SEPSI_DATABASE_PASSWORD")) -}}
  {{- else if or (regexMatch $path $upper) (hasKey $files $name) -}}
    {{- $problems = append $problems (printf "settings.%s names a file: set it in secretFiles alone." $name) -}}
  {{- else if and (hasPrefix "SEPSI_HL7_" $upper) (not $.Values.hl7.enabled) -}}
    {{- $problems = append $problems (printf "settings.%s needs hl7.enabled." $name) -}}
  {{- else if regexMatch `^-?[\d.]{16,}|e\+` (ternary "" (toJson $value) (kindIs "string" $value)) -}}
    {{- $problems = append $problems (printf "Quote settings.%s: as a number it loses digits." $name) -}}
  {{- end -}}
{{- end -}}
{{- range $name, $_ := $files -}}
  {{- if and (hasPrefix "SEPSI_" $name) (not (regexMatch $path $name)) -}}
    {{- $problems = append $problems (printf "secretFiles.%s would be set to a path: name it %s_FILE." $name $name) -}}
  {{- else if and (hasPrefix "SEPSI_HL7_" $name) (not $.Values.hl7.enabled) -}}
    {{- $problems = append $problems (printf "secretFiles.%s needs hl7.enabled." $name) -}}
  {{- end -}}
{{- end -}}

{{- if $problems }}{{ fail (print "\n- " (join "\n- " $problems)) }}{{ end -}}
{{- end }}

{{- include "sepsi.check" . -}}
{{- $running := lookup "apps/v1" "Deployment" .Release.Namespace (include "sepsi.name" .) -}}
{{- $sameImage := false -}}
{{- range dig "spec" "template" "spec" "containers" list $running -}}
  {{- if eq .name "sepsi" }}{{ $sameImage = eq .image $.Values.image }}{{ end -}}
{{- end -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "sepsi.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "sepsi.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    {{- if $sameImage }}
    # A wrong setting or site file stops the new pod, and leaves the old ones running.
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
    {{- else }}
    # Another image may migrate the schema, to which no old pod may write.
    type: Recreate
    {{- end }}
  progressDeadlineSeconds: {{ mul 60 (add .Values.startupMinutes 5) }}
  selector:
    matchLabels: {{- include "sepsi.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "sepsi.selector" . | fromYaml) (.Values.podLabels | default dict) | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false # they would set SEPSI_PORT=tcp://...
      terminationGracePeriodSeconds: 30
      securityContext:
        {{- $fixed := dict "runAsNonRoot" true "seccompProfile" (dict "type" "RuntimeDefault") }}
        {{- merge $fixed (.Values.podSecurityContext | default dict) | toYaml | nindent 8 }}
      {{- range list "imagePullSecrets" "serviceAccountName" "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
      {{- if get $.Values . }}
      {{- pick $.Values . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      topologySpreadConstraints:
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels: {{- include "sepsi.selector" $ | nindent 14 }}
        {{- end }}
      containers:
        - name: sepsi
          image: {{ .Values.image | quote }}
          imagePullPolicy: {{ .Values.imagePullPolicy }}
          args: [serve]
          env:
            {{- range $name, $value := include "sepsi.environment" . | fromYaml }}
            {{- /* Kubernetes expands $(NAME), and reads $$ as $. */}}
            - {name: {{ quote $name }}, value: {{ $value | replace "$" "$$" | toJson }}}
            {{- end }}
          ports:
            - {name: http, containerPort: 8000}
            {{- if .Values.hl7.enabled }}
            - {name: mllp, containerPort: 2575}
            {{- end }}
          # Nothing answers until the migrations are done.
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: {{ mul 12 .Values.startupMinutes }}
          # Asks neither PostgreSQL nor the source, whose faults no restart would mend.
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
            timeoutSeconds: 10
            failureThreshold: 6
          # Passes on a standby, and while the source is down: the board must be there to say so.
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 10
            timeoutSeconds: 8
            failureThreshold: 3
          lifecycle:
            preStop: # requests still come until every proxy has dropped the pod
              exec: {command: [sleep, "5"]}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          terminationMessagePolicy: FallbackToLogsOnError
          resources: {{- toYaml (.Values.resources | default dict) | nindent 12 }}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            {{- if .Values.site }}
            - {name: site, mountPath: /etc/sepsi/site, readOnly: true}
            {{- end }}
            {{- if .Values.secretFiles }}
            # The whole folder, since a subPath would never see a rotated secret.
            - {name: secrets, mountPath: /etc/sepsi/secrets, readOnly: true}
            {{- end }}
      volumes:
        - name: tmp # in memory, so that no patient data reach the node's disk
          emptyDir: {medium: Memory, sizeLimit: 256Mi}
        {{- if .Values.site }}
        - name: site
          secret:
            secretName: {{ include "sepsi.siteSecret" . }}
            defaultMode: 288 # 0440
        {{- end }}
        {{- with .Values.secretFiles }}
        - name: secrets
          projected:
            defaultMode: 288 # 0440
            sources:
              {{- range $name, $from := . }}
              - secret:
                  name: {{ quote $from.secret }}
                  items: [{key: {{ quote $from.key }}, path: {{ quote $name }}}]
              {{- end }}
        {{- end }}

{{- /* Templates rather than crds/, which Helm never upgrades. Their resource policy keeps them on uninstall. */}}
{{- range $path, $_ := .Files.Glob "files/crds/*.yaml" }}
---
{{ $.Files.Get $path }}
{{- end }}

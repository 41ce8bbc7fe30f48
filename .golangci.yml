version: "2"

run:
  build-tags: [lab, install, samples, account, grpcnotrace]

linters:
  default: standard
  enable:
    - bodyclose
    - contextcheck
    - depguard
    - errorlint
    - exhaustive
    - gosec
    - noctx
    - revive
    - unparam

  settings:
    depguard:
      # Imports point one way: provider and cmd -> controller -> resource -> cloud and host -> rolling.
      rules:
        engine:
          list-mode: lax
          files:
            - "**/internal/rolling/**"
          allow:
            - terraform.local/rolling/terraform-provider-rolling/internal/rolling
          deny:
            - pkg: terraform.local/rolling/terraform-provider-rolling
              desc: the engine depends on no other package of ours
        clouds:
          list-mode: lax
          files:
            - "**/internal/cloud/**"
            - "!$test"
          deny:
            - pkg: terraform.local/rolling/terraform-provider-rolling/internal/host
              desc: a cloud knows nothing of SSH or systemd
            - pkg: terraform.local/rolling/terraform-provider-rolling/internal/hook
              desc: the group runs the hooks
            - pkg: terraform.local/rolling/terraform-provider-rolling/internal/gate
              desc: the group passes the gates
            - pkg: terraform.local/rolling/terraform-provider-rolling/internal/health
              desc: the group probes its members
            - pkg: terraform.local/rolling/terraform-provider-rolling/internal/store
              desc: a cloud keeps its marks on its own objects
        hosts:
          list-mode: lax
          files:
            - "**/internal/host/**"
          deny:
            - pkg: terraform.local/rolling/terraform-provider-rolling/internal/cloud
              desc: a host is reached by its address, on any cloud
        one-cloud:
          list-mode: lax
          files:
            - "**/internal/**"
            - "!$test"
            - "!**/internal/provider/**"
            - "!**/internal/cloud/openstack/**"
          deny:
            - pkg: terraform.local/rolling/terraform-provider-rolling/internal/cloud/openstack
              desc: only the provider and cmd pick a cloud; all else goes through internal/cloud
            - pkg: terraform.local/rolling/terraform-provider-rolling/internal/cloud/incus
              desc: only the provider and cmd pick a cloud; all else goes through internal/cloud
            - pkg: terraform.local/rolling/terraform-provider-rolling/internal/cloud/digitalocean
              desc: only the provider and cmd pick a cloud; all else goes through internal/cloud
            - pkg: terraform.local/rolling/terraform-provider-rolling/internal/cloud/hetzner
              desc: only the provider and cmd pick a cloud; all else goes through internal/cloud
        hetzner-client:
          list-mode: lax
          files:
            - "**/internal/**"
            - "**/cmd/**"
            - "!$test"
            - "!**/internal/cloud/hetzner/**"
            - "!**/internal/sandbox/hetznersim/**"
          deny:
            - pkg: github.com/hetznercloud
              desc: a cloud's API calls belong in that cloud's package
        digitalocean-client:
          list-mode: lax
          files:
            - "**/internal/**"
            - "**/cmd/**"
            - "!$test"
            - "!**/internal/cloud/digitalocean/**"
          deny:
            - pkg: github.com/digitalocean/godo
              desc: a cloud's API calls belong in that cloud's package
        cloud-clients:
          list-mode: lax
          files:
            - "**/internal/**"
            - "**/cmd/**"
            - "!$test"
            - "!**/internal/cloud/openstack/**"
          deny:
            - pkg: github.com/gophercloud
              desc: a cloud's API calls belong in that cloud's package
        below-resources:
          list-mode: lax
          files:
            - "**/internal/**"
            - "!$test"
            - "!**/internal/provider/**"
            - "!**/internal/controller/**"
            - "!**/internal/resource/**"
          deny:
            - pkg: terraform.local/rolling/terraform-provider-rolling/internal/resource
              desc: the resources import this package, never the reverse
        kinds:
          list-mode: lax
          files:
            - "**/internal/resource/**"
            - "!$test"
          deny:
            - pkg: terraform.local/rolling/terraform-provider-rolling/internal/resource/group
              desc: what two kinds share belongs in internal/resource or internal/host
            - pkg: terraform.local/rolling/terraform-provider-rolling/internal/resource/unit
              desc: what two kinds share belongs in internal/resource or internal/host
            - pkg: terraform.local/rolling/terraform-provider-rolling/internal/resource/release
              desc: what two kinds share belongs in internal/resource or internal/host
            - pkg: terraform.local/rolling/terraform-provider-rolling/internal/resource/upgrade$
              desc: what two kinds share belongs in internal/resource or internal/host
        top:
          list-mode: lax
          files:
            - "**/internal/**"
            - "!$test"
            - "!**/internal/provider/**"
          deny:
            - pkg: terraform.local/rolling/terraform-provider-rolling/internal/provider
              desc: the provider imports the other packages, never the reverse
            - pkg: terraform.local/rolling/terraform-provider-rolling/internal/controller
              desc: only rollingctl runs the controller
        terraform:
          list-mode: lax
          files:
            - "$all"
            - "!**/internal/provider/**"
            - "!**/test/sandbox/resources/**"
            - "!${base-path}/main.go"
          deny:
            - pkg: github.com/hashicorp/terraform-plugin-
              desc: only internal/provider and main know the plugin libraries
        kubernetes:
          list-mode: lax
          files:
            - "**/internal/**"
            - "!**/internal/gate/kube/**"
            - "!**/internal/provider/**"
          deny:
            - pkg: k8s.io
              desc: drivers reach Kubernetes through internal/gate
            - pkg: terraform.local/rolling/terraform-provider-rolling/internal/gate/kube
              desc: drivers reach Kubernetes through internal/gate
        size:
          list-mode: lax
          files:
            - "$all"
          deny:
            - pkg: k8s.io/kubectl
              desc: it would double the size of the provider; add the call to internal/gate/kube/api.go
            - pkg: k8s.io/api/
              desc: it would double the size of the provider; add the call to internal/gate/kube/api.go
            - pkg: k8s.io/client-go/kubernetes
              desc: it would double the size of the provider; add the call to internal/gate/kube/api.go
        sandbox:
          list-mode: lax
          files:
            - $all
            - "!$test"
            - "!${base-path}/cmd/**"
            - "!${base-path}/test/**"
            - "!**/internal/sandbox/**"
          deny:
            - pkg: terraform.local/rolling/terraform-provider-rolling/internal/sandbox
              desc: the simulated cloud must stay out of the provider binary
            - pkg: terraform.local/rolling/terraform-provider-rolling/internal/cloud/cloudtest
              desc: the cloud in memory is for tests
            - pkg: terraform.local/rolling/terraform-provider-rolling/internal/host/hosttest
              desc: the fake host is for tests
            - pkg: terraform.local/rolling/terraform-provider-rolling/internal/resource/resourcetest
              desc: the shared checks are for tests
    exhaustive:
      default-signifies-exhaustive: true

  exclusions:
    rules:
      # Tests run programs and write files whose names they made themselves.
      - path: (^test/|_test\.go$)
        linters: [gosec]
        text: "^G(204|301|302|304|306|702|703):"
      # Nothing can be done about a failed Close of what was only read, or a
      # failed line of console output.
      - linters: [errcheck]
        text: "Error return value of `(.*\\.Body\\.Close|fmt\\.Fprint(f|ln)?)` is not checked"

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [terraform.local/rolling]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

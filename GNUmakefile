# The source address that configurations name in required_providers.
ADDRESS := terraform.local/rolling/rolling
VERSION := 0.1.0

BINARY     := terraform-provider-rolling
PROVIDER   := $(CURDIR)/bin/$(BINARY)
PLUGIN_DIR  = $(HOME)/.terraform.d/plugins/$(ADDRESS)/$(VERSION)/$(shell go env GOOS)_$(shell go env GOARCH)
# With no symbol table, linking takes half as long. Stack traces keep their names.
GO_BUILD    = go build -ldflags '-s -w -X main.version=$(VERSION) -X main.address=$(ADDRESS)'

# go test's cache can't see the sources of the provider binary that tests run.
# make lint vets everything; go test would analyse each dependency once more.
GO_TEST = go test -count=1 -vet=off $(TESTARGS)
# Several packages mostly wait, so one more of them runs than there are cores.
PACKAGES_AT_ONCE = -p $(shell expr $$(getconf _NPROCESSORS_ONLN) + 1)
# The race detector needs cgo, and so a C compiler.
RACE = $(shell CGO_ENABLED=1 go build -race runtime/cgo >/dev/null 2>&1 && echo yes)
# The packages that get it. For those in UNRACED it would compile client-go, Terraform's plugin libraries and two clouds' clients a second time.
# The engine's simulation takes fewer seeds under it, and so also runs without.
UNRACED = %/gate/kube %/internal/provider %/hetzner %/hetznersim %/digitalocean %/oceansim %/sandbox/clouds
RACED = $(filter-out $(UNRACED),$(shell go list ./internal/...))
# These two packages run the CLI over a thousand times, and have a target of their own.
END_TO_END = $(shell go list ./test/sandbox/e2e ./test/sandbox/sweep)

# Prefixes a command that uses test/support/harness. ROLLING_TEST_CLIS overrides the search.
HARNESS = ROLLING_TEST_PROVIDER="$(PROVIDER)" ROLLING_TEST_ADDRESS=$(ADDRESS)
WITH_CLIS = clis=$${ROLLING_TEST_CLIS:-$$(scripts/tool clis)} && ROLLING_TEST_CLIS=$$clis $(HARNESS)

# Keeps the CLIs from calling home.
export CHECKPOINT_DISABLE := 1
# Releases have no cgo. With the same setting, all targets share one build cache.
export CGO_ENABLED := 0
# The tag leaves out gRPC's debug pages, which nothing here serves. Tests have it too, for the same build cache.
export GOFLAGS := $(shell go env GOFLAGS) -tags=grpcnotrace

.PHONY: help build provider install package release demo test teste2e testacc testinstall sweep bench lint generate verify

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z0-9]+:.*## / { printf "  make %-12s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

build: provider ## Build the provider and rollingctl into bin/
	$(GO_BUILD) -o bin/ ./cmd/...

provider:
	$(GO_BUILD) -o "$(PROVIDER)" .

install: ## Install the provider for terraform and tofu, under ~/.terraform.d/plugins
	$(GO_BUILD) -o "$(PLUGIN_DIR)/$(BINARY)_v$(VERSION)" .
	@echo 'Installed $(ADDRESS) $(VERSION). Where an earlier build was used, delete .terraform.lock.hcl before init.'

package: ## Build this platform's zips into dist/; unsigned, unless SIGN names a GPG key
	ADDRESS=$(ADDRESS) VERSION=$(VERSION) scripts/package local $(SIGN)

release: ## Build, sign and publish the tag vVERSION on GitHub, as the release workflow does
	ADDRESS=$(ADDRESS) VERSION=$(VERSION) scripts/package release

demo: provider ## Roll a simulated fleet under traffic, with the real CLI
	@$(WITH_CLIS) go run ./test/demo

test: provider ## Run the tests that need no lab, but for those of teste2e; TESTARGS passes flags
	$(WITH_CLIS) $(if $(RACE),CGO_ENABLED=1 $(GO_TEST) -race,$(GO_TEST)) $(PACKAGES_AT_ONCE) $(RACED)
	$(WITH_CLIS) $(GO_TEST) $(PACKAGES_AT_ONCE) $(filter-out $(RACED) $(END_TO_END),$(shell go list ./...)) $(if $(RACE),./internal/rolling)

teste2e: provider ## Run a group's end-to-end tests and a sample of the fault sweep, on the sandbox
	$(WITH_CLIS) $(GO_TEST) -timeout 20m $(END_TO_END)

testacc: provider ## Start the labs and test against them, with both CLIs; needs root
	$(HARNESS) scripts/testacc $(TESTARGS)

testinstall: provider ## Install from the zip and from a clone of HEAD, and roll a group; needs gpg
	$(WITH_CLIS) ROLLING_TEST_VERSION=$(VERSION) $(GO_TEST) -tags install,grpcnotrace ./test/install

sweep: provider ## Run every case of the fault sweep, of which teste2e runs a sample
	$(WITH_CLIS) ROLLING_SWEEP=all $(GO_TEST) -v -timeout 12h ./test/sandbox/sweep

bench: provider ## Measure the provider beside its peers on the labs; needs root; BENCHARGS passes flags
	go build -o bin/bench ./test/bench
	$(WITH_CLIS) exec bin/bench $(BENCHARGS)

lint: ## Check the Go code, the shell scripts and the examples' formatting
	scripts/lint

generate: provider ## Generate docs/ from the schemas, templates/ and examples/
	scripts/generate-docs "$(PROVIDER)"

verify: provider ## Fail if docs/ is stale or a go.mod is untidy
	scripts/verify "$(PROVIDER)"

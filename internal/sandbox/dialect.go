package sandbox

import (
	"bytes"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox/core"
)

type (
	// Request describes one API request. Its Service is a type in the catalog, such as Compute.
	Request = core.Request
	// Fault is what goes wrong with one request.
	Fault = core.Fault
	// Counts sums up the request log and the extremes.
	Counts = core.Counts
)

// Dialect tells the core how OpenStack's requests and errors look.
var Dialect = &core.Dialect{
	Services:  []string{Identity, Compute, Network, Image, LoadBalancer, BlockStorage},
	Statuses:  slices.Sorted(maps.Keys(vmStates)),
	Accidents: []core.Accident{core.KillGuest, core.KillHypervisor, core.StickDelete, core.BalancerError},
	Listing: regexp.MustCompile(`/(servers|detail|flavors|os-server-groups|networks|subnets|security-groups|ports|floatingips|` +
		`images|types|loadbalancers|listeners|pools|healthmonitors|members)$`),
	ServerRead: regexp.MustCompile(`^/compute/[^/]+/servers/[^/]+$`),
	MaxBody:    114688, // The default of oslo.middleware.
	Describe:   describe,
	Refuse: func(w http.ResponseWriter, r *http.Request, status int, message string) {
		refuse(status, "%s", message).write(w, serviceOf(r.URL.Path))
	},
	ServerKeys: [2]string{"server", "servers"},
	SetStatus:  func(view doc, status string) { view["OS-EXT-STS:vm_state"] = vmStates[status] },
}

func describe(r *http.Request, body []byte) (service string, mutating bool) {
	service = serviceOf(r.URL.Path)
	readsConsole := strings.HasSuffix(r.URL.Path, "/action") && bytes.Contains(body, []byte(`"os-getConsoleOutput"`))
	reads := r.Method == http.MethodGet || r.Method == http.MethodHead || service == Identity || readsConsole
	return service, !reads
}

package core

import (
	"maps"
	"net/http"
	"slices"
)

// Behaviour is what booting an image does.
type Behaviour struct {
	version string
	// status is the app's answer. With 0 it never listens.
	status int
	// port overrides Options.AppPort.
	port int
	// says is the app's console output once it has started.
	says []string
	dies bool
	// NeverBoots is set for an image that the cloud fails to start.
	NeverBoots bool
}

const appReady = "app ready"

var behaviours = map[string]Behaviour{
	"app-v1":   {version: "v1", status: http.StatusOK, says: []string{appReady}},
	"app-v2":   {version: "v2", status: http.StatusOK, says: []string{appReady}},
	"app-v3":   {version: "v3", status: http.StatusOK, says: []string{appReady}},
	"app-9090": {version: "v9090", status: http.StatusOK, port: 9090, says: []string{appReady}},
	"broken": {says: []string{
		"app: reading /etc/app/app.conf",
		`app: fatal: /etc/app/app.conf line 12: unknown setting "listen_adress"`,
	}},
	"broken-500": {version: "error", status: http.StatusInternalServerError, says: []string{
		"app: error: cannot reach the database, so every request will fail",
	}},
	"flaky":   {version: "flaky", status: http.StatusOK, says: []string{appReady}, dies: true},
	"no-boot": {NeverBoots: true},
}

// Images returns the names of the images that every cloud has, sorted.
func Images() []string { return slices.Sorted(maps.Keys(behaviours)) }

// Image returns the behaviour of one of the Images.
func Image(name string) (Behaviour, bool) {
	b, known := behaviours[name]
	return b, known
}

package core

import (
	"encoding/json"
	"net/http"
)

const countsPath = "/sandbox/counts"

// Counts sums up the request log and the extremes.
type Counts struct {
	Requests      int            `json:"requests"`
	Mutating      int            `json:"mutating"`
	ByService     map[string]int `json:"by_service"`
	Servers       int            `json:"servers"`
	Serving       int            `json:"serving"`
	FewestServing int            `json:"fewest_serving"`
	MostServers   int            `json:"most_servers"`
}

// Counts returns the present counts.
func (c *Core) Counts() Counts {
	c.Mu.Lock()
	defer c.Mu.Unlock()
	counts := Counts{
		Requests: len(c.requests), ByService: map[string]int{},
		Servers: c.servers, Serving: c.serving,
		FewestServing: c.fewestServing, MostServers: c.mostServers,
	}
	for _, request := range c.requests {
		if request.Service != "" {
			counts.ByService[request.Service]++
		}
		if request.Mutating {
			counts.Mutating++
		}
	}
	return counts
}

// CountsURL is where another process can GET the Counts as JSON, or DELETE
// them to reset the request log and the extremes.
func (c *Core) CountsURL() string { return c.url + countsPath }

func (c *Core) serveCounts(w http.ResponseWriter, r *http.Request) {
	switch r.Method {
	case http.MethodGet:
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(c.Counts())
	case http.MethodDelete:
		c.ResetRequests()
		c.ResetExtremes()
		w.WriteHeader(http.StatusNoContent)
	default:
		w.Header().Set("Allow", "GET, DELETE")
		w.WriteHeader(http.StatusMethodNotAllowed)
	}
}

// Extremes returns the fewest servers serving and the most servers in
// existence, those being deleted included, at any moment since Start or
// ResetExtremes.
func (c *Core) Extremes() (fewestServing, mostServers int) {
	c.Mu.Lock()
	defer c.Mu.Unlock()
	return c.fewestServing, c.mostServers
}

// ResetExtremes starts the extremes over from the present counts.
func (c *Core) ResetExtremes() {
	c.Mu.Lock()
	defer c.Mu.Unlock()
	c.fewestServing = c.serving
	c.mostServers = c.servers
}

// SetServerCount tells the core how many servers exist now. It needs the lock.
func (c *Core) SetServerCount(n int) {
	c.servers = n
	c.mostServers = max(c.mostServers, n)
}

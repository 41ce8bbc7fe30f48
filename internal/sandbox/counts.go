package sandbox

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
func (s *Sandbox) Counts() Counts {
	s.mu.Lock()
	defer s.mu.Unlock()
	counts := Counts{
		Requests: len(s.requests), ByService: map[string]int{},
		Servers: len(s.servers), Serving: s.serving,
		FewestServing: s.fewestServing, MostServers: s.mostServers,
	}
	for _, request := range s.requests {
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
func (s *Sandbox) CountsURL() string { return s.url + countsPath }

func (s *Sandbox) serveCounts(w http.ResponseWriter, r *http.Request) {
	switch r.Method {
	case http.MethodGet:
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(s.Counts())
	case http.MethodDelete:
		s.ResetRequests()
		s.ResetExtremes()
		w.WriteHeader(http.StatusNoContent)
	default:
		w.Header().Set("Allow", "GET, DELETE")
		w.WriteHeader(http.StatusMethodNotAllowed)
	}
}

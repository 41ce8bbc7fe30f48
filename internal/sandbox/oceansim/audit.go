package oceansim

import "net/http"

// auditor sees every request and reply of one sandbox. With the build tag
// samples, it checks them against DigitalOcean's specification.
type auditor interface {
	Wrap(api http.Handler) http.Handler
	Finish()
}

var newAuditor = func() (auditor, error) { return noAuditor{}, nil }

type noAuditor struct{}

func (noAuditor) Wrap(api http.Handler) http.Handler { return api }
func (noAuditor) Finish()                            {}

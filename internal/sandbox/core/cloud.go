package core

// Simulator is a running sandbox of any cloud. An embedded Core gives it all but the first three methods.
type Simulator interface {
	// Env returns the NAME=value variables that point the cloud's clients at the sandbox.
	Env() []string
	// PoolID and PoolURL return the id and the address of a seeded load balancer or pool. Every cloud has "web".
	PoolID(name string) string
	PoolURL(name string) string

	Close()
	ParseRule(text string) (*Rule, error)
	Inject(rule string) (remove func())
	Intercept(decide func(Request) Fault)
	FaultsURL() string
	Requests() []Request
	ResetRequests()
	Counts() Counts
	CountsURL() string
	Extremes() (fewestServing, mostServers int)
	ResetExtremes()
}

// Cloud is a sandbox of Hetzner Cloud or DigitalOcean, so that one test can run on both.
// Its changes take effect at once, behind the API's back, and ignore quotas and locks.
type Cloud interface {
	Simulator
	// Endpoint returns the API's URL, in the form that the cloud's own provider takes.
	Endpoint() string
	// Servers returns the servers, oldest first.
	Servers() []Server
	// Objects returns "KIND ID NAME" for each thing that a client could leak, in a stable order.
	Objects() []string
	// PoolServers returns the ids of the servers behind a load balancer.
	PoolServers(name string) []string

	// DeleteServer, StopServer and SetSick report whether the server existed. A sick app answers 503.
	DeleteServer(id string) bool
	StopServer(id string) bool
	SetSick(id string, sick bool) bool
	// AddFloatingIP gives the user a floating or reserved IP in the first location, and returns its address.
	AddFloatingIP() string
	// SetRequestsLeft sets what remains of the rate limit, as another client's requests would.
	SetRequestsLeft(n int)
	SetQuota(quota Quota)
}

// Server is a snapshot of a server of a Cloud.
type Server struct {
	ID, Name, Image, Status, Location, UserData string
	// Labels are Hetzner's, and Tags are DigitalOcean's.
	Labels map[string]string
	Tags   []string
	// Addresses begin with the public address. Volumes are ids.
	Addresses, Volumes []string
	// Serving is whether it can be reached and answers 200.
	Serving bool
}

package sandbox

import (
	"crypto/rand"
	"net/http"
	"slices"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox/core"
)

// project is a project together with its one user, of the same name.
type project struct {
	id, name, userID string
	keyPairs         map[string]string
}

type token struct {
	project         *project
	scoped          bool
	methods         []string
	issued, expires time.Time
}

// ProjectID returns the id of the project demo or alt.
func ProjectID(name string) string { return stableHex("project/" + name) }

// UserID returns the id of the user demo or alt.
func UserID(name string) string { return stableHex("user/" + name) }

// ApplicationCredentialID returns the id of the application credential of the
// user demo or alt. Its name is the user's, and its secret is Password.
func ApplicationCredentialID(user string) string { return stableHex("credential/" + user) }

func (s *Sandbox) routeKeystone() {
	v3 := func() doc {
		version := s.version("v3.14", "/identity/v3")
		version["status"] = "stable"
		return version
	}
	s.routeVersions("/identity", http.StatusMultipleChoices, func() doc { return doc{"versions": doc{"values": []doc{v3()}}} })
	s.routeVersions("/identity/v3", http.StatusOK, func() doc { return doc{"version": v3()} })
	s.routeOpen("POST /identity/v3/auth/tokens", s.createToken)
	s.routeOpen("GET /identity/v3/auth/tokens", s.showToken)
	s.route("GET", "/identity/v3/auth/catalog", func(c *call) *reply {
		return respond(http.StatusOK, doc{"catalog": s.catalog(c.project)})
	})
}

func unauthorized() *reply {
	return refuse(http.StatusUnauthorized, "The request you have made requires authentication.")
}

func (s *Sandbox) validToken(id string) *token {
	if t := s.tokens[id]; t != nil && time.Now().Before(t.expires) {
		return t
	}
	return nil
}

// reference names a user or a project: by id, or by name within a domain.
type reference struct {
	ID, Name, Password string
	Domain             *struct{ ID, Name string }
}

func (r reference) names(id, name string) bool {
	if r.ID != "" {
		return r.ID == id
	}
	return r.Name == name && r.Domain != nil &&
		(r.Domain.ID == "default" || (r.Domain.ID == "" && r.Domain.Name == "Default"))
}

type identity struct {
	Methods    []string
	Password   struct{ User reference }
	Token      struct{ ID string }
	Credential struct {
		ID, Name, Secret string
		User             reference
	} `json:"application_credential"`
}

func (s *Sandbox) createToken(c *call) *reply {
	var in struct {
		Auth struct {
			Identity identity
			Scope    *struct {
				Project        reference
				Domain, System any
			}
		}
	}
	if refusal := c.decode(&in); refusal != nil {
		return refusal
	}
	who := in.Auth.Identity
	scope := in.Auth.Scope
	p, refusal := s.identify(who)
	if refusal != nil {
		return refusal
	}
	byCredential := slices.Contains(who.Methods, "application_credential")
	if scope != nil && byCredential {
		return refuse(http.StatusUnauthorized,
			"Error authenticating with application credential: Application credentials cannot request a scope.")
	}
	if scope != nil && !scope.Project.names(p.id, p.name) {
		return unauthorized()
	}

	now := time.Now()
	t := &token{project: p, scoped: scope != nil || byCredential, methods: who.Methods, issued: now, expires: now.AddDate(1, 0, 0)}
	if s.opts.TokenLifetime > 0 {
		t.expires = now.Add(s.opts.TokenLifetime)
	}
	// A token made from a token does not outlive it.
	if parent := s.validToken(who.Token.ID); parent != nil {
		t.expires = parent.expires
	}
	id := "gAAAAA" + rand.Text()
	s.tokens[id] = t
	return s.tokenReply(http.StatusCreated, id, t)
}

func (s *Sandbox) identify(who identity) (*project, *reply) {
	if len(who.Methods) != 1 {
		return nil, badRequest("The sandbox takes exactly one authentication method.")
	}
	var proves func(*project) bool
	switch who.Methods[0] {
	case "password":
		user := who.Password.User
		if user.ID == "" && user.Domain == nil {
			return nil, badRequest("Expecting to find domain in user.")
		}
		proves = func(p *project) bool { return user.names(p.userID, p.name) && user.Password == Password }
	case "token":
		t := s.validToken(who.Token.ID)
		if t == nil {
			return nil, notFound("Could not recognize Fernet token")
		}
		return t.project, nil
	case "application_credential":
		given := who.Credential
		proves = func(p *project) bool {
			byName := given.ID == "" && given.Name == p.name && given.User.names(p.userID, p.name)
			return given.Secret == Password && (given.ID == ApplicationCredentialID(p.name) || byName)
		}
	default:
		return nil, refuse(http.StatusUnauthorized, "Attempted to authenticate with an unsupported method.")
	}
	if i := slices.IndexFunc(s.projects, proves); i >= 0 {
		return s.projects[i], nil
	}
	return nil, unauthorized()
}

func (s *Sandbox) showToken(c *call) *reply {
	if s.validToken(c.Header.Get("X-Auth-Token")) == nil {
		return unauthorized()
	}
	id := c.Header.Get("X-Subject-Token")
	t := s.validToken(id)
	if t == nil {
		return notFound("Could not recognize Fernet token")
	}
	return s.tokenReply(http.StatusOK, id, t)
}

func (s *Sandbox) tokenReply(status int, id string, t *token) *reply {
	const layout = "2006-01-02T15:04:05.000000Z"
	domain := doc{"id": "default", "name": "Default"}
	view := doc{
		"methods":    t.methods,
		"user":       doc{"id": t.project.userID, "name": t.project.name, "domain": domain},
		"issued_at":  t.issued.UTC().Format(layout),
		"expires_at": t.expires.UTC().Format(layout),
	}
	if t.scoped {
		view["project"] = doc{"id": t.project.id, "name": t.project.name, "domain": domain}
		view["roles"] = []doc{{"id": stableHex("role/member"), "name": "member"}}
		view["catalog"] = s.catalog(t.project)
	}
	return &reply{status: status, body: doc{"token": view}, header: http.Header{"X-Subject-Token": {id}}}
}

// catalog leaves the version off the same endpoints as a real cloud does, so
// that clients pay for the same discovery requests.
func (s *Sandbox) catalog(p *project) []doc {
	entry := func(service, name, path string) doc {
		endpoints := core.Each([]string{"public", "internal"}, func(side string) doc {
			return doc{"id": stableHex(name + side), "interface": side, "region": Region, "region_id": Region, "url": s.URL() + path}
		})
		return doc{"id": stableHex(name), "type": service, "name": name, "endpoints": endpoints}
	}
	compute := computeRoot
	if s.opts.LegacyCompute {
		compute = legacyComputeRoot
	}
	return []doc{
		entry(Identity, "keystone", "/identity/v3"),
		entry(Compute, "nova", compute),
		entry(Network, "neutron", "/network"),
		entry(Image, "glance", "/image"),
		entry(LoadBalancer, "octavia", "/load-balancer"),
		entry(BlockStorage, "cinderv3", "/volume/v3/"+p.id),
	}
}

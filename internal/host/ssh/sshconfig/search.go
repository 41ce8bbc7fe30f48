package sshconfig

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/agext/levenshtein"
)

// Query asks for the settings of one host. What it sets wins over the files, as ssh's command line does.
type Query struct {
	// Name is an alias or an address.
	Name string
	User string
	Port int
	// HasProxy, HasCredentials and HasKnownHosts say that the caller has its own proxy, credentials or known_hosts.
	// The directives for those are then passed over.
	HasProxy, HasCredentials, HasKnownHosts bool
	// HasHostKey says that the caller trusts certain keys, and no others.
	HasHostKey bool
}

// keywords lists the directives that are read, each with a test of whether the directive applies to a query.
// A directive does not apply if the query has its own value. All other directives are ignored.
var keywords = map[string]func(Query) bool{
	"hostname":      always,
	"user":          func(q Query) bool { return q.User == "" },
	"port":          func(q Query) bool { return q.Port == 0 },
	"tag":           always,
	"addressfamily": needsProxy,
	"bindaddress":   needsProxy,
	"bindinterface": needsProxy,

	"canonicalizehostname":        always,
	"canonicaldomains":            always,
	"canonicalizemaxdots":         always,
	"canonicalizepermittedcnames": always,

	"proxyjump":      needsProxy,
	"proxycommand":   needsProxy,
	"proxyusefdpass": needsProxy,

	"identityfile":    needsCredentials,
	"certificatefile": needsCredentials,
	"identitiesonly":  needsCredentials,
	"identityagent":   needsCredentials,

	"hostkeyalias":          always,
	"userknownhostsfile":    needsKnownHosts,
	"globalknownhostsfile":  needsKnownHosts,
	"knownhostscommand":     needsKnownHosts,
	"verifyhostkeydns":      needsKnownHosts,
	"stricthostkeychecking": needsKnownHosts,
	"revokedhostkeys":       func(q Query) bool { return !q.HasHostKey },
}

func always(Query) bool             { return true }
func needsProxy(q Query) bool       { return !q.HasProxy }
func needsCredentials(q Query) bool { return !q.HasCredentials }
func needsKnownHosts(q Query) bool  { return !q.HasKnownHosts && !q.HasHostKey }

// hintKeywords are the keywords that only explain an unknown key, so that no fault in them stops a login.
var hintKeywords = []string{"knownhostscommand", "verifyhostkeydns", "stricthostkeychecking"}

// credentialKeywords are the keywords that change neither where a login goes nor whom it trusts.
// They are passed over if it is unknown whether they apply.
var credentialKeywords = []string{"identityfile", "certificatefile", "identitiesonly", "identityagent"}

// search walks the files for one query. As in OpenSSH, the first value of a directive wins.
type search struct {
	file  *File
	query Query
	// name is what Host lines are compared with: the query's name, and in the final pass the HostName.
	name                        string
	wantsFinalPass, inFinalPass bool

	// first is by lower-case keyword.
	first                           map[string]Directive
	identityFiles, certificateFiles []Directive
	doubtfulCredential              Directive
}

func (s *search) run() error {
	directives, err := s.file.readMain()
	if err != nil {
		return err
	}
	if err := s.walk(directives, condition{holds: true}, 0); err != nil {
		return err
	}
	if !s.wantsFinalPass && !s.first["canonicalizehostname"].IsOn() {
		return nil
	}
	s.name = s.hostName()
	s.inFinalPass = true
	return s.walk(directives, condition{holds: true}, 0)
}

// walk takes the directives of one file. outer is the condition of the Include that names the file.
func (s *search) walk(directives []Directive, outer condition, depth int) error {
	current := outer
	for _, d := range directives {
		var err error
		switch key := d.key(); {
		case key == "host":
			current = outer.and(s.judgeHost(d))
		case key == "match":
			current = outer.and(s.judgeMatch(d))
		case !current.holds:
			// The line is about other hosts.
		case key == "include":
			err = s.include(d, current, depth)
		default:
			err = s.take(d, current)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *search) include(d Directive, current condition, depth int) error {
	if d.malformed != nil {
		return fmt.Errorf("%s %w; correct that line", d, d.malformed)
	}
	files, err := s.file.readIncluded(d, depth)
	for _, directives := range files {
		if err := s.walk(directives, current, depth+1); err != nil {
			return err
		}
	}
	return err
}

// take keeps a directive that applies to the host, unless the query or an earlier line has decided its subject.
func (s *search) take(d Directive, current condition) error {
	key := d.key()
	applies, isRead := keywords[key]
	if !isRead {
		return checkSpelling(d)
	}
	switch {
	case s.isDecided(key) || !applies(s.query):
		return nil
	case slices.Contains(hintKeywords, key):
		s.first[key] = d
	case d.malformed != nil && (key != "proxycommand" || d.Text == ""):
		// A ProxyCommand is exempt, as the shell reads its quotes by other rules.
		return fmt.Errorf("%s %w; correct that line", d, d.malformed)
	case current.doubt != nil && slices.Contains(credentialKeywords, key):
		if !s.doubtfulCredential.IsSet() {
			s.doubtfulCredential = d
		}
	case current.doubt != nil:
		return fmt.Errorf("%w, so it is unknown whether %s applies; put that setting in a Host block above", current.doubt, d)
	case key == "identityfile":
		s.identityFiles = append(s.identityFiles, d)
	case key == "certificatefile":
		s.certificateFiles = append(s.certificateFiles, d)
	default:
		s.first[key] = d
	}
	return nil
}

func (s *search) isDecided(key string) bool {
	switch {
	case s.first[key].IsSet():
		return true
	case key == "proxyjump":
		return s.first["proxycommand"].IsSet()
	case key == "proxycommand":
		// A ProxyCommand still applies after "ProxyJump none", although no ProxyJump applies after "ProxyCommand none".
		return s.hasJump()
	default:
		return key == "hostname" && s.inFinalPass
	}
}

func (s *search) hasJump() bool {
	return s.first["proxyjump"].IsSet() && !s.first["proxyjump"].Is("none")
}

// checkSpelling refuses a typo in a keyword that decides where a login goes. ssh refuses every unknown keyword,
// but here most are ignored, as each release and each vendor of OpenSSH adds some.
func checkSpelling(d Directive) error {
	if d.key() == "macs" || d.key() == "usersh" {
		// These real keywords are within two edits of Match and User.
		return nil
	}
	for _, meant := range []string{"Host", "HostName", "User", "Port", "Match", "Include", "ProxyJump", "ProxyCommand"} {
		// Two edits cover swapped letters.
		if levenshtein.Distance(d.key(), strings.ToLower(meant), nil) <= 2 {
			return fmt.Errorf("%s is no keyword of OpenSSH; correct that line, perhaps to %s", d, meant)
		}
	}
	return nil
}

// hostName is the HostName that has been found so far, or else the query's name.
func (s *search) hostName() string {
	name := s.query.Name
	if d := s.first["hostname"]; d.IsSet() {
		name = strings.NewReplacer("%%", "%", "%h", name).Replace(d.Value())
	}
	if isIPAddress(name) {
		// The zone of an IPv6 address names an interface, in which letter case counts.
		return name
	}
	return strings.ToLower(name)
}

func (s *search) user() string {
	return cmp.Or(s.query.User, s.first["user"].Value(), s.file.Local.User)
}

func isIPAddress(name string) bool {
	_, err := netip.ParseAddr(name)
	return err == nil
}

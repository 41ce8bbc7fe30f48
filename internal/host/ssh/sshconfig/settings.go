package sshconfig

import (
	"cmp"
	"fmt"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
)

// DefaultPort is that of sshd.
const DefaultPort = 22

// Settings are what the query and the files say of one host. Their tokens are expanded.
type Settings struct {
	HostName string
	User     string
	Port     int
	// PortIsFromFile means that a Port directive has chosen the port.
	PortIsFromFile bool
	// Network is "tcp", "tcp4" or "tcp6".
	Network string

	// Proxy is the ProxyJump or the ProxyCommand, if the host has either. Jumps or Command is then set.
	Proxy Directive
	// Jumps are the jump hosts, the nearest first.
	Jumps   []Query
	Command string

	IdentityFiles, CertificateFiles []string
	IdentitiesOnly                  bool
	// IdentityAgent is the agent's socket, "none", or "" for SSH_AUTH_SOCK.
	IdentityAgent string
	// SkippedCredential is a directive such as IdentityFile that was passed over, as its Match could not be judged.
	SkippedCredential Directive

	HostKeyAlias string
	// UserKnownHosts replaces the default file, and GlobalKnownHosts adds to it.
	UserKnownHosts, GlobalKnownHosts []string
	// WiderTrust is a directive by which ssh may accept a key that no known_hosts file has. It is never followed.
	WiderTrust Directive
}

// Resolve finds a host's settings. Its errors name the file and the line, and what to do there.
// If the file itself cannot be read, the error is that of os.ReadFile.
func (f *File) Resolve(q Query) (Settings, error) {
	s := &search{file: f, query: q, name: q.Name, first: map[string]Directive{}}
	if err := s.run(); err != nil {
		return Settings{}, err
	}
	settings := Settings{
		HostName:          s.hostName(),
		User:              s.user(),
		Port:              cmp.Or(q.Port, DefaultPort),
		Network:           "tcp",
		HostKeyAlias:      strings.ToLower(s.first["hostkeyalias"].Value()),
		IdentitiesOnly:    s.first["identitiesonly"].IsOn(),
		SkippedCredential: s.doubtfulCredential,
		WiderTrust:        s.widerTrust(),
	}
	for _, step := range []func(*Settings) error{s.checkSingleValues, s.readAddress, s.readProxy, s.readPaths, s.checkSupport} {
		if err := step(&settings); err != nil {
			return Settings{}, err
		}
	}
	return settings, nil
}

func (s *search) checkSingleValues(*Settings) error {
	for _, key := range []string{"hostname", "user", "port", "hostkeyalias"} {
		if d := s.first[key]; len(d.Words) > 1 {
			return fmt.Errorf("%s has more than one value; correct that line", d)
		}
	}
	return nil
}

func (s *search) readAddress(settings *Settings) (err error) {
	hostName := s.first["hostname"]
	withoutKnownTokens := strings.NewReplacer("%%", "", "%h", "").Replace(hostName.Value())
	if strings.Contains(withoutKnownTokens, "%") {
		return fmt.Errorf("%s can have no token but %%h; write %%%% for a percent sign", hostName)
	}
	if d := s.first["port"]; d.IsSet() {
		settings.PortIsFromFile = true
		if settings.Port, err = parsePort(d.Value()); err != nil {
			return fmt.Errorf("%s: %w; correct that line", d, err)
		}
	}
	if d := s.first["user"]; d.IsSet() {
		// Since OpenSSH 10, a User can have tokens and variables. In earlier versions, a % or a ${ is part of the name.
		if user, err := s.tokens(settings).inText(d.Value()); err == nil {
			settings.User = user
		}
	}
	switch family := s.first["addressfamily"]; {
	case family.Is("inet"):
		settings.Network = "tcp4"
	case family.Is("inet6"):
		settings.Network = "tcp6"
	}
	return nil
}

func parsePort(text string) (int, error) {
	if text == "ssh" {
		return DefaultPort, nil
	}
	port, err := strconv.ParseUint(text, 10, 16)
	if err != nil || port == 0 {
		return 0, fmt.Errorf("%q is not a port from 1 to 65535", text)
	}
	return int(port), nil
}

func (s *search) readProxy(settings *Settings) (err error) {
	d := s.first["proxycommand"]
	if s.hasJump() {
		d = s.first["proxyjump"]
	}
	if !d.IsSet() || d.Is("none") {
		return nil
	}
	settings.Proxy = d
	if d.key() == "proxycommand" {
		if settings.Command, err = s.tokens(settings).inCommand(d.Text); err != nil {
			return fmt.Errorf("%s: %w", d, err)
		}
		return checkWriters(d)
	}
	if len(d.Words) > 1 {
		return fmt.Errorf("%s has a space; separate its hosts with commas alone", d)
	}
	hops, err := s.tokens(settings).inCommand(d.Value())
	if err != nil {
		return fmt.Errorf("%s: %w", d, err)
	}
	for hop := range strings.SplitSeq(hops, ",") {
		jump, err := parseJump(hop)
		if err != nil {
			return fmt.Errorf("%s: %w; write each host as [USER@]HOST[:PORT]", d, err)
		}
		settings.Jumps = append(settings.Jumps, jump)
	}
	return nil
}

// parseJump reads [ssh://][USER@]HOST[:PORT].
func parseJump(text string) (jump Query, err error) {
	jump.Name = strings.TrimSuffix(strings.TrimPrefix(text, "ssh://"), "/")
	if at := strings.LastIndex(jump.Name, "@"); at >= 0 {
		jump.User = jump.Name[:at]
		jump.Name = jump.Name[at+1:]
	}
	if name, port, splitErr := net.SplitHostPort(jump.Name); splitErr == nil {
		jump.Name = name
		jump.Port, err = parsePort(port)
	}
	jump.Name = strings.Trim(jump.Name, "[]")
	if jump.Name == "" {
		return jump, fmt.Errorf("%q names no host", text)
	}
	return jump, err
}

func (s *search) readPaths(settings *Settings) error {
	tokens := s.tokens(settings)
	var firstErr error
	paths := func(directives ...Directive) (expanded []string) {
		for _, d := range directives {
			for _, word := range d.Words {
				path, err := tokens.inText(word)
				if err != nil {
					firstErr = cmp.Or(firstErr, fmt.Errorf("%s: %w", d, err))
				}
				path = s.file.Local.ExpandHome(path)
				// The final pass meets the lines of the first pass again.
				if !slices.Contains(expanded, path) {
					expanded = append(expanded, path)
				}
			}
		}
		return expanded
	}
	settings.IdentityFiles = paths(s.identityFiles...)
	settings.CertificateFiles = paths(s.certificateFiles...)
	settings.UserKnownHosts = slices.DeleteFunc(paths(s.first["userknownhostsfile"]), isNoFile)
	settings.GlobalKnownHosts = slices.DeleteFunc(paths(s.first["globalknownhostsfile"]), isNoFile)

	agent := s.first["identityagent"]
	name, namesVariable := strings.CutPrefix(agent.Value(), "$")
	switch {
	case !agent.IsSet() || strings.Trim(agent.Value(), "${}") == "SSH_AUTH_SOCK":
		// The default holds.
	case namesVariable && !strings.HasPrefix(name, "{"):
		socket, _ := s.file.Local.Variable(name)
		settings.IdentityAgent = cmp.Or(socket, "none")
	default:
		settings.IdentityAgent = paths(agent)[0]
	}
	return firstErr
}

// isNoFile reports a value by which people turn off the check of host keys. It counts as not set, so that
// a key which the default file has is still checked.
func isNoFile(path string) bool {
	return slices.Contains([]string{"none", "/dev/null", "nul", os.DevNull}, strings.ToLower(path))
}

func (s *search) widerTrust() Directive {
	if d := s.first["stricthostkeychecking"]; d.Is("no", "false", "off", "accept-new") {
		return d
	}
	for _, key := range []string{"knownhostscommand", "verifyhostkeydns"} {
		if s.first[key].IsOn() {
			return s.first[key]
		}
	}
	return Directive{}
}

// checkSupport refuses a directive with which ssh would connect elsewhere, or would trust fewer keys.
func (s *search) checkSupport(settings *Settings) error {
	direct := !settings.Proxy.IsSet() && !s.query.HasProxy
	for _, rule := range []struct {
		key     string
		matters bool
		wayOut  string
	}{
		{"canonicalizehostname", s.mayRename(settings.HostName, direct), "give the host its full name, in its address or in a HostName"},
		{"proxyusefdpass", settings.Command != "", "use a ProxyCommand that passes the data itself"},
		{"bindaddress", direct, "use a ProxyCommand such as nc -s ADDRESS %h %p"},
		{"bindinterface", direct, "use a ProxyCommand such as nc -s ADDRESS %h %p"},
		{"revokedhostkeys", true, "set the host's host_key, or mark the keys as @revoked in known_hosts and take that line out"},
	} {
		if d := s.first[rule.key]; d.IsOn() && rule.matters {
			return fmt.Errorf("%s is not supported; %s", d, rule.wayOut)
		}
	}
	return nil
}

// mayRename reports whether CanonicalizeHostname would make ssh look for another name in DNS.
func (s *search) mayRename(name string, direct bool) bool {
	if isIPAddress(name) || (!direct && !s.first["canonicalizehostname"].Is("always")) {
		return false
	}
	maxDots, err := strconv.Atoi(s.first["canonicalizemaxdots"].Value())
	if err != nil {
		maxDots = 1
	}
	addsDomain := s.first["canonicaldomains"].IsOn() && strings.Count(name, ".") <= maxDots
	return addsDomain || s.first["canonicalizepermittedcnames"].IsOn()
}

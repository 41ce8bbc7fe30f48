package store

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/url"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"

	"terraform.local/rolling/terraform-provider-rolling/internal/textfile"
)

// The variables that stand in for what a [Config] lacks.
const (
	EnvURL      = "ROLLING_STORE_URL"
	EnvUsername = "ROLLING_STORE_USERNAME"
	EnvPassword = "ROLLING_STORE_PASSWORD" //nolint:gosec // It is the variable's name.
	EnvCACert   = "ROLLING_STORE_CACERT"
	EnvCert     = "ROLLING_STORE_CERT"
	EnvKey      = "ROLLING_STORE_KEY"
	EnvSecret   = "ROLLING_STORE_SECRET" //nolint:gosec // It is the variable's name.
)

// Config says where a store is, and how to get in.
type Config struct {
	// URL is file:///DIRECTORY, or etcd://HOST:PORT[,HOST:PORT...][/PREFIX].
	// With etcds://, or with a CA or a certificate, the connection uses TLS.
	URL                string
	Username, Password string
	// CACert, Cert and Key each hold a path or PEM text.
	CACert, Cert, Key string
	// Secret holds the keys that seal records and write-only values.
	Secret string
}

// WithEnvironment fills in what is unset. A directory takes no login from the environment.
func (c Config) WithEnvironment(getenv func(string) string) Config {
	fill := func(value *string, name string) { *value = cmp.Or(*value, strings.TrimSuffix(getenv(name), "\r")) }
	fill(&c.URL, EnvURL)
	fill(&c.Secret, EnvSecret)
	c.URL = strings.TrimSpace(c.URL)
	if !strings.HasPrefix(c.URL, "file:") {
		fill(&c.Username, EnvUsername)
		fill(&c.Password, EnvPassword)
		fill(&c.CACert, EnvCACert)
		fill(&c.Cert, EnvCert)
		fill(&c.Key, EnvKey)
	}
	return c
}

// location is a parsed URL. It has either a directory or endpoints.
type location struct {
	dir       string
	endpoints []string
	prefix    string
	secure    bool
}

// CheckURL reports what is wrong with a URL, with no request.
func CheckURL(text string) error {
	_, err := parseURL(strings.TrimSpace(text))
	return err
}

func parseURL(text string) (location, error) {
	const forms = "write it as file:///var/lib/rolling-store, etcd://192.0.2.10:2379, " +
		"or for TLS and several members etcds://192.0.2.10,192.0.2.11"
	scheme, rest, _ := strings.Cut(text, "://")
	switch {
	case scheme == "file":
		return parseDirectory(text)
	case strings.ContainsAny(text, "@?#"):
		// The URL is not quoted, as it may hold a password.
		return location{}, fmt.Errorf("a store's URL takes no login and no options; give those as arguments, or as %s and %s",
			EnvUsername, EnvPassword)
	case scheme != "etcd" && scheme != "etcds":
		return location{}, fmt.Errorf("%q is not a store's URL; %s", text, forms)
	}
	hosts, prefix, _ := strings.Cut(rest, "/")
	loc := location{prefix: "/" + cmp.Or(strings.Trim(prefix, "/"), "rolling") + "/", secure: scheme == "etcds"}
	for host := range strings.SplitSeq(hosts, ",") {
		name, port, err := net.SplitHostPort(host)
		if err != nil {
			name, port, err = net.SplitHostPort(host + ":2379")
		}
		number, _ := strconv.ParseUint(port, 10, 32)
		if err != nil || name == "" || strings.Contains(name, " ") || number == 0 || number > 65535 {
			return location{}, fmt.Errorf("%q in %q is not a host with an optional port; %s", host, text, forms)
		}
		loc.endpoints = append(loc.endpoints, net.JoinHostPort(name, port))
	}
	return loc, nil
}

func parseDirectory(text string) (location, error) {
	parsed, err := url.Parse(text)
	onlyPath := err == nil && parsed.Host == "" && parsed.User == nil && parsed.RawQuery+parsed.Fragment == ""
	if !onlyPath || strings.Trim(parsed.Path, "/") == "" {
		return location{}, errors.New("a file URL takes an absolute directory, and so has three slashes; " +
			"write it as file:///var/lib/rolling-store")
	}
	dir := parsed.Path
	if runtime.GOOS == "windows" {
		dir = strings.TrimPrefix(dir, "/")
	}
	return location{dir: filepath.Clean(filepath.FromSlash(dir))}, nil
}

func (c Config) locate() (location, error) {
	loc, err := parseURL(c.URL)
	switch {
	case err != nil:
		return loc, err
	case loc.dir != "" && c.Username+c.Password+c.CACert+c.Cert+c.Key != "":
		return loc, errors.New("a store in a directory has no login and no TLS; remove those settings, or use etcd://")
	case (c.Username == "") != (c.Password == ""):
		return loc, fmt.Errorf("etcd needs both a user name and a password; set %s and %s, or neither", EnvUsername, EnvPassword)
	case c.Key != "" && c.Cert == "":
		return loc, fmt.Errorf("the store has a private key and no certificate; set %s too", EnvCert)
	}
	loc.secure = loc.secure || c.CACert+c.Cert != ""
	return loc, nil
}

// tls returns nil for a connection without TLS.
func (c Config) tls(loc location) (*tls.Config, error) {
	if !loc.secure {
		return nil, nil
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if c.CACert != "" {
		roots, err := textfile.ReadPEM("the CA", c.CACert)
		if err != nil {
			return nil, err
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(roots) {
			return nil, errors.New("the CA holds no PEM certificate")
		}
	}
	if c.Cert == "" {
		return config, nil
	}
	cert, certErr := textfile.ReadPEM("the certificate", c.Cert)
	key, keyErr := textfile.ReadPEM("the private key", cmp.Or(c.Key, c.Cert))
	if err := cmp.Or(certErr, keyErr); err != nil {
		return nil, err
	}
	pair, err := tls.X509KeyPair(cert, key)
	if err != nil {
		return nil, fmt.Errorf("the certificate and its key are unusable: %w", err)
	}
	config.Certificates = []tls.Certificate{pair}
	return config, nil
}

// Package incus is the [cloud.Cloud] for Incus, which it reaches over its REST API.
//
// A member is an instance, and a profile that is its anchor. A stable slot also has custom volumes.
// All three carry their marks as config keys under "user.rolling.". A server's id is the instance's volatile.uuid,
// as a stable slot's next instance has the same name.
package incus

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"go.yaml.in/yaml/v3"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/cloud/record"
	"terraform.local/rolling/terraform-provider-rolling/internal/report"
	"terraform.local/rolling/terraform-provider-rolling/internal/textfile"
)

// Wording is what shared messages say of Incus.
var Wording = cloud.Wording{
	Name:            "Incus",
	Block:           "incus",
	Login:           "incus.address and incus.project, or INCUS_ADDRESS and INCUS_PROJECT",
	ShowConsole:     "incus console --show-log",
	ImageArgument:   "image",
	OwnerMark:       "config, as " + markPrefix + "owner",
	UniqueNames:     true,
	Containers:      true,
	ConsoleReadOnce: true,
}

// Config is a login. An empty field falls back to its INCUS_* variable, and then to the user's Incus configuration.
type Config struct {
	// These four are as in [cloud.Endpoint].
	Address, ClientCertificate, ClientKey, ServerCertificate string
	Project                                                  string
}

// Connect logs in, with one request.
func Connect(ctx context.Context, config Config, userAgent string) (cloud.Cloud, error) {
	config, err := config.withDefaults()
	if err != nil {
		return nil, err
	}
	c := &client{project: config.Project, userAgent: userAgent}
	// A listing is the only way to find an id, as Incus reads an instance only by its name.
	c.Directory = cloud.NewDirectory(func(ctx context.Context) ([]instance, error) { return list[instance](ctx, c, "/instances") }, nil)
	c.ImageFinder = c.findImage
	c.Project = record.Project{Store: c, Servers: c}
	endpoint := cloud.Endpoint{
		Address: config.Address, ClientCertificate: config.ClientCertificate, ClientKey: config.ClientKey,
		ServerCertificate: config.ServerCertificate,
	}
	if c.base, c.transport.Base, err = endpoint.Transport(Wording); err != nil {
		return nil, err
	}
	var server struct {
		Auth        string
		Environment struct {
			Fingerprint string `json:"certificate_fingerprint"`
		}
	}
	if err := c.read(cloud.FailFast(ctx), request{}, &server); err != nil {
		return nil, endpoint.LoginError(Wording, err)
	}
	if server.Auth != "trusted" {
		return nil, fmt.Errorf("the Incus server at %s does not trust this client; give client_certificate and client_key, "+
			"and add the certificate there with `incus config trust add-certificate`", config.Address)
	}
	c.server = fmt.Sprintf("the server with the certificate %.12s", server.Environment.Fingerprint)
	return c, nil
}

func (c *client) unknownProject() error {
	return &report.Error{
		Summary: "Unknown Incus project",
		Detail:  fmt.Sprintf("The Incus server has no project named %q. Check %s.", c.project, Wording.Login),
	}
}

func (config Config) withDefaults() (Config, error) {
	config.Address = cmp.Or(config.Address, os.Getenv("INCUS_ADDRESS"))
	config.ClientCertificate = cmp.Or(config.ClientCertificate, os.Getenv("INCUS_CLIENT_CERTIFICATE"))
	config.ClientKey = cmp.Or(config.ClientKey, os.Getenv("INCUS_CLIENT_KEY"))
	config.ServerCertificate = cmp.Or(config.ServerCertificate, os.Getenv("INCUS_SERVER_CERTIFICATE"))
	config.Project = cmp.Or(config.Project, os.Getenv("INCUS_PROJECT"))
	// With no home directory there is no configuration, and the relative path finds none.
	userDir, _ := os.UserConfigDir()
	dir := cmp.Or(os.Getenv("INCUS_CONF"), filepath.Join(userDir, "incus"))
	var name string
	if config.Address == "" {
		chosen, err := readRemote(dir)
		if err != nil {
			return config, err
		}
		name = chosen.name
		config.Address = chosen.Addr
		config.Project = cmp.Or(config.Project, chosen.Project)
		config.ServerCertificate = cmp.Or(config.ServerCertificate, firstExisting(filepath.Join(dir, "servercerts", name+".crt")))
	}
	if config.ClientCertificate == "" && config.ClientKey == "" {
		found := firstExisting(filepath.Join(dir, "clientcerts", name+".crt"), filepath.Join(dir, "client.crt"))
		if found != "" {
			config.ClientCertificate = found
			config.ClientKey = strings.TrimSuffix(found, ".crt") + ".key"
		}
	}
	if config.Address == "unix://" {
		dir := cmp.Or(os.Getenv("INCUS_DIR"), filepath.Dir(cmp.Or(firstExisting("/run/incus/unix.socket"), "/var/lib/incus/unix.socket")))
		config.Address += cmp.Or(os.Getenv("INCUS_SOCKET"), filepath.Join(dir, "unix.socket"))
	}
	config.Project = cmp.Or(config.Project, "default")
	return config, nil
}

// remote is a server in the user's Incus configuration.
type remote struct{ name, Addr, Project string }

// readRemote returns the remote that the incus command would use.
func readRemote(dir string) (remote, error) {
	path := filepath.Join(dir, "config.yml")
	file := struct {
		Default string `yaml:"default-remote"`
		Remotes map[string]remote
	}{Remotes: map[string]remote{"local": {Addr: "unix://"}}}
	text, err := textfile.Read(path)
	if err == nil {
		err = yaml.Unmarshal([]byte(text), &file)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return remote{}, fmt.Errorf("cannot read the Incus configuration %s: %w", path, err)
	}
	name := cmp.Or(os.Getenv("INCUS_REMOTE"), file.Default, "local")
	chosen := file.Remotes[name]
	chosen.name = name
	if chosen.Addr == "" {
		return chosen, fmt.Errorf("%s has no Incus remote named %q; add the remote, or set INCUS_ADDRESS", path, name)
	}
	return chosen, nil
}

func firstExisting(paths ...string) string {
	for _, path := range paths {
		if _, err := os.Stat(path); err == nil { //nolint:gosec // The paths are those of the user's own Incus configuration.
			return path
		}
	}
	return ""
}

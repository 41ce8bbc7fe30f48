// Package ssh runs POSIX shell scripts on hosts over SSH. It owns
// credentials, host keys, jump hosts, sudo and every deadline, and knows
// nothing of what the scripts do.
//
// A Pool (pool.go) has a Host for each target (host.go). A Host's link (link.go) keeps one connection
// (connection.go) along its route (route.go). A script runs in a shell of its own (shell.go), or in the Host's worker (worker.go).
package ssh

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"strings"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/host/ssh/sshconfig"
)

// The kinds of failure, for errors.Is.
var (
	// ErrUnreachable is no connection, a time-out, a connection lost in mid-script,
	// or a host that refuses logins while it boots or shuts down.
	ErrUnreachable = errors.New("no answer over SSH")
	// ErrHostKey is a host key that is unknown, changed or revoked.
	ErrHostKey = errors.New("untrusted host key")
	// ErrAuth is credentials that are unusable or refused, or a login that gives no shell.
	ErrAuth = errors.New("cannot log in")
	// ErrConfig is an OpenSSH configuration that cannot be read or followed for a host.
	ErrConfig = errors.New("cannot follow the SSH configuration")
	// ErrSudo is a sudo that is missing, refuses, or wants what it cannot be given.
	ErrSudo = errors.New("cannot become root")
)

// HostKeyMode says where trust in a host's key comes from, when its Target names none.
type HostKeyMode string

const (
	// Strict trusts only known_hosts.
	Strict HostKeyMode = "strict"
	// AcceptNew also trusts the first key of a host that known_hosts does not list.
	AcceptNew HostKeyMode = "accept_new"
	// Console is Strict, but asks the caller to put the keys from a server's boot log in Target.HostKeys.
	Console HostKeyMode = "console"
)

const (
	defaultPort           = sshconfig.DefaultPort
	defaultConfigFile     = "~/.ssh/config"
	defaultConnectTimeout = 10 * time.Second
	defaultKnownHosts     = "~/.ssh/known_hosts"
)

// NoConfigFile is the [Config.ConfigFile] that turns off OpenSSH's configuration and its default key files.
const NoConfigFile = "none"

// Config is the provider's ssh block. What it sets wins over OpenSSH's configuration. With neither, a login is
// as the current user with the agent's keys and the default key files, and trusts only ~/.ssh/known_hosts.
type Config struct {
	// ConfigFile is a path, which may start with ~. The default, ~/.ssh/config, need not exist.
	ConfigFile string

	User string
	Port int
	Credentials

	Sudo         *bool  // nil: use sudo unless the user is root
	SudoPassword string // defaults to Password

	KnownHosts     string // a path, which may start with ~
	HostKeys       HostKeyMode
	ConnectTimeout time.Duration
	Bastion        *Bastion

	// DirectHint ends the error for a host that gives no connection, and that has neither a jump host nor a ProxyCommand.
	DirectHint string

	Environment *Environment // nil: this process's environment
}

// Credentials are the ways to log in.
type Credentials struct {
	PrivateKey  string // PEM text
	Passphrase  string
	Certificate string // for PrivateKey, or else for one of the agent's keys
	Password    string
	// Agent says whether to offer the agent's keys. If nil, they are offered unless there is a PrivateKey or a Password.
	// A Certificate with no PrivateKey needs the agent's keys, even beside a Password.
	Agent *bool
}

// excludeFiles reports whether the credentials replace those that OpenSSH's configuration names.
func (c Credentials) excludeFiles() bool {
	wantsAgent := c.Agent != nil && *c.Agent
	return c.PrivateKey != "" || (c.Password != "" && c.Certificate == "" && !wantsAgent)
}

// Bastion is the host through which all others are reached, whatever their ProxyJump or ProxyCommand.
type Bastion struct {
	Address string
	Port    int
	User    string // defaults to Config.User
	// Credentials default to the Config's, if none is set.
	Credentials
	// HostKey replaces known_hosts. No mode accepts a new bastion, as nothing would store its key.
	HostKey string
}

// Environment is all that the package takes from the machine it runs on.
type Environment struct {
	Home        string
	User        string
	AgentSocket string
	// Variables, as NAME=value, are for those that OpenSSH's configuration names.
	Variables []string
}

func processEnvironment() *Environment {
	env := &Environment{AgentSocket: os.Getenv("SSH_AUTH_SOCK"), User: os.Getenv("USER"), Variables: os.Environ()}
	env.Home, _ = os.UserHomeDir()
	// Containers often run under an id that has no entry.
	if current, err := user.Current(); err == nil {
		// Windows gives DOMAIN\name.
		env.User = current.Username[strings.LastIndex(current.Username, `\`)+1:]
		env.Home = cmp.Or(env.Home, current.HomeDir)
	}
	return env
}

// openSSHFile is OpenSSH's configuration. The config must have its defaults.
func (c Config) openSSHFile() *sshconfig.File {
	local := sshconfig.Local{Home: c.Environment.Home, User: c.Environment.User, Variables: c.Environment.Variables}
	path := local.ExpandHome(cmp.Or(c.ConfigFile, defaultConfigFile))
	if c.readsNoFiles() {
		path = ""
	}
	return &sshconfig.File{Path: path, Optional: c.ConfigFile == "", Local: local}
}

func (c Config) readsNoFiles() bool {
	return strings.EqualFold(c.ConfigFile, NoConfigFile) || (c.ConfigFile == "" && c.Environment.Home == "")
}

func (c Config) withDefaults() Config {
	if c.Environment == nil {
		c.Environment = processEnvironment()
	}
	c.SudoPassword = cmp.Or(c.SudoPassword, c.Password)
	c.HostKeys = cmp.Or(c.HostKeys, Strict)
	c.ConnectTimeout = cmp.Or(c.ConnectTimeout, defaultConnectTimeout)
	return c
}

// CheckFile returns an [ErrConfig] if the ConfigFile is named and cannot be read.
func (c Config) CheckFile() error {
	if c.ConfigFile == "" {
		return nil
	}
	file := c.withDefaults().openSSHFile()
	return configError(file, file.Check())
}

// configError makes an [ErrConfig] that ends with advice on config_file. It returns nil for nil.
func configError(file *sshconfig.File, err error) error {
	failure, unreadable := errors.AsType[*fs.PathError](err)
	unreadable = unreadable && failure.Path == filepath.Clean(file.Path)
	switch {
	case err == nil:
		return nil
	case unreadable && strings.Contains(file.Path, "\n"):
		return fmt.Errorf("%w: config_file holds the text of a file; give its path, without file()", ErrConfig)
	case unreadable:
		return fmt.Errorf("%w: %w; correct config_file (for rollingctl, --ssh-config)", ErrConfig, failure)
	default:
		return fmt.Errorf(`%w: %w. Or set config_file (for rollingctl, --ssh-config) to another file, or to "none"`, ErrConfig, err)
	}
}

// IsMissingConfigFile reports the error of a config_file that does not exist, or not yet.
func IsMissingConfigFile(err error) bool {
	return errors.Is(err, ErrConfig) && errors.Is(err, fs.ErrNotExist)
}

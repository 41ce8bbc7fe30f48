package main

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"terraform.local/rolling/terraform-provider-rolling/internal/host/ssh"
	"terraform.local/rolling/terraform-provider-rolling/internal/textfile"
)

const directHint = " (if applies reach this host through another, give the controller --bastion or their --ssh-config)"

// sshFlags are the provider's ssh block, for the command line.
type sshFlags struct {
	base                                ssh.Config
	key, certificate                    string
	sudo                                bool
	bastion, bastionKey, bastionHostKey string
}

func (f *sshFlags) addTo(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.base.ConfigFile, "ssh-config", "",
		"`file` of an OpenSSH configuration, over which the other flags win, or none (default ~/.ssh/config)")
	flags.StringVar(&f.base.User, "ssh-user", "", "the `user` to log in to hosts as (default: by --ssh-config, or the current one)")
	flags.IntVar(&f.base.Port, "ssh-port", 0, "the `port` of sshd (default: by --ssh-config, or 22)")
	flags.StringVar(&f.key, "ssh-key", "", "`file` of a private key (default: by --ssh-config, and the agent's keys)")
	flags.StringVar(&f.certificate, "ssh-certificate", "", "`file` of an OpenSSH user certificate")
	flags.BoolVar(&f.sudo, "ssh-sudo", false, "become root through sudo (default: unless the user is root)")
	flags.StringVar(&f.base.KnownHosts, "ssh-known-hosts", "", "`file` of host keys (default: by --ssh-config, or ~/.ssh/known_hosts)")
	flags.StringVar((*string)(&f.base.HostKeys), "ssh-host-keys", string(ssh.Strict),
		"which keys to trust: `strict`, accept_new or console")
	flags.DurationVar(&f.base.ConnectTimeout, "ssh-connect-timeout", 10*time.Second,
		"how long to wait for a connection, and then for the login")
	flags.StringVar(&f.bastion, "bastion", "", "the host through which all others are reached, as `[USER@]HOST[:PORT]`")
	flags.StringVar(&f.bastionKey, "bastion-key", "", "`file` of a private key for the bastion (default: the hosts' credentials)")
	flags.StringVar(&f.bastionHostKey, "bastion-host-key", "", "the bastion's public `key` (default: what --ssh-known-hosts has)")
}

func (f *sshFlags) config(cmd *cobra.Command) (ssh.Config, error) {
	config := f.base
	config.DirectHint = directHint
	config.Passphrase = os.Getenv("ROLLING_SSH_PASSPHRASE")
	config.Password = os.Getenv("ROLLING_SSH_PASSWORD")
	config.SudoPassword = os.Getenv("ROLLING_SSH_SUDO_PASSWORD")
	if cmd.Flags().Changed("ssh-sudo") {
		config.Sudo = &f.sudo
	}
	switch {
	case !slices.Contains([]ssh.HostKeyMode{ssh.Strict, ssh.AcceptNew, ssh.Console}, config.HostKeys):
		return config, fmt.Errorf("--ssh-host-keys %q is not strict, accept_new or console", config.HostKeys)
	case cmd.Flags().Changed("ssh-port") && (config.Port < 1 || config.Port > 65535):
		return config, errors.New("--ssh-port must be from 1 to 65535")
	case config.ConnectTimeout < time.Second:
		return config, errors.New("--ssh-connect-timeout must be at least 1s")
	case f.bastion == "" && (f.bastionKey != "" || f.bastionHostKey != ""):
		return config, errors.New("--bastion-key and --bastion-host-key need --bastion")
	}
	err := cmp.Or(
		config.CheckFile(),
		readFlagFile("--ssh-key", f.key, &config.PrivateKey),
		readFlagFile("--ssh-certificate", f.certificate, &config.Certificate),
	)
	if err == nil && f.bastion != "" {
		config.Bastion, err = f.bastionConfig(config.Passphrase)
	}
	return config, err
}

func (f *sshFlags) bastionConfig(passphrase string) (*ssh.Bastion, error) {
	b := &ssh.Bastion{Address: f.bastion, HostKey: f.bastionHostKey}
	if at := strings.LastIndex(b.Address, "@"); at >= 0 {
		b.User = f.bastion[:at]
		b.Address = f.bastion[at+1:]
	}
	validPort := true
	if address, port, err := net.SplitHostPort(b.Address); err == nil {
		number, err := strconv.ParseUint(port, 10, 16)
		validPort = err == nil && number != 0
		b.Address = address
		b.Port = int(number)
	}
	if !validPort || b.Address == "" || strings.ContainsAny(b.Address, "/ ") {
		return nil, errors.New("--bastion is not a host with an optional user and port; write it as ops@192.0.2.1:22")
	}
	if b.HostKey != "" {
		if err := ssh.ParseHostKey(b.HostKey); err != nil {
			return nil, fmt.Errorf("--bastion-host-key: %w", err)
		}
	}
	if f.bastionKey != "" {
		b.Passphrase = passphrase
	}
	return b, readFlagFile("--bastion-key", f.bastionKey, &b.PrivateKey)
}

// readFlagFile reads the file that a flag names, if it names one. Its errors leave out the
// path, since a user may have given the private key itself in place of its path.
func readFlagFile(flag, path string, into *string) error {
	if path == "" {
		return nil
	}
	text, err := textfile.Read(path)
	if failure, ok := errors.AsType[*os.PathError](err); ok {
		return fmt.Errorf("%s must name a file that can be read: %w", flag, failure.Err)
	}
	*into = text
	return err
}

package provider

import (
	"fmt"
	"strings"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/provider/schema"

	"terraform.local/rolling/terraform-provider-rolling/internal/host/ssh"
)

// readSSH reads the provider's ssh block.
func readSSH(v value) ssh.Config {
	return ssh.Config{
		ConfigFile:     v.get("config_file").text(),
		User:           v.get("user").text(),
		Port:           v.get("port").port(),
		Credentials:    readCredentials(v),
		Sudo:           v.get("sudo").optionalFlag(),
		SudoPassword:   v.get("sudo_password").text(),
		KnownHosts:     v.get("known_hosts").text(),
		HostKeys:       ssh.HostKeyMode(v.get("host_keys").choice("", string(ssh.Strict), string(ssh.AcceptNew), string(ssh.Console))),
		ConnectTimeout: v.get("connect_timeout").duration(0, time.Second),
		Bastion:        readBastion(v.get("bastion")),
	}
}

func readBastion(v value) *ssh.Bastion {
	if !v.present() {
		return nil
	}
	address, hostKey := v.get("address"), v.get("host_key")
	if address.known() && strings.TrimSpace(address.text()) == "" {
		v.errorQuietly("The address argument is required. Give it a value, or leave the block out.")
	}
	address.fail(checkAddress(address.text()))
	// Modules often pass "" for a variable that is not set.
	if hostKey.text() != "" {
		hostKey.fail(ssh.ParseHostKey(hostKey.text()))
	}
	return &ssh.Bastion{
		Address:     address.text(),
		Port:        v.get("port").port(),
		User:        v.get("user").text(),
		Credentials: readCredentials(v),
		HostKey:     hostKey.text(),
	}
}

// readCredentials reads the arguments that the ssh block and its bastion block both have.
func readCredentials(v value) ssh.Credentials {
	return ssh.Credentials{
		PrivateKey:  v.get("private_key").text(),
		Passphrase:  v.get("passphrase").text(),
		Certificate: v.get("certificate").text(),
		Password:    v.get("password").text(),
		Agent:       v.get("agent").optionalFlag(),
	}
}

func sshProviderBlock() schema.Block {
	arguments := map[string]schema.Attribute{
		"config_file": providerText("The path of an OpenSSH configuration, for aliases, users, ports, keys, `ProxyJump` and `ProxyCommand`. " +
			"This block and a host's entry win over it. With `none`, no such file is read, and no default key file. " +
			"Defaults to `~/.ssh/config`, if that exists."),
		"user":          providerText("The user to log in as. Defaults to the host's `User` in `config_file`, or the one who runs Terraform."),
		"sudo":          providerFlag("Whether to become root through `sudo`. Defaults to doing so unless the user is root."),
		"sudo_password": providerSecret("The password to give `sudo` if it asks for one. Defaults to `password`."),
		"known_hosts": providerText("The path of a `known_hosts` file, which is never written. " +
			"Defaults to the host's `UserKnownHostsFile` in `config_file`, or `~/.ssh/known_hosts`."),
		"host_keys": providerText("Which keys to trust for a host that has no `host_key`: `strict` (those in `known_hosts`), " +
			"`accept_new` (also the first key of a host that is not listed, pinned from then on) or " +
			"`console` (for a cloud's servers, those in the boot log). Defaults to `strict`."),
		"connect_timeout": providerText("How long to wait for a connection, and then for the login. " +
			"A connection that stays silent for twice as long counts as lost. Defaults to `10s`."),
	}
	return schema.SingleNestedBlock{
		MarkdownDescription: "How to log in to hosts.",
		Attributes:          merged(arguments, sshLoginAttributes()),
		Blocks:              map[string]schema.Block{"bastion": sshBastionBlock()},
	}
}

func sshBastionBlock() schema.Block {
	arguments := map[string]schema.Attribute{
		"address": providerText("The bastion's name, alias or IP address, without a port. Required."),
		"user":    providerText("The user to log in as. Defaults to that of the `ssh` block."),
		"host_key": providerText("The bastion's public key, as `ssh-ed25519 AAAA...` or as lines of `known_hosts`. " +
			"Defaults to what `known_hosts` has for it, whatever `host_keys` says."),
	}
	return schema.SingleNestedBlock{
		MarkdownDescription: "A host through which all others are reached, over one connection. It replaces their `ProxyJump` and `ProxyCommand`. " +
			"If it sets no credentials, it uses those of the `ssh` block.",
		Attributes: merged(arguments, sshLoginAttributes()),
	}
}

func sshLoginAttributes() map[string]schema.Attribute {
	return map[string]schema.Attribute{
		"port": providerNumber("The port of sshd. Defaults to the host's `Port` in `config_file`, or 22."),
		"private_key": providerSecret("The text of a private key, in OpenSSH or PEM format. " +
			"Default, unless `password` is set: the host's `IdentityFile` in `config_file`, or a standard file such as `~/.ssh/id_ed25519`."),
		"passphrase": providerSecret("The passphrase of `private_key` or of an identity file, if that is encrypted. Default: none."),
		"certificate": providerText("The text of an OpenSSH user certificate, for `private_key` or for one of the agent's keys. " +
			"Default: none."),
		"password": providerSecret("The user's password, for password or keyboard-interactive logins. Default: none."),
		"agent": providerFlag("Whether to offer the keys of the agent at `SSH_AUTH_SOCK`. " +
			"Defaults to `true` unless `private_key` or `password` is set."),
	}
}

func checkAddress(address string) error {
	address = strings.TrimSpace(address)
	// An IPv6 address has more colons than one.
	if strings.ContainsAny(address, "@/ ") || strings.Count(address, ":") == 1 || strings.Contains(address, "]:") {
		return fmt.Errorf("%q is not a bare name or IP address; the user and the port have arguments of their own", address)
	}
	return nil
}

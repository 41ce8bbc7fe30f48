package provider

import (
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/diag"

	"terraform.local/rolling/terraform-provider-rolling/internal/host/ssh"
)

const bastionKey = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4f"

func TestEverySSHArgumentReachesTheLogin(t *testing.T) {
	var diags diag.Diagnostics
	block := blockValue(t, sshProviderBlock(), `{
		"config_file": "config", "user": "ops", "port": 2222, "private_key": "key", "passphrase": "phrase", "certificate": "cert", "password": "word", "agent": true,
		"sudo": false, "sudo_password": "sudo word", "known_hosts": "hosts", "host_keys": "console", "connect_timeout": "3s",
		"bastion": {
			"address": "gate", "user": "jump", "port": 2223, "host_key": "`+bastionKey+`", "agent": false,
			"private_key": "key 2", "passphrase": "phrase 2", "certificate": "cert 2", "password": "word 2"
		}
	}`, &diags)
	want := ssh.Config{
		ConfigFile: "config",
		User:       "ops", Port: 2222, Sudo: new(false), SudoPassword: "sudo word", KnownHosts: "hosts", HostKeys: ssh.Console, ConnectTimeout: 3 * time.Second,
		Credentials: ssh.Credentials{PrivateKey: "key", Passphrase: "phrase", Certificate: "cert", Password: "word", Agent: new(true)},
		Bastion: &ssh.Bastion{
			Address: "gate", Port: 2223, User: "jump", HostKey: bastionKey,
			Credentials: ssh.Credentials{PrivateKey: "key 2", Passphrase: "phrase 2", Certificate: "cert 2", Password: "word 2", Agent: new(false)},
		},
	}
	if got := readSSH(block); diags.HasError() || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v with the bastion %+v, and %v", got, got.Bastion, diags)
	}
}

func TestMistakesInTheSSHBlock(t *testing.T) {
	for text, want := range map[string]string{
		`{"port": 0}`:                                         "out of range",
		`{"host_keys": "any"}`:                                "not an option",
		`{"connect_timeout": "10"}`:                           "not a duration",
		`{"connect_timeout": "500ms"}`:                        "too short",
		`{"bastion": {}}`:                                     "address argument is required",
		`{"bastion": {"address": " "}}`:                       "address argument is required",
		`{"bastion": {"address": "gate:22"}}`:                 "not a bare name",
		`{"bastion": {"address": "gate", "port": 65536}}`:     "out of range",
		`{"bastion": {"address": "gate", "host_key": "key"}}`: "Invalid bastion.host_key",
	} {
		var diags diag.Diagnostics
		readSSH(blockValue(t, sshProviderBlock(), text, &diags))
		if len(diags) != 1 || !strings.Contains(diags[0].Summary()+diags[0].Detail(), want) {
			t.Errorf("%s gave %v, want %q", text, diags, want)
		}
	}
}

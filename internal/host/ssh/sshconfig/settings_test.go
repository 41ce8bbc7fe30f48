package sshconfig

import (
	"os"
	"strings"
	"testing"
)

func TestRealConfigurations(t *testing.T) {
	for _, e := range examples {
		t.Run(e.name, func(t *testing.T) {
			file := write(t, e.config, e.files)
			for login, want := range e.want {
				settings, err := file.Resolve(query(t, login))
				if got := strings.ReplaceAll(summarize(settings).String(), file.Local.Home, "~"); err != nil || got != want {
					t.Errorf("%s: got %s and %v, want %s", login, got, err, want)
				}
			}
		})
	}
}

// Each fault stops the host "a" and no other, unless the query has its own setting.
func TestWhatCannotBeFollowed(t *testing.T) {
	for _, c := range []struct {
		lines, says string
		unless      *Query
	}{
		{"Port 70000", `Port (~/.ssh/config, line 3): "70000" is not a port`, &Query{Port: 22}},
		{"User", "User (~/.ssh/config, line 3) has no value", &Query{User: "ops"}},
		{"User ops team", "has more than one value", &Query{User: "ops"}},
		{`IdentityFile "/my key`, "has a quote that is not closed", &Query{HasCredentials: true}},
		{"IdentityFile ${UNSET}/key", "the variable ${UNSET} is not set", &Query{HasCredentials: true}},
		{"UserKnownHostsFile /%z", "the token %z is not supported", &Query{HasKnownHosts: true}},
		{"HostName %r.example", "no token but %h", nil},
		{"HostNmae 10.0.0.1", "HostNmae (~/.ssh/config, line 3) is no keyword of OpenSSH; correct that line, perhaps to HostName", nil},
		{"ProxyJump one, two", "separate its hosts with commas alone", &Query{HasProxy: true}},
		{"ProxyJump one,,two", "names no host", &Query{HasProxy: true}},
		{"ProxyJump one:http", "is not a port", &Query{HasProxy: true}},
		{"ProxyCommand nc -F %h %p\nProxyUseFdpass yes", "ProxyUseFdpass (~/.ssh/config, line 4) is not supported; use", &Query{HasProxy: true}},
		{"BindInterface eth1", "BindInterface (~/.ssh/config, line 3) is not supported; use", &Query{HasProxy: true}},
		{"RevokedHostKeys /etc/revoked", "mark the keys as @revoked", &Query{HasHostKey: true}},
		{"CanonicalizeHostname yes\nCanonicalDomains corp", "give the host its full name", &Query{HasProxy: true}},
		{"Include broken", "Port (~/.ssh/broken, line 2)", &Query{Port: 22}},
		{"Include loop", "Include (~/.ssh/loop, line 1) nests more than 16 files", nil},
		{
			"Match host a !exec on-vpn\nProxyJump gate",
			`Match (~/.ssh/config, line 3) has the criterion "exec", which is not supported, so it is unknown whether ProxyJump (~/.ssh/config, line 4) applies`,
			&Query{HasProxy: true},
		},
		{"Match localnetwork 10.0.0.0/8 originalhost a\nInclude broken", `the criterion "localnetwork"`, &Query{Port: 22}},
	} {
		file := write(t, "# a comment\nHost a\n"+c.lines, map[string]string{"broken": "\nPort x", "loop": "Include loop"})
		_, err := file.Resolve(Query{Name: "a"})
		if err == nil || !strings.Contains(strings.ReplaceAll(err.Error(), file.Local.Home, "~"), c.says) {
			t.Errorf("%q: got %v, want %s", c.lines, err, c.says)
		}
		if _, err := file.Resolve(Query{Name: "b"}); err != nil {
			t.Errorf("%q stops another host: %v", c.lines, err)
		}
		if c.unless != nil {
			c.unless.Name = "a"
			if _, err := file.Resolve(*c.unless); err != nil {
				t.Errorf("%q stops the query %+v: %v", c.lines, *c.unless, err)
			}
		}
	}
}

func TestCanonicalizeHostnameLeavesAddressesAndFullNames(t *testing.T) {
	file := write(t, "CanonicalizeHostname always\nCanonicalDomains corp\nHost a\nHostName 10.0.0.1\nHost 10.*\nPort 2222", nil)
	for name, port := range map[string]int{"a": 2222, "2001:db8::1": 22, "a.example.com": 22} {
		if settings, err := file.Resolve(Query{Name: name}); err != nil || settings.Port != port {
			t.Errorf("%s: got the port %d and %v, want %d", name, settings.Port, err, port)
		}
	}
}

func TestNamesStayTextInACommand(t *testing.T) {
	file := write(t, "Host jumps*\nProxyJump gate.%n\nHost *\nProxyCommand sh -c 'relay %r@%h %p ${HOME} 100%%'", nil)
	for _, name := range []string{"web_1.example-x.com", "2001:db8::1", "büro"} {
		settings, err := file.Resolve(Query{Name: name, User: "ops@corp"})
		if want := "sh -c 'relay ops@corp@" + name + " 22 ${HOME} 100%'"; err != nil || settings.Command != want {
			t.Errorf("got %s and %v, want %s", settings.Command, err, want)
		}
	}
	for _, text := range []string{"a;b", "$(b)", "`b`", "a'b", `a"b`, "a b", "a\n", "a|b", "a&b", "a>b", "*", "~", "-v", "%p", `a\b`, "a,b"} {
		for _, q := range []Query{{Name: text}, {Name: "a", User: text}} {
			if settings, err := file.Resolve(q); err == nil || !strings.Contains(err.Error(), "could take for code") {
				t.Errorf("%+v: got %s and %v", q, settings.Command, err)
			}
		}
	}
	if settings, err := file.Resolve(Query{Name: "jumps,other"}); err == nil {
		t.Errorf("a name has added a jump host: %+v", settings.Jumps)
	}
}

func TestACommandFromAFileThatAllMayWrite(t *testing.T) {
	file := write(t, "ProxyCommand relay", nil)
	if err := os.Chmod(file.Path, 0o666); err != nil { //nolint:gosec // It is what is under test.
		t.Fatal(err)
	}
	if _, err := file.Resolve(Query{Name: "a"}); err == nil || !strings.Contains(err.Error(), "chmod o-w") {
		t.Errorf("got %v", err)
	}
}

func TestHasProxyJump(t *testing.T) {
	for config, want := range map[string]bool{office: false, "ProxyJump none": false, "Host x\nInclude more": true} {
		if got := write(t, config, map[string]string{"more": "Host y\nproxyjump gate"}).HasProxyJump(); got != want {
			t.Errorf("%q: got %t", config, got)
		}
	}
}

func TestNoKeywordOfOpenSSHIsTakenForASlip(t *testing.T) {
	// These are the keywords that are ignored: present ones, retired ones, and those that Apple and Linux distributions add.
	const ignored = `AddKeysToAgent AFSTokenPassing AppleMultipath BatchMode CASignatureAlgorithms ChallengeResponseAuthentication
		ChannelTimeout CheckHostIP Cipher Ciphers ClearAllForwardings Compression CompressionLevel ConnectionAttempts ConnectTimeout
		ControlMaster ControlPath ControlPersist DSAAuthentication DynamicForward EnableEscapeCommandline EnableSSHKeysign EscapeChar
		ExitOnForwardFailure FallBackToRsh FingerprintHash ForkAfterAuthentication ForwardAgent ForwardX11 ForwardX11Timeout
		ForwardX11Trusted GatewayPorts GSSAPIAuthentication GSSAPIDelegateCredentials GSSAPIKeyExchange GSSAPITrustDns HashKnownHosts
		HostbasedAcceptedAlgorithms HostbasedAuthentication HostKeyAlgorithms IgnoreUnknown IPQoS KbdInteractiveAuthentication
		KbdInteractiveDevices KeepAlive KexAlgorithms LocalCommand LocalForward LogLevel LogVerbose MACs NoHostAuthenticationForLocalhost
		NumberOfPasswordPrompts ObscureKeystrokeTiming PasswordAuthentication PermitLocalCommand PermitRemoteOpen PKCS11Provider
		PreferredAuthentications Protocol PubkeyAcceptedAlgorithms PubkeyAcceptedKeyTypes PubkeyAuthentication RekeyLimit RemoteCommand
		RemoteForward RequestTTY RequiredRSASize RSAAuthentication SecurityKeyProvider SendEnv ServerAliveCountMax ServerAliveInterval
		SessionType SetEnv StdinNull StreamLocalBindMask StreamLocalBindUnlink SyslogFacility TCPKeepAlive Tunnel TunnelDevice
		UpdateHostKeys UseKeychain UsePrivilegedPort UseRoaming UseRsh VersionAddendum VisualHostKey WarnWeakCrypto XAuthLocation`
	for keyword := range strings.FieldsSeq(ignored) {
		if err := checkSpelling(Directive{Keyword: keyword}); err != nil {
			t.Error(err)
		}
	}
}

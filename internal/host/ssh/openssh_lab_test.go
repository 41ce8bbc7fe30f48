//go:build lab

package ssh

import (
	"bufio"
	"fmt"
	"net"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"

	"terraform.local/rolling/terraform-provider-rolling/test/support/hostlab"
)

// Scenario golang/go#29286: a host with three key types connects when known_hosts has any one of them.
func TestLabAnyOneOfThreeHostKeysIsEnough(t *testing.T) {
	eachLab(t, func(t *testing.T, lab *hostlab.Lab) {
		s := startSSHD(t, lab, &sshd{
			config: "HostKey /run/$NAME/rsa_key\nHostKey /run/$NAME/ecdsa_key\nRekeyLimit 64K",
			files:  map[string]string{"rsa_key": rsaKey().pem(), "ecdsa_key": ecdsaKey.pem()},
		})
		hashed := s.sh(fmt.Sprintf("ssh-keyscan -H -p %d %s", s.port, s.host.Address))
		lines := []string{"HOST " + public(s.key)}
		for line := range strings.Lines(hashed) {
			if !strings.HasPrefix(line, "#") {
				lines = append(lines, line)
			}
		}
		if len(lines) != 4 {
			t.Fatalf("ssh-keyscan did not find three keys:\n%s", hashed)
		}
		for _, line := range lines {
			// It is long enough for the key to be checked again, in a new key exchange.
			wantOutput(t, s.knowing(line, Config{}), Script{Text: "x=" + strings.Repeat("x", 300000) + "; echo ${#x}"}, "300000\n")
		}
		wantFailure(t, s.knowing("HOST "+public(newKey()), Config{HostKeys: AcceptNew}), Script{}, ErrHostKey, "has another key")
		h := s.knowing("", Config{HostKeys: AcceptNew})
		wantLogin(t, h)
		if h.HostKey() != public(s.key) {
			t.Errorf("the key to pin is %s, want %s", h.HostKey(), public(s.key))
		}
	})
}

// Scenario k0sproject/rig#237, hashicorp/terraform#16972: ten wrong keys in the agent don't stop the configured key.
func TestLabTenWrongKeysInTheAgent(t *testing.T) {
	eachLab(t, func(t *testing.T, lab *hostlab.Lab) {
		s := startSSHD(t, lab, &sshd{setup: "echo >>authorized_keys; echo " + Quote(public(rsaKey())) + " >>authorized_keys"})
		env := withAgent(t, tenWrongKeys()...)
		wantLogin(t, s.login(Config{Environment: env, Credentials: Credentials{PrivateKey: userKey.pem(), Agent: new(true)}}))
		wantLogin(t, s.login(Config{Environment: env, Credentials: Credentials{Password: password, Agent: new(true)}}))
		wantFailure(t, s.login(Config{Environment: env}), Script{}, ErrAuth, "Too many authentication failures")
		wantLogin(t, s.login(Config{Environment: withAgent(t, newKey(), rsaKey())}))
	})
}

// Scenario hashicorp/terraform#23441: certificates work, for the target and the bastion.
func TestLabCertificates(t *testing.T) {
	eachLab(t, func(t *testing.T, lab *hostlab.Lab) {
		authority := newKey()
		s := startSSHD(t, lab, &sshd{
			config: "TrustedUserCAKeys /run/$NAME/authority.pub\nAuthorizedKeysFile none\nHostCertificate /run/$NAME/host_key-cert.pub",
			files:  map[string]string{"authority_key": authority.pem(), "authority.pub": public(authority), "user.pub": public(rsaKey())},
			setup: `ssh-keygen -yf host_key >host_key.pub
				ssh-keygen -qs authority_key -I host -h -n "$(hostname -I | cut -d' ' -f1)" host_key.pub
				ssh-keygen -qs authority_key -I user -n $NAME -V -5m:+1h user.pub`,
		})
		trust, bastion := "@cert-authority * "+public(authority), s.asBastion()
		bastion.HostKey = ""
		certificate := s.sh("cat /run/$NAME/user-cert.pub")
		wantLogin(t, s.knowing(trust, Config{Bastion: bastion, Credentials: Credentials{PrivateKey: rsaKey().pem(), Certificate: certificate}}))
		env := withAgent(t, append(tenWrongKeys(), rsaKey())...)
		wantLogin(t, s.knowing(trust, Config{Bastion: bastion, Environment: env, Credentials: Credentials{Certificate: certificate}}))

		expired := Credentials{PrivateKey: userKey.pem(), Certificate: public(authority.sign(userKey, ssh.UserCert, s.user, 1))}
		wantFailure(t, s.login(Config{Credentials: expired}), Script{}, ErrAuth, "has expired")
	})
}

func TestLabKeysThatSSHKeygenEncrypted(t *testing.T) {
	eachLab(t, func(t *testing.T, lab *hostlab.Lab) {
		s := startSSHD(t, lab, &sshd{setup: `ssh-keygen -q -a 2 -N "$password" -t ed25519 -f new
			ssh-keygen -q -N "$password" -t ecdsa -m PEM -f old
			cat new.pub old.pub >authorized_keys`})
		for _, name := range []string{"new", "old"} {
			text := "\ufeff" + strings.ReplaceAll(s.sh("cat /run/$NAME/"+name), "\n", "\r\n")
			wantLogin(t, s.login(Config{Credentials: Credentials{PrivateKey: text, Passphrase: password}}))
		}
	})
}

const interactiveOnly = "PasswordAuthentication no\nKbdInteractiveAuthentication yes"

func TestLabPasswords(t *testing.T) {
	eachLab(t, func(t *testing.T, lab *hostlab.Lab) {
		for config, expiry := range map[string]string{"": "password has expired", interactiveOnly: "New password"} {
			s := startSSHD(t, lab, &sshd{config: config})
			right := Config{Credentials: Credentials{Password: password}}
			wantLogin(t, s.login(right))
			wantFailure(t, s.login(Config{Credentials: Credentials{Password: "s3cret-wrong"}}), Script{}, ErrAuth, "the password")
			s.sh("chage -d 0 $NAME")
			wantFailure(t, s.login(right), Script{}, ErrAuth, expiry)
			s.sh("chage -d -1 -E 1 $NAME")
			wantFailure(t, s.login(Config{}), Script{}, ErrAuth, "account has expired")
		}
	})
}

func TestLabABootingHostIsUnreachable(t *testing.T) {
	eachLab(t, func(t *testing.T, lab *hostlab.Lab) {
		s := startSSHD(t, lab, &sshd{config: "Banner /etc/issue.net"})
		interactive := startSSHD(t, lab, &sshd{config: interactiveOnly})
		byPassword := Config{Credentials: Credentials{Password: password}}
		hosts := []*Host{s.login(Config{}), s.login(byPassword), interactive.login(byPassword)}
		onBoth := func(script string) {
			s.sh(script)
			interactive.sh(script)
		}

		// The words are those that this systemd writes to /run/nologin at boot.
		onBoth(`grep -o 'System is booting up[^"]*' /usr/lib/tmpfiles.d/systemd-nologin.conf >/run/$NAME/nologin`)
		for _, h := range hosts {
			wantFailure(t, h, Script{}, ErrUnreachable, "System is booting up")
		}
		onBoth("echo Closed for repairs >/run/$NAME/nologin")
		for _, h := range hosts {
			wantFailure(t, h, Script{}, ErrAuth, "Closed for repairs")
		}
		onBoth("rm /run/$NAME/nologin")
		for _, h := range hosts {
			wantLogin(t, h)
		}
	})
}

// Scenario golang/go#15113, #19338: a silent server, or a connection that dies in mid-command, times out.
// Scenario hashicorp/terraform#391: a missing exit status is never success.
func TestLabAServerThatStopsOrDies(t *testing.T) {
	eachLab(t, func(t *testing.T, lab *hostlab.Lab) {
		s := startSSHD(t, lab, &sshd{})
		// Three logins must succeed within this time, beside a test that makes 50 at once.
		h := s.login(Config{ConnectTimeout: 6 * time.Second})
		// The script's parent is the sshd of this connection.
		wantFailure(t, h, Script{Text: "kill -KILL $PPID"}, ErrUnreachable, "the connection was lost")
		wantFailure(t, h, Script{Text: "kill -STOP $PPID"}, ErrUnreachable, "the connection was lost")
		wantLogin(t, h)
		h.Close()
		s.sh("systemctl kill --kill-whom=main -s STOP $NAME")
		wantFailure(t, h, Script{}, ErrUnreachable, "no login within 6s")
	})
}

// Scenario ansible/ansible#17349: 50 hosts share one bastion connection.
func TestLabFiftyHostsShareOneBastionConnection(t *testing.T) {
	eachLab(t, func(t *testing.T, lab *hostlab.Lab) {
		// Each of its host's loopback addresses stands for a host.
		s := startSSHD(t, lab, &sshd{config: "MaxStartups 100", shell: "/bin/sh"})
		pool := newPool(t, Config{Bastion: s.asBastion()})
		var hosts sync.WaitGroup
		for i := range 50 {
			target := s.target()
			target.Address = "127.0.2." + strconv.Itoa(i+1)
			hosts.Go(func() {
				wantOutput(t, pool.Host(target), Script{Text: "set -- $SSH_CONNECTION; echo $3"}, target.Address+"\n")
			})
		}
		hosts.Wait()
		if got := s.sh(fmt.Sprintf("ss -Htn state established src %s:%d | wc -l", s.host.Address, s.port)); got != "1" {
			t.Errorf("the bastion has %s connections, want 1", got)
		}

		conn, err := pool.DialBeside(t.Context(), s.target(), "tcp", net.JoinHostPort("127.0.0.1", strconv.Itoa(s.port)))
		check(t, err)
		defer func() { _ = conn.Close() }()
		if line, err := bufio.NewReader(conn).ReadString('\n'); err != nil || !strings.HasPrefix(line, "SSH-2.0-OpenSSH") {
			t.Errorf("read %q, %v", line, err)
		}
		_, err = pool.DialBeside(t.Context(), s.target(), "tcp", "127.0.0.1:1")
		wantError(t, err, ErrUnreachable, "Connection refused")
	})
}

func TestLabAServerWithTightLimits(t *testing.T) {
	eachLab(t, func(t *testing.T, lab *hostlab.Lab) {
		s := startSSHD(t, lab, &sshd{config: "MaxSessions 1\nAllowTcpForwarding no"})
		wantFailure(t, s.login(Config{Bastion: s.asBastion()}), Script{}, ErrUnreachable, "AllowTcpForwarding")

		h := s.login(Config{})
		const tryLock = "flock -n lock echo free || echo held"
		holder := start(t, h, Script{Text: "exec 9>lock; flock 9; " + echoLines})
		wantLine(t, holder, "ready")
		wantOutput(t, h, Script{Text: tryLock}, "held\n")
		holder.Close()
		wantOutput(t, h, Script{Text: tryLock}, "free\n")
	})
}

// Scenario net-ssh/net-ssh#103: sudo that wants a tty or a password gives a clear error, never a hang.
func TestLabSudo(t *testing.T) {
	eachLab(t, func(t *testing.T, lab *hostlab.Lab) {
		asRoot, knows := Script{Text: "cat; id -un", Root: true}, Config{SudoPassword: password}
		s := startSSHD(t, lab, &sshd{sudoers: "Defaults:$NAME timestamp_timeout=0, lecture=always, use_pty\n$NAME ALL=(ALL) ALL\n"})
		wantFailure(t, s.login(Config{}), asRoot, ErrSudo, "a password is required", "sudo_password")
		wantFailure(t, s.login(Config{SudoPassword: "s3cret-wrong"}), asRoot, ErrSudo, "refuses the password")
		h := s.login(knows)
		wantOutput(t, h, asRoot, "root\n")
		stream := start(t, h, Script{Text: echoLines, Root: true})
		wantLine(t, stream, "ready")
		check(t, stream.WriteLine("ping"))
		wantLine(t, stream, "ping")
		stream.Close()

		for phrase, sudoers := range map[string]string{
			"must have a tty":        "Defaults:$NAME requiretty\n$NAME ALL=(ALL) NOPASSWD: ALL\n",
			"not allowed to execute": "$NAME ALL=(ALL) NOPASSWD: /usr/bin/systemctl\n",
			"not in the sudoers":     "",
		} {
			wantFailure(t, startSSHD(t, lab, &sshd{sudoers: sudoers}).login(knows), asRoot, ErrSudo, phrase)
		}
	})
}

func TestLabLoginShells(t *testing.T) {
	eachLab(t, func(t *testing.T, lab *hostlab.Lab) {
		s := startSSHD(t, lab, &sshd{
			sudoers: "$NAME ALL=(root) NOPASSWD: /bin/sh\n",
			files:   map[string]string{"bashrc": "echo Welcome; stty sane; printf 'no line break'; PATH=/nowhere; set -x\n"},
			setup:   "cp bashrc home/.bashrc; mkdir home/.ssh; echo 'echo from rc' >home/.ssh/rc",
		})
		h := s.login(Config{})
		wantOutput(t, h, Script{Text: "id -un"}, s.user+"\n")
		wantOutput(t, h, Script{Text: "id -un", Root: true}, "root\n")

		// Debian 13's base system has no nologin.
		closed := map[string]string{hostlab.Bookworm: "/usr/sbin/nologin", hostlab.Trixie: "/bin/false"}[lab.Suite]
		wantFailure(t, startSSHD(t, lab, &sshd{shell: closed}).login(Config{}), Script{}, ErrAuth, "status 1 and did not run /bin/sh")
		wantFailure(t, startSSHD(t, lab, &sshd{shell: "/bin/rbash"}).login(Config{}), Script{}, ErrAuth, "restricted")
		wantFailure(t, startSSHD(t, lab, &sshd{config: "ForceCommand internal-sftp"}).login(Config{}), Script{}, ErrAuth, "sftp connections only")
	})
}

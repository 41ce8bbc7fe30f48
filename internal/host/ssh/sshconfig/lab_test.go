//go:build lab

package sshconfig

import (
	"os/exec"
	"os/user"
	"regexp"
	"strconv"
	"strings"
	"testing"
)

// With -F, ssh reads neither the user's nor the system's configuration, and with -G it makes no connection.
func TestLabOpenSSHAgrees(t *testing.T) {
	me, err := user.Current()
	if err != nil {
		t.Fatal(err)
	}
	localUser := regexp.MustCompile(`(^|_)me([@_])`)
	// ssh takes the home directory of a path from the user's account, and that of an Include from HOME.
	tilde := strings.NewReplacer("="+me.HomeDir+"/", "=~/", " "+me.HomeDir+"/", " ~/")
	for _, e := range examples {
		t.Run(e.name, func(t *testing.T) {
			if e.sshNeedsItClean {
				e.config = strings.ReplaceAll(e.config, "\ufeff", "")
			}
			file := write(t, e.config, e.files)
			for login, want := range e.want {
				want = localUser.ReplaceAllString(want, "${1}"+me.Username+"${2}")
				if got := tilde.Replace(askSSH(t, file, query(t, login)).String()); got != want {
					t.Errorf("%s: ssh says %s, want %s", login, got, want)
				}
			}
		})
	}
}

func askSSH(t *testing.T, file *File, q Query) summary {
	t.Helper()
	args := []string{"-G", "-F", file.Path}
	if q.User != "" {
		args = append(args, "-l", q.User)
	}
	if q.Port != 0 {
		args = append(args, "-p", strconv.Itoa(q.Port))
	}
	cmd := exec.CommandContext(t.Context(), "ssh", append(args, q.Name)...)
	cmd.Env = append([]string{"HOME=" + file.Local.Home, "SHELL=/bin/sh"}, file.Local.Variables...)
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("ssh %v: %v: %s", args, err, output)
	}
	var s summary
	fields := map[string]*string{
		"user": &s.user, "hostname": &s.hostName, "port": &s.port, "proxyjump": &s.jump, "proxycommand": &s.command,
		"identityagent": &s.agent, "hostkeyalias": &s.alias, "userknownhostsfile": &s.known,
	}
	for line := range strings.Lines(string(output)) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), " ")
		switch isDefault := strings.HasPrefix(value, "~/.ssh/id_") || strings.HasSuffix(value, "/known_hosts2"); {
		case isDefault:
		case key == "identityfile":
			s.keys = append(s.keys, value)
		case key == "certificatefile":
			s.certificates = append(s.certificates, value)
		case key == "identitiesonly":
			s.only = value == "yes"
		case fields[key] != nil:
			*fields[key] = value
		}
	}
	return s
}

package sshconfig

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
)

// example is a configuration, and what ssh finds in it. The lab test holds ssh -G to the same expectations.
type example struct {
	name   string
	config string
	// files are further files below ~/.ssh.
	files map[string]string
	// want is by [USER@]NAME[:PORT]. A value is as [summary] writes it.
	want map[string]string
	// sshNeedsItClean marks a file that ssh refuses. The lab test gives ssh the same text without its byte order marks.
	sshNeedsItClean bool
}

const office = `# Work
Host web1 web2
    HostName %h.dc1.example.com
    User deploy

Host db-?
    HostName 10.0.0.5
    Port 2222
    IdentityFile ~/.ssh/db

Host *
    User ops
    IdentityFile ~/.ssh/work
    ServerAliveInterval 30
`

var officeHosts = map[string]string{
	"web1":           "deploy@web1.dc1.example.com:22 keys=~/.ssh/work",
	"root@web2:2200": "root@web2.dc1.example.com:2200 keys=~/.ssh/work",
	"db-1":           "ops@10.0.0.5:2222 keys=~/.ssh/db,~/.ssh/work",
	"db-1:22":        "ops@10.0.0.5:22 keys=~/.ssh/db,~/.ssh/work",
	"db-":            "ops@db-:22 keys=~/.ssh/work",
	"192.0.2.1":      "ops@192.0.2.1:22 keys=~/.ssh/work",
}

var examples = []example{
	{name: "empty", want: map[string]string{"web1": "me@web1:22"}},
	{name: "an office", config: office, want: officeHosts},
	{name: "CRLF", config: strings.ReplaceAll(office, "\n", "\r\n"), want: officeHosts},
	{name: "a byte order mark", config: "\ufeff" + strings.TrimPrefix(office, "# Work\n"), want: officeHosts, sshNeedsItClean: true},
	{
		name:   "the first value wins, and the last line has no end",
		config: "User early\nHost a\nUser late\nPort 1\nPort 2\nHost *\nPort 3",
		want:   map[string]string{"a": "early@a:1", "b": "early@b:3"},
	},
	{
		name:   "letter case",
		config: "HOST Web1\n  hostNAME Web1.Example.COM\n  USER Deploy\n  identitiesonly YES\nMatch HOST *.EXAMPLE.com\n  port 2222\n",
		want: map[string]string{
			"Web1": "Deploy@web1.example.com:2222 only", "web1": "me@web1:22", "WEB9.example.com": "me@web9.example.com:2222",
		},
	},
	{
		name:   "equals signs, tabs and comments",
		config: "Host=a\tb # not c\n\tHostName = 10.0.0.1 # the old one\n\tPort\t=2222\n\tUser= o#ps\n  # Port 1\n",
		want:   map[string]string{"a": "o#ps@10.0.0.1:2222", "b": "o#ps@10.0.0.1:2222", "c": "me@c:22"},
	},
	{
		name: "quotes",
		config: `Host "a" 'b'
  User "josé"
  IdentityFile "/keys/my key"
  IdentityFile /keys/other\ key
  IdentityFile C:\keys\id
  UserKnownHostsFile "/etc/known hosts" /etc/more
`,
		want: map[string]string{"b": `josé@b:22 keys=/keys/my key,/keys/other key,C:\keys\id known=/etc/known hosts /etc/more`},
	},
	{
		name:   "negated patterns",
		config: "Host *.corp !gate.corp !*.dmz.corp\n  ProxyJump gate.corp\nHost !a\n  Port 1\nHost a,b\n  Port 2\nHost 10.1.*.?\n  Port 3\n",
		want: map[string]string{
			"app.corp": "me@app.corp:22 jump=gate.corp", "gate.corp": "me@gate.corp:22", "www.dmz.corp": "me@www.dmz.corp:22",
			"b": "me@b:22", "10.1.20.3": "me@10.1.20.3:3", "10.1.20.30": "me@10.1.20.30:22",
		},
	},
	{
		name: "tokens",
		config: `Host a
  HostName %h.example.com
  User ops
  Port 2222
  UserKnownHostsFile ~/.ssh/%h_%n_%p_%r_%k_%u_100%% %d/other ${TEAM}/hosts
Host b
  HostName fe80::1%%eth0
  HostKeyAlias Rack1-B
  IdentityAgent "~/Library/Group Containers/agent.sock"
`,
		want: map[string]string{
			"a": "ops@a.example.com:2222 known=~/.ssh/a.example.com_a_2222_ops_a_me_100% ~/other /team/hosts",
			"b": "me@fe80::1%eth0:22 agent=~/Library/Group Containers/agent.sock alias=rack1-b",
		},
	},
	{
		name: "proxies",
		config: `Host direct
  ProxyJump none
Host plain
  ProxyCommand none
Host chain
  ProxyJump jump@one:2201,two,[2001:db8::1]:2203 # three hops
Host url
  ProxyJump ssh://jump@one:2201
Host i-*
  ProxyCommand sh -c "aws ssm start-session --target i-1 --parameters 'a=b#c'"
Host * !direct
  ProxyJump gate
  ProxyCommand nc never 22
Host *
  ProxyJump later
`,
		want: map[string]string{
			"direct": "me@direct:22", "plain": "me@plain:22", "other": "me@other:22 jump=gate", "url": "me@url:22 jump=jump@one:2201",
			"chain": "me@chain:22 jump=jump@one:2201,two,[2001:db8::1]:2203",
			"i-1":   `me@i-1:22 command=sh -c "aws ssm start-session --target i-1 --parameters 'a=b#c'"`,
		},
	},
	{
		name:   "Include",
		config: "Include conf.d/* missing\nPort 2200\nHost lab-*\n  Include \"~/.ssh/my lab\"\n  User lab\nHost *\n  User last\n",
		files: map[string]string{
			"conf.d/10-a": "Host a\r\n  HostName 10.0.0.1\r\n  Include nested\r\n", "conf.d/20-b": "Host a b\n  HostName 10.0.0.2\n",
			"conf.d/.swap": "User hidden\n", "nested": "User nested\n", "my lab": "HostName %h.lab\nHost b lab-2\n  User inner\n",
		},
		want: map[string]string{
			"a": "nested@10.0.0.1:2200", "b": "last@10.0.0.2:2200", "lab-1": "lab@lab-1.lab:2200", "lab-2": "inner@lab-2.lab:2200",
		},
	},
	{
		name: "Match",
		config: `Host a
  HostName a.prod.example
Match host *.prod.example,!old.*
  Port 2222
Match originalhost a user dba
  IdentityFile /keys/dba
Match !user dba localuser *
  IdentityFile /keys/plain
Match all
  CertificateFile /keys/cert.pub
`,
		want: map[string]string{
			"a":                "me@a.prod.example:2222 keys=/keys/plain certificates=/keys/cert.pub",
			"dba@a":            "dba@a.prod.example:2222 keys=/keys/dba certificates=/keys/cert.pub",
			"old.prod.example": "me@old.prod.example:22 keys=/keys/plain certificates=/keys/cert.pub",
		},
	},
	{
		name:   "Match final reads the file again with the HostName",
		config: "Host a\n  HostName a.corp\nHost *.corp\n  User corp\nMatch final host *.corp\n  Port 2222\nHost *\n  IdentityFile /keys/k\n",
		want:   map[string]string{"a": "corp@a.corp:2222 keys=/keys/k", "b": "me@b:22 keys=/keys/k"},
	},
	{
		name: "what is not supported, but decides nothing",
		config: `IgnoreUnknown UseKeychain
Match host * exec true
Match host elsewhere exec true
  ProxyJump vpn
Host old
  BindAddress 192.0.2.9
  RevokedHostKeys /etc/revoked
Host *
  UseKeychain yes
  Port 2222
  ControlMaster auto
  LocalForward 8080 localhost:80
Match exec true
  Port 1
  ForwardAgent yes
`,
		want: map[string]string{"a": "me@a:2222"},
	},
}

// summary is a host's settings in one line.
type summary struct {
	user, hostName, port, jump, command, agent, alias, known string
	keys, certificates                                       []string
	only                                                     bool
}

func (s summary) String() string {
	text := fmt.Sprintf("%s@%s:%s", s.user, s.hostName, s.port)
	for _, part := range [][2]string{
		{"jump", s.jump}, {"command", s.command}, {"keys", strings.Join(s.keys, ",")}, {"certificates", strings.Join(s.certificates, ",")},
		{"agent", s.agent}, {"alias", s.alias}, {"known", s.known},
	} {
		if part[1] != "" {
			text += " " + part[0] + "=" + part[1]
		}
	}
	if s.only {
		text += " only"
	}
	return text
}

func summarize(s Settings) summary {
	var jumps []string
	for _, jump := range s.Jumps {
		text := jump.Name
		if strings.Contains(text, ":") {
			text = "[" + text + "]"
		}
		if jump.User != "" {
			text = jump.User + "@" + text
		}
		if jump.Port != 0 {
			text += ":" + strconv.Itoa(jump.Port)
		}
		jumps = append(jumps, text)
	}
	return summary{
		user: s.User, hostName: s.HostName, port: strconv.Itoa(s.Port), jump: strings.Join(jumps, ","), command: s.Command,
		agent: s.IdentityAgent, alias: s.HostKeyAlias, known: strings.Join(s.UserKnownHosts, " "),
		keys: s.IdentityFiles, certificates: s.CertificateFiles, only: s.IdentitiesOnly,
	}
}

// write makes a home directory for the user "me", with these files in its .ssh.
func write(t *testing.T, config string, files map[string]string) *File {
	t.Helper()
	home := t.TempDir()
	put := func(name, text string) {
		path := filepath.Join(home, ".ssh", name)
		if err := cmp.Or(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	put("config", config)
	for name, text := range files {
		put(name, text)
	}
	return &File{Path: filepath.Join(home, ".ssh", "config"), Local: Local{Home: home, User: "me", Variables: []string{"TEAM=/team"}}}
}

func query(t *testing.T, login string) Query {
	t.Helper()
	q, err := parseJump(login)
	if err != nil {
		t.Fatal(err)
	}
	return q
}

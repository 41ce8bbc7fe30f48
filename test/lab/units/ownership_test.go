//go:build lab

package units

import (
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"terraform.local/rolling/terraform-provider-rolling/test/support/hostlab"
)

// awkward would leave a file if a shell ran it.
const awkward = `é 'a' "b" $HOME $(touch t-ran) ` + "`touch t-ran`" + ` %s %n \n *; -`

// word gives a script some text, by a way that owes nothing to the provider's quoting.
func word(text string) string {
	return `"$(echo ` + base64.StdEncoding.EncodeToString([]byte(text)) + ` | base64 -d)"`
}

// wantFile checks a file on the first host.
func (f *fleet) wantFile(path, content string) {
	f.t.Helper()
	got, _ := base64.StdEncoding.DecodeString(f.sh(0, "base64 -w0 <"+word(path)))
	equal(f.t, path, string(got), content)
}

func TestLabAwkwardTextArrivesAsTyped(t *testing.T) {
	eachLab(t, 1, func(t *testing.T, f *fleet) {
		const (
			unit    = `t-caf\xc3\xa9:1@a\x2db.c.service`
			key     = "host " + awkward + "\nline"
			path    = "/etc/t-" + awkward + "\r\n/" + awkward + "\nx"
			dropIn  = awkward + ".conf"
			account = "t-$(id)'é\"`id`"
			text    = awkward + "\r\nEOF\nEND\n\n${x} %{y}\tno last line break"
		)
		content := "# " + awkward + "\r\n[Service]\r\nEnvironment=\"A=é 100%% $HOME\"\r\nExecStart=/bin/sleep \\\r\n 600\r\n"
		t.Cleanup(func() { f.sh(0, "sed -i '/^t-/d' /etc/passwd /etc/group") })
		f.sh(0, fmt.Sprintf(`printf '%%s:x:4242:4242::/:/bin/false\n' %s >>/etc/passwd; printf '%%s:x:4243:\n' %[1]s >>/etc/group`, word(account)))
		const facts = `printf '%s|' "$ROLLING_UNIT" "$ROLLING_SLOT" "$ROLLING_NAME" >`
		f.apply(noProbe, set{
			"name": unit, "content": content, "drop_ins": dict{dropIn: "[Service]\r\nEnvironment=B=é\r\n"},
			"hosts": map[string]dict{key: {"address": f.hosts[0].Address}}, "triggers": dict{awkward: text}, "member_triggers": dict{key: text},
			"file.path": path, "file.content": text, "file.owner": account, "file.group": account, "file.validate": "cp %s /run/t-validated",
			"hook[0].when": "after_healthy", "hook[0].run": facts + "facts",
			"hook[1].when": "after_healthy", "hook[1].run": facts + "/run/t-facts", "hook[1].on": "member",
		})
		f.wantFile("/etc/systemd/system/"+unit, content)
		f.wantFile("/etc/systemd/system/"+unit+".d/"+dropIn, "[Service]\r\nEnvironment=B=é\r\n")
		f.wantFile(path, text)
		f.wantFile("/run/t-validated", text)
		f.wantFile("/run/t-facts", unit+"|"+key+"|"+key+"|")
		equal(t, "local facts", f.local("facts"), unit+"|"+key+"|"+key+"|")
		f.wantOutput(0, "stat -c '%u %g' "+word(path), "4242 4243")
		f.wantOutput(0, `tr '\0' '\n' </proc/$(systemctl show --property=MainPID --value `+word(unit)+`)/environ | grep '^[AB]='`, "A=é 100% $HOME\nB=é")
		f.MustPlanNothing()

		// The way back goes through the host's copies of the same names.
		f.fail(set{"content": service("echo unwell; exit 3"), "file.content": "other"}.And(longHold), "unwell", "1 of 1 hosts ready")
		f.wantFile(path, text)
		f.fail(set{"content": content, "file.owner": "$(touch${IFS}t-ran)"}, "invalid user", "Nothing was stopped or changed")
		f.MustDestroy()
		f.wantClean(0)
		f.wantOutput(0, "find /etc/t-* /t-ran /root/t-ran /home/*/t-ran -type f 2>/dev/null || :", "")
		if _, err := os.Stat(filepath.Join(f.Dir, "t-ran")); err == nil {
			t.Error("a local shell ran a value")
		}
	})
}

func TestLabAnotherOwnersUnitIsRefused(t *testing.T) {
	eachLab(t, 2, func(t *testing.T, f *fleet) {
		other := f.neighbour()
		file := set{"file.path": "/etc/t-web.conf", "file.content": "ours"}
		f.apply(f.on(1), file)
		before, id := f.runs(), f.State().ID
		other.fail(set{"content": web("v2")}, "t-web.service belongs to another resource, with the id "+id, "Nothing was changed", "import it as t-web.service/"+f.hosts[1].Address)
		other.fail(file.And(set{"name": "t-other.service"}), "/etc/t-web.conf belongs to another resource")
		equal(t, "the other state", len(other.Groups()), 0)
		f.wantRestarted(before)
		f.wantClean(0)
		f.MustPlanNothing()
	})
}

func TestLabImport(t *testing.T) {
	f := oneLab(t, hostlab.Trixie, 2)
	f.apply(set{"file.path": "/etc/t-web.conf", "file.content": "ours", "member_triggers": dict{"0": "once"}})
	before, heir := f.runs(), f.neighbour()
	heir.edit()
	heir.MustFail(heir.Import(address, "t-web.service"), "write it as web.service/192.0.2.10")
	heir.MustFail(heir.Import(address, "t-none.service/"+f.hosts[0].Address), "no rolling_unit manages it on that host")
	heir.MustSucceed(heir.Import(address, "t-web.service/"+f.hosts[1].Address))
	heir.MustApply()
	equal(t, "id", heir.State().ID, f.State().ID)
	f.wantRestarted(before)
	heir.MustPlanNothing()
	heir.MustDestroy()
	f.wantClean(0, 1)
}

func TestLabAUnitThatRunsIsTakenOver(t *testing.T) {
	f := oneLab(t, hostlab.Bookworm, 2)
	const path = "/etc/systemd/system/" + name
	f.start("printf '%s\\n' "+word(web("old"))+" >"+path+"; systemctl daemon-reload; systemctl enable --now "+name+" 2>&1", port)
	before, fewest := f.runs(), f.probe()
	f.fail(crashing, "status 3", "2 of 2 hosts ready (2 on unmanaged)", "not saved in the state")
	f.awaitServing("old")
	f.wantRestarted(before, 0)
	f.wantFile(path, web("old"))
	for host := range f.hosts {
		f.wantOutput(host, "systemctl is-enabled t-web; ls /var/lib/rolling/units", "enabled")
	}

	f.apply(set{"content": web("v1")})
	equal(t, "fewest serving", fewest(), 1)
	f.wantServing("v1")
	f.MustPlanNothing()
	f.MustDestroy()
	f.awaitServing("old")
	f.wantFile(path, web("old"))
}

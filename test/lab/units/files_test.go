//go:build lab

package units

import (
	"archive/zip"
	"encoding/base64"
	"io/fs"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"terraform.local/rolling/terraform-provider-rolling/test/support/harness"
	"terraform.local/rolling/terraform-provider-rolling/test/support/hostlab"
)

func TestLabFilesAndDropIns(t *testing.T) {
	f := oneLab(t, hostlab.Trixie, 1)
	binary := strings.Repeat("\x00\xff\r\n", 1<<18)
	f.WriteFile("blob", binary)
	f.sh(0, "echo theirs >/etc/t-web.conf; mkdir /etc/systemd/system/t-web.service.d; echo [Service] >/etc/systemd/system/t-web.service.d/theirs.conf")
	const dropIns = "ls /etc/systemd/system/t-web.service.d | xargs"
	f.apply(set{
		"drop_ins":     dict{"a.conf": "[Service]\nNice=3\n", "b.conf": "[Service]\n"},
		"file[0].path": "/etc/t-web.conf", "file[0].content": "good", "file[0].validate": "grep good %s || { echo not 100%% good; exit 1; }",
		"file[1].path": "/etc/t-web/deep/blob", "file[1].source": "blob", "file[1].mode": "2750", "file[1].owner": "daemon", "file[1].group": "4243",
	})
	f.wantFile("/etc/t-web/deep/blob", binary)
	f.wantOutput(0, "stat -c '%a %U %g' /etc/t-web.conf /etc/t-web/deep /etc/t-web/deep/blob; systemctl show --property=Nice t-web; "+dropIns,
		"644 root 0\n755 root 0\n2750 daemon 4243\nNice=3\na.conf b.conf theirs.conf")
	f.MustPlanNothing()

	before := f.runs()
	f.fail(set{"file[0].content": "bad"}, `validating "/etc/t-web.conf"`, "not 100% good", "Nothing was stopped")
	f.fail(set{"file[0].content": "good", "drop_ins": dict{"a.conf": "[Service]\nExecStart=/bin/true\n"}}, "more than one ExecStart", "Nothing was stopped")
	f.fail(set{"drop_ins": nil, "file[0].path": "/etc/t-web/deep/blob/below", "file[1].path": "/etc/t-blob"}, "/etc/t-web/deep/blob is not a directory that can be written", "Nothing was stopped")
	f.sh(0, "mkdir /run/t-ro; mount -t tmpfs -o ro tmpfs /run/t-ro")
	t.Cleanup(func() { f.sh(0, "umount /run/t-ro") })
	f.fail(set{"file[0].path": "/run/t-ro/new/web.conf", "file[1].path": "/etc/t-web/deep/blob"}, "/run/t-ro is not a directory that can be written", "Nothing was stopped")
	f.wantRestarted(before)

	f.WriteFile("blob", "small")
	f.edit(set{"drop_ins": dict{"b.conf": "[Service]\n"}, "file[0]": nil})
	plan := f.SavePlan()
	f.WriteFile("blob", "changed since the plan")
	f.MustFail(f.Apply(plan.Path), "has changed since the plan was made")
	f.wantRestarted(before)
	f.MustApply()
	f.wantOutput(0, "cat /etc/t-web.conf /etc/t-web/deep/blob; echo; "+dropIns, "theirs\nchanged since the plan\nb.conf theirs.conf")
	f.MustDestroy()
	f.wantOutput(0, "find /etc/t-* -type f; "+dropIns, "/etc/t-web.conf\ntheirs.conf")
}

var encodedText = regexp.MustCompile(`[A-Za-z0-9+/]{16,}`)

// holds looks for a word also under layers of base64, as private state has them.
func holds(text, word string) bool {
	for _, run := range encodedText.FindAllString(text, -1) {
		if inner, _ := base64.RawStdEncoding.DecodeString(run); holds(string(inner), word) {
			return true
		}
	}
	return strings.Contains(text, word)
}

func unzipped(t *testing.T, path string) string {
	t.Helper()
	archive, err := zip.OpenReader(path)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = archive.Close() }()
	var all []byte
	for _, file := range archive.File {
		content, err := fs.ReadFile(archive, file.Name)
		if err != nil {
			t.Fatal(err)
		}
		all = append(append(all, content...), '\n')
	}
	return string(all)
}

func TestLabWriteOnlyContentIsKeptNowhere(t *testing.T) {
	eachLab(t, 1, func(t *testing.T, f *fleet) {
		const secret, path = "correct-horse-battery", "/etc/t-web.key"
		log := filepath.Join(f.Home, "trace.log")
		f.extra = "variable \"key\" {\n  type      = string\n  ephemeral = true\n}\n"
		f.Setenv("TF_VAR_key="+secret+"-1", "TF_LOG=trace", "TF_LOG_PATH="+log)
		f.WriteFile("plain", "an-ordinary-source")
		places := map[string]string{}
		places["create"] = f.apply(set{
			"file[0].path": path, "file[0].content_wo": expr("var.key"), "file[0].content_wo_version": 1,
			"file[1].path": "/etc/t-plain", "file[1].source": "plain",
		}).Output
		f.wantOutput(0, "stat -c %a "+path+" /var/lib/rolling; cat "+path, "600\n700\n"+secret+"-1")

		f.Setenv("TF_VAR_key=" + secret + "-2")
		f.MustPlanNothing()
		f.edit(set{"file[0].content_wo_version": 2})
		plan := f.SavePlan()
		places["plan"], places["plan file"], places["plan as JSON"] = plan.Output, unzipped(t, plan.Path), harness.Literal(plan.JSON)
		places["roll"] = f.MustApply(plan.Path).Output
		places["state"] = f.local(f.StatePath())

		f.Setenv("TF_VAR_key=" + secret + "-3")
		places["refusal"] = f.fail(set{"file[0].content_wo_version": 3, "file[0].validate": "cat %s; false"}, "withheld").Output
		places["failure"] = f.fail(set{"file[0].validate": nil, "content": service("cat " + path + "; exit 3")}, "systemd's lines only", "1 of 1 hosts ready").Output
		f.wantFile(path, secret+"-2")
		places["state after a failure"], places["log"], places["events"] = f.local(f.StatePath()), f.local(log), f.local(f.EventsPath())
		places["host's record"] = f.sh(0, "cat /var/lib/rolling/units/*/record")
		for place, text := range places {
			if text == "" || holds(text, secret) {
				t.Errorf("the %s is empty, or holds the secret", place)
			}
		}
		const onlyInPrivateState = `"templates":`
		equal(t, "the search reads private state", holds(places["state"], onlyInPrivateState) && !strings.Contains(places["state"], onlyInPrivateState), true)
		equal(t, "the state holds a source's bytes", holds(places["state"], "an-ordinary-source"), false)
	})
}

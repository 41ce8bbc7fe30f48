package systemd

import "testing"

func TestOnlyAServiceWithNoHardDependencyIsVerifiedAlone(t *testing.T) {
	const plain = "[Unit]\nAfter=network.target\nWants=db.service\n[Service]\nExecStart=/bin/web\n"
	const dropIn = "/etc/systemd/system/web.service.d/a.conf"
	for name, c := range map[string]struct {
		unit Unit
		want bool
	}{
		"a plain service":      {Unit{Name: "web.service", Content: plain}, true},
		"with a file of ours":  {Unit{Name: "web.service", Content: plain, Files: []File{{Path: "/etc/web.conf", Content: []byte("socket")}}}, true},
		"a timer":              {Unit{Name: "web.timer", Content: "[Timer]\nOnCalendar=daily\n"}, false},
		"Requires=":            {Unit{Name: "web.service", Content: plain + "[Unit]\nRequires=db.service\n"}, false},
		"Requisite=":           {Unit{Name: "web.service", Content: plain + "[Unit]\nRequisite=db.service\n"}, false},
		"an order, for cycles": {Unit{Name: "web.service", Content: plain + "[Unit]\nBefore=sysinit.target\n"}, false},
		"Type=dbus":            {Unit{Name: "web.service", Content: plain + "Type=dbus\n"}, false},
		"in a drop-in":         {Unit{Name: "web.service", Content: plain, DropIns: map[string]string{"a.conf": "[Unit]\nBindsTo=db.service\n"}}, false},
		"in a further file":    {Unit{Name: "web.service", Content: plain, Files: []File{{Path: dropIn, Content: []byte("[Unit]\nRequires=db.service\n")}}}, false},
		"in a write-only file": {Unit{Name: "web.service", Content: plain, Files: []File{{Path: dropIn, Version: "1"}}}, false},
	} {
		if got := c.unit.standalone("/root"); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

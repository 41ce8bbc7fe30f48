//go:build lab

package units

import (
	"strings"
	"testing"
)

// server is a script of 2 MiB that serves the version.
func server(version string) string {
	return "#!/bin/sh\necho " + version + " >/run/t-web/index.html\nexec busybox httpd -f -p 8080 -h /run/t-web\n" +
		strings.Repeat("\x00\xff", 1<<20)
}

func TestLabAUnitShipsItsProgramAndItsUser(t *testing.T) {
	const wantedBy = "[Install]\nWantedBy=multi-user.target\n"
	eachLab(t, 1, func(t *testing.T, f *fleet) {
		t.Cleanup(func() {
			f.shAll("systemctl stop 't-*'; umount --lazy /opt/t-app; rmdir /opt/t-app; userdel t-app || :")
		})
		f.sh(0, "mkdir /opt/t-app; mount -t tmpfs -o size=8m,mode=755 tmpfs /opt/t-app")
		f.WriteFile("server", server("v1"))
		f.apply(set{
			"content":   "[Service]\nUser=t-app\nRuntimeDirectory=t-web\nExecStart=/opt/t-app/server\n" + wantedBy,
			"prepare":   "id t-app || useradd --system t-app",
			"file.path": "/opt/t-app/server", "file.source": "server", "file.owner": "t-app", "file.mode": "0500",
		})
		f.wantServing("v1")

		before := f.runs()
		f.WriteFile("server", server("v2"))
		f.sh(0, "fallocate -l 4m /opt/t-app/full")
		f.fail(nil, "no room for /opt/t-app/server", "Nothing was stopped")
		f.wantRestarted(before)

		// The host downloads the next version from the version that serves.
		digest := f.sh(0, "rm /opt/t-app/full; sed s/v1/v3/ /opt/t-app/server | tee /run/t-web/next | sha256sum | cut -c -64")
		const countReloads = "journalctl --sync; journalctl -b _PID=1 | grep -c Reloading"
		reloads := f.sh(0, countReloads)
		f.apply(set{"prepare": nil, "file.source": nil, "file.url": "http://127.0.0.1:8080/next", "file.sha256": digest})
		f.wantServing("v3")
		equal(t, "daemon-reloads after a change of the program alone", f.sh(0, countReloads), reloads)
		f.apply(set{"content": "[Service]\nExecStart=/bin/sh /opt/t-app/server\nRuntimeDirectory=t-web\n" + wantedBy})
		equal(t, "the user of the changed unit", f.sh(0, "stat -c %U /run/t-web/index.html"), "root")
		f.MustDestroy()
		equal(t, "what is left", f.sh(0, "find /opt/t-app /var/lib/rolling -size +1M"), "")
	})
}

//go:build lab

package units

import "testing"

func TestLabAPackagesUnitIsConfiguredAndGivenBack(t *testing.T) {
	eachLab(t, 1, func(t *testing.T, f *fleet) {
		// The package's file has a setting that systemd ignores, and it enables a second unit.
		f.start(`mkdir -p /usr/local/lib/systemd/system; cd /usr/local/lib/systemd/system
printf '[Service]\nExecStart=/bin/sleep infinity\n[Install]\nWantedBy=multi-user.target\n' >t-side.service
cat >`+name+` <<'END'
`+web("$$VERSION")+`Also=t-side.service
[Service]
Environment=VERSION=packaged
NoSuchSetting=1
END
systemctl daemon-reload; systemctl start `+name, port)
		const snapshot = "find /etc/systemd/system -path '*t-*' | sort; systemctl show --property=FragmentPath --value " + name
		before := f.sh(0, snapshot)
		dropIn := func(setting string) set {
			return set{"content": nil, "drop_ins": dict{"10-ours.conf": "[Service]\n" + setting + "\n"}}
		}

		runs := f.runs()
		f.fail(dropIn("Usr=daemon"), "Usr= is not a setting of its section")
		f.fail(dropIn("Environment=VERSION=ours").With(set{"validate": "cat /etc/systemd/system/t-web.service.d/*; false"}),
			"validate refuses the new files", "VERSION=ours")
		f.wantRestarted(runs)
		equal(t, "the host after the refusals", f.sh(0, snapshot), before)

		f.apply(set{"validate": nil})
		f.wantServing("ours")
		f.wantOutput(0, "systemctl is-enabled "+name+"; systemctl show --property=FragmentPath --value "+name,
			"enabled\n/usr/local/lib/systemd/system/"+name)
		f.MustPlanNothing()

		f.MustDestroy()
		f.awaitServing("packaged")
		equal(t, "the host after the destroy", f.sh(0, snapshot), before)
	})
}

package provider

import (
	"slices"
	"strings"

	"terraform.local/rolling/terraform-provider-rolling/internal/command"
	"terraform.local/rolling/terraform-provider-rolling/internal/host/systemd"
	"terraform.local/rolling/terraform-provider-rolling/internal/host/systemd/unitfile"
)

// unitArguments are those that rolling_unit and a group's unit block share.
func unitArguments() attributes {
	return attributes{
		"name": requiredText("The unit's name, such as `web.service`, `backup.timer` or `web@blue.service`, " +
			"or that of a Quadlet file, such as `web.container`."),
		"content": textArg("The unit file, up to 1 MiB. Default: the host's own unit of that name, as from a package, " +
			"which gets the drop-ins and the files and is left in place."),
		"validate": textArg("A command that must succeed on each host with all new files in place, such as `\"nginx -t\"`. " +
			"It runs before the hooks and the restart or reload. If it fails, the earlier files are put back and nothing stops. Default: none."),
		"drop_ins": mapArg("Drop-in files by name, such as `\"10-limits.conf\"`. Drop-ins that others put there are left alone. " +
			"Default: none."),
		"companions": mapArg("Further units by name, such as the service's socket, timer or Quadlet network. They are installed, verified, " +
			"started and undone together with this one. Default: none."),
		"on_change": textArg("How a running unit takes up new files: `\"restart\"`, `\"reload\"` (with a restart for what a " +
			"reload cannot deliver), `\"none\"` (it is only started if it is stopped), or " +
			"`\"overlap\"` (new slices start, and then the old ones stop). A change between the first three touches no host. " +
			"Default: `\"restart\"`."),
		"slices": numberArg("How many copies to run on each host, from 1 to 64, as numbered instances: " +
			"`web.service` runs as `web@1.service` and so on. " +
			"Default: `1` with `overlap` or a name such as `web@.service`, and otherwise the unit runs under its own name."),
		"enabled": flagArg("Start the unit at boot. A change restarts nothing. " +
			"With `false` and `on_change = \"none\"` the unit is only installed, " +
			"for something else to start. Default: `true`."),
		"prepare": textArg("A script that runs on each host before the files are staged, for example to add a user or a package. " +
			"It runs while the unit serves, on all hosts at once, and must be safe to repeat. A change rolls the unit. Default: none."),
		"scope":    textArg("`\"system\"`, or `\"user\"` for a unit of the login user, which needs no sudo. Default: `\"system\"`."),
		"triggers": mapArg("Any values. A change rolls the unit. Default: none."),
	}
}

// readUnit reads the shared arguments, and what [X-Fleet] selects.
func readUnit(v value, during phase) (systemd.Unit, unitfile.Match) {
	u := systemd.Unit{
		Name:       v.get("name").text(),
		Content:    v.get("content").text(),
		Packaged:   v.get("content").absent(),
		DropIns:    v.get("drop_ins").textMap(),
		Triggers:   v.get("triggers").textMap(),
		Companions: readCompanions(v.get("companions")),
		Prepare:    readPrepare(v.get("prepare")),
		Slices:     v.get("slices").integer(0, 1, systemd.MaxSlices),
		User:       v.get("scope").choice("system", "user") == "user",
		Handling: systemd.Handling{
			OnChange: systemd.OnChange(v.get("on_change").choice("restart", "reload", "none", "overlap")),
			Validate: v.get("validate").nonEmpty(),
			Disabled: !v.get("enabled").flag(true),
		},
	}
	for name, dropIn := range v.get("drop_ins").entries() {
		v.get("drop_ins").fail(systemd.CheckDropInName(name))
		if file, ok := parseUnitFile(dropIn); ok && file.Has("X-Fleet") {
			dropIn.errorQuietly("[X-Fleet] is read only in the unit's own content. Move it there.")
		}
	}
	readFiles(v.get("file"), &u, during)
	file, parsed := parseUnitFile(v.get("content"))
	if !v.get("name").present() {
		return u, nil
	}
	name, err := unitfile.ParseName(u.Name)
	if err != nil {
		v.get("name").fail(err)
		return u, nil
	}
	if name.Bare() || u.Handling.OnChange == systemd.Overlap {
		u.Slices = max(1, u.Slices)
	}
	checkUnitKind(v, u, name, file)
	checkFileOnChange(v, u, name)
	if !parsed && !u.Packaged {
		return u, nil
	}
	if v.allKnown("slices", "on_change") {
		v.get("content").failQuietly(u.CheckNames())
	}
	v.get("companions").failQuietly(u.CheckCompanions())
	if u.RefusesStart() && !u.OnlyInstalled() && v.allKnown("on_change", "enabled", "companions", "drop_ins") {
		v.get("content").errorQuietly(`RefuseManualStart= forbids starting the unit. ` +
			`Remove that setting, or only install the unit, with enabled = false and on_change = "none".`)
	}
	if u.RefusesStop() && u.Handling.OnChange == systemd.Overlap {
		v.get("on_change").errorf(`RefuseManualStop= forbids stopping the old slices. Remove that setting, or use "reload" or "none".`)
	}
	match, err := unitfile.Fleet(name, file)
	v.get("content").failQuietly(err)
	return u, match
}

// readPrepare gives one script for any line endings, so that a checkout on Windows rolls nothing.
func readPrepare(v value) string {
	script := command.Unix(v.nonEmpty())
	if strings.ContainsRune(script, 0) {
		v.errorQuietly("It has a NUL character, which no script can have. Remove that.")
	}
	checkFileSize(v, len(script))
	return script
}

// readCompanions leaves out the companions that are not valid, or not known yet.
func readCompanions(v value) map[string]string {
	const most = 20
	if n := len(v.entries()); n > most {
		v.errorQuietly("There are %d companions. Use at most %d.", n, most)
		return nil
	}
	companions := map[string]string{}
	for name, content := range v.entries() {
		_, err := unitfile.ParseName(name)
		v.failQuietly(err)
		file, parsed := parseUnitFile(content)
		if !parsed || err != nil {
			continue
		}
		if file.Has("X-Fleet") {
			content.errorQuietly("[X-Fleet] is read only in the unit's own content. Move it there.")
		}
		companion := systemd.Unit{Name: name, Content: content.text()}
		if !strings.Contains(name, "@.") {
			content.failQuietly(companion.CheckNames())
		}
		if companion.RefusesStop() || companion.RefusesStart() {
			content.errorQuietly("A companion is stopped and started with its unit, which RefuseManualStop= and RefuseManualStart= " +
				"forbid. Remove that setting.")
		}
		companions[name] = content.text()
	}
	return companions
}

// parseUnitFile returns false for a value that is unset, unknown or invalid. Only the last is reported as an error.
func parseUnitFile(v value) (unitfile.File, bool) {
	if !v.present() || !checkFileSize(v, len(v.text())) {
		return unitfile.File{}, false
	}
	file, err := unitfile.Parse(v.text())
	v.failQuietly(err)
	return file, err == nil
}

// checkFileSize reports an error, and returns false, if the size is over the limit.
func checkFileSize(v value, size int) bool {
	if size > systemd.MaxFileSize {
		v.errorQuietly("It is larger than 1 MiB (%d bytes), the limit for text. "+
			"Use a file block with source or url.", systemd.MaxFileSize)
	}
	return size <= systemd.MaxFileSize
}

// checkUnitKind refuses arguments that this kind of unit could not follow.
func checkUnitKind(v value, u systemd.Unit, name unitfile.Name, file unitfile.File) {
	service := name.Suffix == "service" || name.Suffix == "container"
	// Errors about slices point at the argument that asked for them.
	cause := v.get("slices")
	if !cause.present() {
		cause = v.get("on_change")
	}
	switch {
	case u.Packaged && name.Quadlet():
		v.get("name").errorf("A Quadlet needs content. To configure the host's own, name its service, %s.", name.Unit(file))
	case u.Packaged && u.Slices > 0:
		v.get("content").errorf("Slices and overlap need the unit's content. Set it, or name one unit or instance that the hosts have.")
	case u.Slices > 0 && name.Instance != "":
		cause.errorf("Slices are instances, and %s is one already. Name the unit %s, or remove this.", u.Name, name.WithInstance(""))
	case u.Slices > 0 && !service && (!name.Bare() || u.Handling.OnChange == systemd.Overlap):
		cause.errorf("Only a service or a container can run as slices, and this is a .%s. Remove this.", name.Suffix)
	case u.Handling.OnChange == systemd.Reload && !service && name.Suffix != "mount":
		v.get("on_change").errorf(`systemd cannot reload a .%s. Use "restart" or "none".`, name.Suffix)
	case name.Quadlet() && u.Handling.Disabled && file.Has("Install"):
		v.get("enabled").errorf("A Quadlet starts at boot whenever it has an [Install] section. Remove that section, or this.")
	}
	// Paths lists the unit file, the drop-ins and the companions before the file blocks' paths.
	whole := u
	whole.Packaged = false
	for _, own := range whole.Paths("~")[:1+len(u.DropIns)+len(u.Companions)] {
		if slices.ContainsFunc(u.Files, func(f systemd.File) bool { return f.Path == own }) {
			v.get("file").errorQuietly("%s is the unit's own file, one of its drop-ins or a companion. Remove that block.", own)
		}
	}
}

// checkFileOnChange refuses an on_change in a file block that the unit could not follow.
func checkFileOnChange(v value, u systemd.Unit, name unitfile.Name) {
	for _, file := range v.get("file").items() {
		onChange := file.get("on_change")
		switch mode := systemd.OnChange(onChange.text()); {
		case mode == "":
		case u.Handling.OnChange == systemd.Overlap:
			onChange.errorf(`The unit has on_change = "overlap", so every change starts new slices. Remove this.`)
		case u.Dormant() && mode != systemd.None:
			onChange.errorf(`With enabled = false and on_change = "none", the unit is only installed, and never started. Remove this.`)
		case mode == systemd.Reload && !slices.Contains([]string{"service", "container", "mount"}, name.Suffix):
			onChange.errorf(`systemd cannot reload a .%s. Use "restart" or "none".`, name.Suffix)
		}
	}
}

// withStoredFiles gives a unit from a state the files that it was applied with.
func withStoredFiles(u, stored systemd.Unit) systemd.Unit {
	if stored.Name == u.Name {
		u.Files, u.Withheld = stored.Files, stored.Withheld
		u.Handling.HostRevisions = stored.Handling.HostRevisions
	}
	return u
}

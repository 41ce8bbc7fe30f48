package provider

import (
	"encoding/base64"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud/userdata"
	"terraform.local/rolling/terraform-provider-rolling/internal/resource/group"
)

func readUserData(v value, spec *group.Spec, during phase) {
	support, _ := configuredCloud(v)
	script := support.readScript(v, during)
	spec.Shape.UserData = script.data
	spec.Shape.UserDataVersion = script.version
	spec.WriteOnlyUserData = script.writeOnly
}

// bootScript is the user data of a group, or of a member block.
type bootScript struct {
	data, writeOnly []byte
	version         string
}

func (s *cloudSupport) readScript(v value, during phase) (read bootScript) {
	v.atMostOneOf("user_data", "user_data_base64", "user_data_wo")
	read.data = s.readTextUserData(v.get("user_data"))
	if encoded := v.get("user_data_base64"); encoded.present() {
		data, err := base64.StdEncoding.DecodeString(encoded.text())
		if err != nil {
			encoded.errorQuietly("It is not base64. For a plain script, use user_data; for a file, filebase64().")
		}
		read.data = s.checkUserData(encoded, data)
	}
	writeOnly, version := v.get("user_data_wo"), v.get("user_data_wo_version")
	read.writeOnly = s.readTextUserData(writeOnly)
	read.version = version.nonEmpty()
	switch {
	case writeOnly.present() && version.absent():
		writeOnly.errorQuietly("It needs user_data_wo_version, whose change is what rolls the group. Add user_data_wo_version = 1.")
	case writeOnly.absent() && version.present() && during != planning:
		version.errorf("It stands for user_data_wo, which is not set. Set that, or use triggers.")
	}
	return read
}

func (s *cloudSupport) readTextUserData(v value) []byte {
	if userdata.IsFileName(v.text()) {
		v.errorQuietly("It is the name of a file, and the server would get only that name. Read the file with file() or templatefile(). " +
			"If a program on the server does expect a name, use user_data_base64 = base64encode(...).")
	}
	return s.checkUserData(v, []byte(v.text()))
}

// checkUserData refuses a script that is too large, or that the cloud would accept and the server never run.
func (s *cloudSupport) checkUserData(v value, data []byte) []byte {
	if len(data) == 0 {
		return nil
	}
	if s.fitsUserData == nil || s.fitsUserData(v, len(data)) {
		v.failQuietly(userdata.Check(data))
	}
	return data
}

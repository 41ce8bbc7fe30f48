package provider

import (
	"bytes"
	"encoding/base64"

	"terraform.local/rolling/terraform-provider-rolling/internal/group"
)

func readUserData(v value, spec *group.Spec, during phase) {
	v.oneOf(true, "user_data", "user_data_base64", "user_data_wo")
	plain, encoded, writeOnly, version := v.get("user_data"), v.get("user_data_base64"), v.get("user_data_wo"), v.get("user_data_wo_version")
	spec.Shape.UserData = checkUserData(plain, []byte(plain.text()))
	if encoded.present() {
		data, err := base64.StdEncoding.DecodeString(encoded.text())
		if err != nil {
			encoded.errorQuietly("It is not base64. For a plain script, use user_data.")
		}
		spec.Shape.UserData = checkUserData(encoded, data)
	}
	spec.WriteOnlyUserData = checkUserData(writeOnly, []byte(writeOnly.text()))
	spec.Shape.UserDataVersion = version.word()
	switch {
	case writeOnly.present() && version.absent():
		writeOnly.errorQuietly("It needs user_data_wo_version, whose change is what rolls the group. Add user_data_wo_version = 1.")
	case writeOnly.absent() && version.present() && during != planning:
		version.errorf("It stands for user_data_wo, which is not set. Set that, or use triggers.")
	}
}

// checkUserData refuses what Nova would, and what would be accepted and never run.
func checkUserData(v value, data []byte) []byte {
	// Nova takes 65,535 characters of base64.
	const longest = 49_149
	firstLine, _, _ := bytes.Cut(data, []byte("\n"))
	startsWith := func(prefixes ...string) bool {
		for _, prefix := range prefixes {
			if bytes.HasPrefix(data, []byte(prefix)) {
				return true
			}
		}
		return false
	}
	switch {
	case len(data) > longest:
		v.errorQuietly("It has %d bytes, and Nova takes at most %d. Compress it (user_data_base64 = base64gzip(...)), or let it download the rest.", len(data), longest)
	case startsWith("\ufeff#"):
		v.errorQuietly("It starts with a byte order mark (BOM) before its first line, so the server would not recognise it and would not boot as intended. " +
			`Save it as UTF-8 without a BOM, or use trimprefix(..., "\ufeff").`)
	case startsWith("#!") && bytes.ContainsRune(firstLine, '\r'):
		v.errorQuietly("Its #! line ends in CRLF, so the server would look for an interpreter whose name ends in a carriage return, and would not boot as intended. " +
			`Save it with LF line endings, or use replace(..., "\r\n", "\n").`)
	case !startsWith("#!") && bytes.HasPrefix(bytes.TrimSpace(data), []byte("#!")):
		v.errorQuietly("There is white space before its #! line, so the server would not run it. Remove that; for an indented heredoc, use <<-EOT.")
	case startsWith("H4sI", "IyEv", "I2Nsb3Vk", "Q29udGVudC1UeXBl"):
		v.errorQuietly("It is in base64 already, and would be encoded twice. Use user_data_base64, or give the script as it is.")
	}
	if len(data) == 0 {
		return nil
	}
	return data
}

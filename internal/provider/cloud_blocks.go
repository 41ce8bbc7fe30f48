package provider

// This file has what the readers of several clouds' blocks share.

// blockUncertainty is for a cloud's block of a group. InPlace names the arguments whose change replaces no member.
func blockUncertainty(block value, inPlace ...string) uncertainty {
	switch {
	case !block.present() || !block.knownExcept(inPlace...):
		return replacementsUnknown
	case !block.known():
		return settingsUnknown
	default:
		return certain
	}
}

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

// inPlaceKnowns is the [cloudSupport.groupKnowns] of a block that has a [targetBlock].
// The named arguments change in place, and so does load_balancer. The caller fills in networks and addresses.
func inPlaceKnowns(block value, inPlace ...string) cloudKnowns {
	if !block.allShallowKnown("load_balancer") {
		return cloudKnowns{uncertainty: replacementsUnknown}
	}
	return cloudKnowns{uncertainty: blockUncertainty(block, append(inPlace, "load_balancer")...), pools: true}
}

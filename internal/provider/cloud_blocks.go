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
	knowns := cloudKnowns{pools: block.allShallowKnown("load_balancer")}
	switch {
	case !block.present() || !knowns.pools || !block.knownExcept(append(inPlace, "load_balancer")...):
		knowns.uncertainty = replacementsUnknown
	case !block.known():
		knowns.uncertainty = settingsUnknown
	}
	return knowns
}

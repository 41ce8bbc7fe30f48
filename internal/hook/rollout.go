package hook

// The points at which a hook runs once for a revision, and not once for each member.
const (
	BeforeRollout When = "before_rollout"
	AfterRollout  When = "after_rollout"
)

// At lists the hooks of one point, in the order in which [Steps] gives their steps.
func At(hooks []Hook, when When) []Hook {
	var found []Hook
	for _, h := range hooks {
		if h.When == when {
			found = append(found, h)
		}
	}
	return found
}

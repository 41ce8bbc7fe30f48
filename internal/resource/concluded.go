package resource

import "slices"

// Concluded lists the revisions on which a rollout has finished, its bake included, oldest first.
// A return to one of them is a revert, which no alarm may stop: the alarm may be firing for a release that has passed its bake.
type Concluded []string

// With adds the revision. After a revert the later revisions are dropped, so that each counts as new again.
// For example, v1, v2 and v3 with v2 gives v1 and v2.
func (c Concluded) With(revision string) Concluded {
	const most = 5
	if i := slices.Index(c, revision); i >= 0 {
		return c[: i+1 : i+1]
	}
	return append(slices.Clone(c[max(0, len(c)-most+1):]), revision)
}

// Or gives a list of the revision alone if c is empty, as after an import. A revision of "" leaves the list empty.
func (c Concluded) Or(revision string) Concluded {
	if len(c) == 0 && revision != "" {
		return Concluded{revision}
	}
	return c
}

// Latest is "" for an empty list.
func (c Concluded) Latest() string {
	if len(c) == 0 {
		return ""
	}
	return c[len(c)-1]
}

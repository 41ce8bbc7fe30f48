package rolling_test

import (
	"context"
	"errors"
	"slices"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// patience is how long the driver waits for the cloud. It is well above the runner's timeout.
const patience = 2 * timeout

// lies are the ways in which the cloud misleads one run.
type lies struct {
	// unchecked members have no check, so their probes repeat the cloud's claim.
	unchecked bool
	outage    outage
	// listingLag is the longest that the listing stays as it is, or comes back empty.
	listingLag time.Duration
	// stuckSlot is a slot whose servers cannot be deleted. A locked server also refuses its leaving mark.
	stuckSlot string
	locked    bool
	// hookTime is how long a before_stop hook takes.
	hookTime time.Duration
	// walledSlots are those in which the wanted settings cut a member off.
	walledSlots []string

	// listing is what the driver knows, by member id. Each of its own writes refreshes that member.
	listing     map[string]rolling.Member
	listedUntil time.Time
}

// troubled reports whether a run may fail with nothing wrong in the release.
func (l lies) troubled() bool {
	return l.outage.length > 0 || l.stuckSlot != "" || len(l.walledSlots) > 0
}

// outage is a time in which the cloud does not answer.
type outage struct {
	from   time.Time
	length time.Duration
	// writesOnly leaves listings and health waits alone, as when one API of several is down.
	writesOnly bool
}

var errUnavailable = errors.New("503 Service Unavailable")

func (o outage) left() time.Duration {
	if time.Now().Before(o.from) {
		return 0
	}
	return max(0, time.Until(o.from.Add(o.length)))
}

// answer is the error of a question that the driver does not wait with.
func (o outage) answer() error {
	switch {
	case o.left() == 0 || o.writesOnly:
		return nil
	case time.Since(o.from) < patience:
		return rolling.Classify(errUnavailable, rolling.ErrRetrying)
	default:
		return rolling.Classify(errUnavailable, rolling.ErrPlatform)
	}
}

// justHeldUp is how long a step that takes effect now may have waited.
func (o outage) justHeldUp() time.Duration {
	if since := time.Since(o.from); since >= o.length && since <= o.length+lag {
		return o.length
	}
	return 0
}

// sitOutOutage is the driver's retrying of a write.
func (w *world) sitOutOutage(ctx context.Context) error {
	left := w.outage.left()
	if left == 0 {
		return nil
	}
	if err := rolling.Sleep(ctx, min(left, patience)); err != nil || left <= patience {
		return err
	}
	return rolling.Classify(errUnavailable, rolling.ErrPlatform)
}

// lagging is what a driver makes of a listing that is old or empty. It reports its own
// writes, and takes no member for gone, so it is late only with what others have done.
func (w *world) lagging(members []rolling.Member) []rolling.Member {
	if w.listingLag == 0 {
		return members
	}
	if !time.Now().Before(w.listedUntil) {
		w.listing = map[string]rolling.Member{}
		w.listedUntil = time.Now().Add(time.Duration(w.random.Int64N(int64(w.listingLag))))
	}
	for i, m := range members {
		if old, listed := w.listing[m.ID]; listed {
			members[i] = old
		} else {
			w.listing[m.ID] = m
		}
	}
	return members
}

// claimOf is the member's status. With no check, the cloud has to notice what a probe would have.
func (w *world) claimOf(m *machine) rolling.Claim {
	if w.unchecked && m.claim == rolling.Running && !m.healthy(time.Now()) {
		return rolling.Faulty
	}
	return m.claim
}

// makeClaim gives a member a status that is as likely to be false as true.
func (w *world) makeClaim(m *machine) {
	claims := []rolling.Claim{rolling.Faulty, rolling.Faulty, rolling.Stopped, rolling.Suspended}
	m.claim = claims[w.random.IntN(len(claims))]
	if w.random.IntN(2) == 0 && m.healthy(time.Now()) {
		m.downAt = time.Now()
		m.off = m.claim == rolling.Stopped && w.random.IntN(4) > 0
	}
}

// misreport is what the cloud comes to say and to forget between two applies.
func (w *world) misreport() {
	if w.kind == hosts {
		return
	}
	everyone := w.random.IntN(15) == 0
	for _, m := range w.sorted() {
		switch {
		case !m.exists:
		case everyone:
			m.claim = rolling.Faulty
		case w.random.IntN(25) == 0:
			w.makeClaim(m)
		}
		w.unsecured[m.slot] = w.unsecured[m.slot] || w.random.IntN(4) == 0
	}
}

// endSuspensions has their owners give the suspended members back, in whatever health they are.
func (w *world) endSuspensions() {
	for _, m := range w.machines {
		if m.claim == rolling.Suspended {
			m.claim, m.off = rolling.Running, false
		}
	}
}

// randomLies may also change the group's firewall rules, which gives every member drift.
func (w *world) randomLies(c config) (l lies) {
	if w.kind == hosts {
		return l
	}
	r := w.random
	seconds := func(n int) time.Duration { return time.Duration(r.IntN(n*10)) * time.Second / 10 }
	l.unchecked = r.IntN(6) == 0 && !isBad(c.revision)
	if r.IntN(4) == 0 {
		l.outage = outage{from: time.Now().Add(seconds(30)), length: seconds(100), writesOnly: r.IntN(2) == 0}
	}
	if r.IntN(3) == 0 {
		l.listingLag = 6 * time.Second
	}
	if r.IntN(3) == 0 {
		l.hookTime = seconds(6)
	}
	all := w.sorted()
	if len(all) > 0 && r.IntN(8) == 0 {
		l.stuckSlot, l.locked = all[r.IntN(len(all))].slot, r.IntN(2) == 0
	}
	if r.IntN(8) > 0 {
		return l
	}
	harm := r.IntN(3)
	for _, m := range all {
		m.drift, m.mayCutOff = rolling.Risky, true
		if !l.unchecked && (harm == 0 || (harm == 1 && r.IntN(3) == 0)) {
			l.walledSlots = append(l.walledSlots, m.slot)
		}
	}
	return l
}

func (w *world) powerOn(m *machine) {
	if m.claim == rolling.Stopped {
		m.claim = rolling.Running
	}
	if m.off && m.exists && !m.deleting {
		m.off, m.stoppedAt = false, m.downAt
		m.servesAt, m.downAt = time.Now().Add(w.bootTime()), time.Time{}
	}
}

// giveSettings cuts a member off if the wanted settings do so in its slot.
func (w *world) giveSettings(a rolling.Action, m *machine) {
	if !a.Undo && slices.Contains(w.walledSlots, m.slot) && (m.downAt.IsZero() || m.downAt.After(time.Now())) {
		m.downAt, m.walledIn = time.Now(), true
	}
}

func (w *world) adjust(a rolling.Action, m *machine) {
	m.drift = rolling.InSync
	if !m.mayCutOff {
		return
	}
	served := m.serving()
	if m.walledIn {
		m.downAt, m.walledIn = time.Time{}, false
	}
	w.giveSettings(a, m)
	if a.Undo {
		m.drift = rolling.Risky
	}
	if served && !m.serving() {
		w.checkFloor("adjusting", a, m, lag+w.outage.justHeldUp())
	}
}

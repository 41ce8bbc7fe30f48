package published

import (
	"errors"
	"fmt"
	"net/url"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/gate"
	"terraform.local/rolling/terraform-provider-rolling/internal/gate/fleetlock"
	"terraform.local/rolling/terraform-provider-rolling/internal/hook"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
	"terraform.local/rolling/terraform-provider-rolling/internal/store"
)

// Rules are the settings that a repair shares with an apply. Their JSON form is stored.
type Rules struct {
	MaxSurge       int `json:"max_surge,omitempty"`
	MaxUnavailable int `json:"max_unavailable,omitempty"`
	// UnavailablePercent replaces MaxUnavailable where the number of hosts can change.
	UnavailablePercent int           `json:"unavailable_percent,omitempty"`
	StableSlots        bool          `json:"exclusive,omitempty"`
	KeepFailed         bool          `json:"keep_failed,omitempty"`
	Interval           time.Duration `json:"interval"`
	WatchInterval      time.Duration `json:"watch_interval,omitempty"`
	MinHealthy         time.Duration `json:"min_healthy_time,omitempty"`
	Timeout            time.Duration `json:"timeout"`
	MaxAge             time.Duration `json:"max_member_age,omitempty"`

	Last           rolling.LastCommand `json:"last,omitzero"`
	OneZoneAtATime bool                `json:"one_zone_at_a_time,omitempty"`

	Windows    []rolling.StoredWindow `json:"windows,omitempty"`
	Hooks      []hook.Hook            `json:"hooks,omitempty"`
	Lock       *storedLock            `json:"fleet_lock,omitempty"`
	Kubernetes *gate.Kubernetes       `json:"kubernetes,omitempty"`
}

type storedLock struct {
	// URL is empty for a URL that may hold credentials, which is among the entry's sealed values.
	URL       string        `json:"url,omitempty"`
	Group     string        `json:"group"`
	CACert    string        `json:"ca_cert,omitempty"`
	Timeout   time.Duration `json:"timeout"`
	AsZincati bool          `json:"as_zincati,omitempty"`
}

// sealedLock is the name of the lock's URL among an entry's sealed values.
const sealedLock = "fleet_lock"

// Healing is what a resource's configuration says of healing itself, beyond what an apply needs.
type Healing struct {
	Enabled bool
	// LockURL and LockCACert are those of the fleet_lock block.
	LockURL, LockCACert string
	// UnavailablePercent is max_unavailable, where that is a percentage of hosts.
	UnavailablePercent int
}

// LockIsSecret reports whether the lock's URL may hold credentials.
func (h Healing) LockIsSecret() bool {
	parsed, err := url.Parse(h.LockURL)
	return err != nil || parsed.User != nil || parsed.RawQuery != ""
}

// SetRules takes the rules from the configuration of the resource with the given id.
func (e *Entry) SetRules(
	s *store.Store, id string, healing Healing, policy rolling.Policy, hooks []hook.Hook, gates gate.Config,
) error {
	e.Rules = Rules{
		MaxSurge: policy.MaxSurge, MaxUnavailable: policy.MaxUnavailable, UnavailablePercent: healing.UnavailablePercent,
		StableSlots: policy.StableSlots, KeepFailed: policy.KeepFailed,
		Interval: policy.Interval, WatchInterval: policy.WatchInterval, MinHealthy: policy.MinHealthy, Timeout: policy.Timeout,
		MaxAge: policy.MaxAge, Hooks: hooks, Kubernetes: gates.Kubernetes,
		Last: policy.Last, OneZoneAtATime: policy.OneZoneAtATime,
	}
	for _, w := range policy.Windows {
		e.Rules.Windows = append(e.Rules.Windows, w.Stored())
	}
	if gates.Lock == nil {
		return nil
	}
	_, group := gates.Lock.Client.Location()
	e.Rules.Lock = &storedLock{Group: group, CACert: healing.LockCACert, Timeout: gates.Lock.Timeout, AsZincati: gates.Lock.AsZincati}
	if healing.LockIsSecret() {
		return e.Seal(s, id, sealedLock, healing.LockURL)
	}
	e.Rules.Lock.URL = healing.LockURL
	return nil
}

func (r Rules) check() error {
	if min(r.Interval, r.Timeout) <= 0 || r.MaxAge < 0 || min(r.MaxSurge, r.MaxUnavailable, r.UnavailablePercent) < 0 {
		return errors.New("its rules are out of range")
	}
	for _, w := range r.Windows {
		if err := w.Validate(); err != nil {
			return err
		}
	}
	return nil
}

// Policy is the policy of a repair. It has no canary, pause or rollback, as a repair brings no new revision.
func (r Rules) Policy(size int) rolling.Policy {
	policy := rolling.Policy{
		MaxSurge: r.MaxSurge, MaxUnavailable: r.MaxUnavailable, UpdateLimit: size, StableSlots: r.StableSlots,
		Interval: r.Interval, WatchInterval: r.WatchInterval, MinHealthy: r.MinHealthy, Timeout: r.Timeout,
		Last: r.Last, OneZoneAtATime: r.OneZoneAtATime,
	}
	if r.UnavailablePercent > 0 {
		policy.MaxUnavailable = max(1, rolling.Amount{Value: r.UnavailablePercent, Percent: true}.RoundedDown(size))
	}
	for _, w := range r.Windows {
		policy.Windows = append(policy.Windows, w.Window())
	}
	return policy
}

// Gates returns the resource's lock and drain settings.
func (e *Entry) Gates(s *store.Store, id string) (gates gate.Config, err error) {
	gates.Kubernetes = e.Rules.Kubernetes
	lock := e.Rules.Lock
	if lock == nil {
		return gates, nil
	}
	address := lock.URL
	if address == "" {
		if err := e.Unseal(s, id, sealedLock, &address); err != nil {
			return gates, fmt.Errorf("the URL of its fleet lock: %w", err)
		}
	}
	gates.Lock = &gate.Lock{Timeout: lock.Timeout, AsZincati: lock.AsZincati}
	gates.Lock.Client, err = fleetlock.NewClient(address, lock.Group, lock.CACert)
	return gates, err
}

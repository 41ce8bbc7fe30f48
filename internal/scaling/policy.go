// Package scaling decides how many members a group should have. It makes no request and reads no clock:
// the controller reads the metrics, calls [Decide], and stores the result.
package scaling

import (
	"errors"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/metric"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// Policy is a group's scaling block. Its JSON form is stored.
type Policy struct {
	Min int `json:"min"`
	Max int `json:"max"`
	// Delay is how long the need must have been lower before the group shrinks.
	Delay     time.Duration `json:"scale_in_delay"`
	Metrics   []Metric      `json:"metrics,omitempty"`
	Schedules []Schedule    `json:"schedules,omitempty"`
}

// Metric wants ceil(value / PerMember) members.
type Metric struct {
	metric.Source
	PerMember float64 `json:"per_member"`
}

// Schedule wants Min members while its window is open.
type Schedule struct {
	rolling.StoredWindow
	Min int `json:"min"`
}

// Bound gives the nearest size that the policy allows.
func (p Policy) Bound(size int) int { return min(max(size, p.Min), p.Max) }

// Validate finds damage in a stored policy.
func (p Policy) Validate() error {
	if p.Min < 0 || p.Min > p.Max || p.Delay < 0 {
		return errors.New("its scaling bounds are out of range")
	}
	for _, m := range p.Metrics {
		if m.PerMember <= 0 {
			return errors.New("it has a metric with no per_member")
		}
	}
	for _, s := range p.Schedules {
		if err := s.Validate(); err != nil {
			return err
		}
	}
	return nil
}

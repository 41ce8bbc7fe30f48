package host

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

func TestProof(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var failing string
		var asked []string
		watch := func(name string) Watch {
			return func(context.Context) (rolling.Reading, error) {
				asked = append(asked, name)
				if name == failing {
					return rolling.Reading{Health: rolling.Down, Detail: name}, nil
				}
				return rolling.Reading{Health: rolling.Up}, nil
			}
		}
		proof := Proof(watch("unit"), watch("check"), watch("services"))
		for _, probe := range []struct {
			what           string
			after          time.Duration
			failing, asked string
			starting       bool
		}{
			{"the unit does not run yet", 0, "unit", "unit", false},
			{"it runs, and does not answer", 0, "check", "unit check", true},
			{"soon after, systemd is spared", time.Millisecond, "check", "check", true},
			{"but not for long", unitStateLasts, "check", "unit check", true},
			{"an answer from a unit that has stopped is no pass", time.Millisecond, "unit", "check unit", false},
			{"a pass asks all three", 0, "", "unit check services", false},
			{"a later failure is no start", 0, "check", "unit check", false},
			{"the other services count", 0, "services", "unit check services", false},
		} {
			time.Sleep(probe.after)
			failing, asked = probe.failing, nil
			got, err := proof(t.Context())
			want := rolling.Reading{Health: rolling.Down, Detail: probe.failing, Starting: probe.starting}
			if probe.failing == "" {
				want.Health = rolling.Up
			}
			if order := strings.Join(asked, " "); err != nil || got != want || order != probe.asked {
				t.Errorf("%s: got %+v, %v from %q; want %+v from %q", probe.what, got, err, order, want, probe.asked)
			}
		}
	})
}

package host

import (
	"context"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// Proof is the watch of one wait for health after a unit has started. It passes only if the unit's state,
// the health check and the host's other services all pass in one probe.
func Proof(unit, check, services Watch) Watch {
	p := &proof{unit: unit, check: check}
	return func(ctx context.Context) (rolling.Reading, error) {
		// Asking systemd takes CPU time from the service that is starting. So a check that still fails ends the probe.
		if !p.passed && time.Since(p.unitRan) < unitStateLasts {
			return InTurn(p.askCheck, p.askUnit, services)(ctx)
		}
		return InTurn(p.askUnit, p.askCheck, services)(ctx)
	}
}

// unitStateLasts is how long a starting unit may have crashed without [Proof] noticing.
const unitStateLasts = 250 * time.Millisecond

type proof struct {
	unit, check Watch
	// unitRan is when the unit's state last passed. It is zero if the latest state failed.
	unitRan time.Time
	// passed is set once the check has passed.
	passed bool
}

func (p *proof) askUnit(ctx context.Context) (rolling.Reading, error) {
	reading, err := p.unit(ctx)
	p.unitRan = time.Time{}
	if err == nil && reading.Health == rolling.Up {
		p.unitRan = time.Now()
	}
	return reading, err
}

func (p *proof) askCheck(ctx context.Context) (rolling.Reading, error) {
	reading, err := p.check(ctx)
	if reading.Health == rolling.Up {
		p.passed = true
	}
	reading.Starting = !p.passed && reading.Health == rolling.Down
	return reading, err
}

package metric

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strconv"

	"terraform.local/rolling/terraform-provider-rolling/internal/command"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// Alarm fires when its source's number is beyond a threshold.
// With no threshold, the alarm fires when its source's command exits with another status than 0.
type Alarm struct {
	Source       Source
	Above, Below *float64
}

// Read is a [rolling.Alarm.Read].
func (a Alarm) Read(ctx context.Context) error {
	if a.Above == nil && a.Below == nil {
		err := command.Run(ctx, a.Source.Run, nil, a.Source.Limit())
		if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.Exited() {
			return rolling.Classify(err, rolling.ErrAlarmFired)
		}
		// A command that timed out or was killed has given no verdict.
		return rolling.Classify(err, rolling.ErrPlatform)
	}
	value, err := a.Source.Read(ctx)
	switch {
	case errors.Is(err, ErrNoData) || errors.Is(err, ErrNotFinite):
		// The release may be the cause, as when its members get no requests.
		return err
	case err != nil:
		return rolling.Classify(err, rolling.ErrPlatform)
	case a.Above != nil && value > *a.Above:
		return a.fired(value, "above", *a.Above)
	case a.Below != nil && value < *a.Below:
		return a.fired(value, "below", *a.Below)
	default:
		return nil
	}
}

func (a Alarm) fired(value float64, side string, threshold float64) error {
	shown := fmt.Sprintf("%.6g", value)
	limit := strconv.FormatFloat(threshold, 'f', -1, 64)
	if shown == limit {
		shown = strconv.FormatFloat(value, 'f', -1, 64)
	}
	return failure(rolling.ErrAlarmFired, "%s is %s %s, by %s", shown, side, limit, a.Source)
}

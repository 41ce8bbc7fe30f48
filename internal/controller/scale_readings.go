package controller

import (
	"cmp"
	"context"
	"sync"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/metric"
	"terraform.local/rolling/terraform-provider-rolling/internal/scaling"
	"terraform.local/rolling/terraform-provider-rolling/internal/store/published"
)

// This file reads the metrics of a group with scaling.

// usualFindTime is how long a decision waits for the members. After that, [resourceState.followLoad] decides without them.
const usualFindTime = time.Second

// findAndRead is [resourceState.find] with the readings of the entry's metrics.
// A cloud's rate limit can make find take many intervals. In each interval, the metrics are then read again for [resourceState.followLoad].
func (r *resourceState) findAndRead(
	ctx context.Context, entry *published.Entry,
) (found published.Finding, readings []scaling.Reading, err error) {
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		found, err = r.find(ctx, entry)
	}()
	endsWithin := func(limit time.Duration) bool {
		select {
		case <-ended:
			return true
		case <-time.After(limit):
			return false
		}
	}
	for entry.Scaling != nil && ctx.Err() == nil {
		next := time.Now().Add(r.Interval)
		readings = r.readMetrics(ctx, entry)
		if endsWithin(min(usualFindTime, r.Interval/2)) {
			break
		}
		r.followLoad(ctx, entry, readings)
		if endsWithin(time.Until(next)) {
			break
		}
	}
	<-ended
	return found, readings, cmp.Or(err, context.Cause(ctx))
}

// readMetrics reads all the metrics of a group with scaling at the same time.
func (r *resourceState) readMetrics(ctx context.Context, entry *published.Entry) []scaling.Reading {
	readings := make([]scaling.Reading, len(entry.Scaling.Metrics))
	policy, sealErr := entry.ScalingPolicy(r.Store, r.id)
	var readers sync.WaitGroup
	for i := range readings {
		if sealErr != nil {
			readings[i].Err = sealErr
			continue
		}
		readers.Go(func() { readings[i] = r.takeReading(ctx, policy.Metrics[i].Source, entry.Name) })
	}
	readers.Wait()
	return readings
}

// takeReading keeps to [maxCommands].
func (r *resourceState) takeReading(ctx context.Context, source metric.Source, groupName string) scaling.Reading {
	if source.Run != "" {
		if err := r.commandLimit.Acquire(ctx, 1); err != nil {
			return scaling.Reading{Err: err}
		}
		defer r.commandLimit.Release(1)
	}
	value, err := r.readMetric(source, ctx, "ROLLING_GROUP="+groupName)
	return scaling.Reading{Value: value, Err: err}
}

package controller

import (
	"flag"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/metric"
	"terraform.local/rolling/terraform-provider-rolling/internal/resource/group"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

var days = flag.Int("days", 0, "how many days of load to simulate, each with a seed of its own, in place of half an hour")

const (
	dayMin, dayMax = 3, 20
	// The delay and the interval are the defaults.
	dayDelay, dayInterval     = 5 * time.Minute, 30 * time.Second
	dayBootTime, dayDrainTime = 90 * time.Second, 15 * time.Second
	// dayStep is the time between two looks at the servers.
	dayStep = 10 * time.Second
)

// day is a tier under a day of load, and what has been seen of it from outside.
type day struct {
	*tier
	start  time.Time
	length time.Duration
	// loads holds the true load at each step.
	loads []float64
	// readings are the needs that the controllers have been told, and math.MaxInt for a reading that failed.
	readings []reading

	ready, size int
	grewAt      time.Time

	memberTime, idealTime, underCapacity time.Duration
	applies, kills, leaders              int
}

type reading struct {
	at   time.Time
	need int
}

// noisyLoad swings between 350 at night and 1,450 at noon. It has 5% of noise, and three spikes of a third, of 10 minutes each.
func noisyLoad(random *rand.Rand, steps int) []float64 {
	loads := make([]float64, steps)
	noise := 0.0
	for i := range loads {
		noise = 0.9*noise + 0.05*math.Sqrt(1-0.9*0.9)*random.NormFloat64()
		loads[i] = (900 - 550*math.Cos(2*math.Pi*float64(i)/float64(steps))) * (1 + noise)
	}
	const spike = int(10 * time.Minute / dayStep)
	for range 3 {
		from := random.IntN(steps - spike)
		for i := range spike {
			loads[from+i] *= 4.0 / 3
		}
	}
	return loads
}

func (d *day) loadNow() float64 {
	return d.loads[min(int(time.Since(d.start)/dayStep), len(d.loads)-1)]
}

func TestADayOfNoisyLoad(t *testing.T) {
	t.Parallel()
	length := 24 * time.Hour
	if *days == 0 {
		length = 30 * time.Minute
	}
	for seed := range uint64(max(1, *days)) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			withTier(t, daySpec(0), func(w *tier) { simulateDay(w, seed, length) })
		})
	}
}

func daySpec(release int) group.Spec {
	spec := tierSpec(v1, dayMin, dayMax)
	spec.Shape.Triggers = map[string]string{"release": strconv.Itoa(release)}
	spec.Amounts.MaxSurge = rolling.Amount{Value: 2}
	spec.Scaling.Delay = dayDelay
	spec.Policy.MinHealthy, spec.Policy.Interval = dayBootTime, 10*time.Second
	return spec
}

func simulateDay(w *tier, seed uint64, length time.Duration) {
	random := func(stream uint64) *rand.Rand { return rand.New(rand.NewPCG(seed, stream)) } //nolint:gosec // It is a simulation.
	d := &day{tier: w, start: time.Now(), length: length, loads: noisyLoad(random(0), int(length/dayStep))}
	d.stopLeader()
	d.log, d.interval, d.cloud.drain = io.Discard, dayInterval, dayDrainTime
	outages := random(1)
	d.setMetric(func() (float64, error) {
		if outages.IntN(200) == 0 {
			d.readings = append(d.readings, reading{time.Now(), math.MaxInt})
			return 0, metric.ErrNoData
		}
		d.readings = append(d.readings, reading{time.Now(), membersFor(d.loadNow())})
		return d.loadNow(), nil
	})
	d.changeLeader()
	awaitReleases := d.inBackground(func() error { return d.release(random(2)) })
	leaders := random(3)
	for range d.loads {
		if leaders.IntN(len(d.loads)/12) == 0 {
			d.leaders++
			d.changeLeader()
		}
		time.Sleep(dayStep)
		d.look()
	}
	d.must(awaitReleases())
	d.wantEmptyPlan()

	ratio := float64(d.memberTime) / float64(d.idealTime)
	d.t.Logf("%d applies, %d of them killed, and %d changes of leader: %.1f member-hours against %.1f (%.3f times), and %s under capacity against 0s",
		d.applies, d.kills, d.leaders, d.memberTime.Hours(), d.idealTime.Hours(), ratio, d.underCapacity)
	if *days > 0 && (ratio > 1.15 || d.underCapacity > length/10) {
		d.t.Error("want at most 1.15 times the member-hours, and a tenth of the day under capacity")
	}
}

// release applies a new release every few hours. Each plan waits for its approval, and every other apply is killed and run again.
func (d *day) release(random *rand.Rand) error {
	minutes := func(most int) time.Duration { return time.Duration(1+random.IntN(most*60)) * time.Second }
	for release := 1; time.Since(d.start) < d.length*3/4; release++ {
		time.Sleep(d.length/12 + time.Duration(random.Int64N(int64(d.length/12))))
		if release%2 == 1 {
			d.applies++
			d.kills++
			ctx, kill := killedAfter(d.t.Context(), minutes(4))
			_ = d.operate(ctx, d.plan(daySpec(release)), (*group.Operation).Update)
			kill()
		}
		saved := d.plan(daySpec(release))
		time.Sleep(minutes(15))
		d.applies++
		if err := d.apply(saved); err != nil {
			return fmt.Errorf("release %d: %w", release, err)
		}
	}
	return nil
}

// look checks the bounds, the floor and the delay, and adds up the costs.
func (d *day) look() {
	servers := d.servers()
	serving, slots := 0, map[string]bool{}
	for _, s := range servers {
		if s.Marks.State == cloud.Ready {
			serving++
			slots[s.Marks.Slot] = true
		}
	}
	now := time.Since(d.start)
	if len(slots) < dayMin || len(servers) > dayMax+2 {
		d.t.Errorf("at %s, %d slots serve, of %d servers", now, len(slots), len(servers))
	}
	if floor := min(d.ready, d.recentNeed()); len(slots) < floor {
		d.t.Errorf("at %s, the slots that serve fell from %d to %d, below the floor of %d", now, d.ready, len(slots), floor)
	}
	size := d.scale().Value.Size
	if size < dayMin || size > dayMax || (size < d.size && time.Since(d.grewAt) < dayDelay) {
		d.t.Errorf("at %s, the size went from %d to %d, %s after it grew", now, d.size, size, time.Since(d.grewAt))
	}
	if size > d.size {
		d.grewAt = time.Now()
	}
	d.ready, d.size = len(slots), size

	// The ideal scaler knows the true load, and its members need no time to start and no rollout.
	need := min(max(membersFor(d.loadNow()), dayMin), dayMax)
	d.idealTime += time.Duration(need) * dayStep
	d.memberTime += time.Duration(len(servers)) * dayStep
	if serving < need {
		d.underCapacity += dayStep
	}
}

// recentNeed is the highest need that a controller was told within the delay, and before the last look.
func (d *day) recentNeed() (need int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.readings = slices.DeleteFunc(d.readings, func(r reading) bool { return time.Since(r.at) > dayDelay })
	for _, r := range d.readings {
		if time.Since(r.at) > dayStep {
			need = max(need, r.need)
		}
	}
	return need
}

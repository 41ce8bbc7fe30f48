package main

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/test/support/harness"
)

const (
	probeInterval = 100 * time.Millisecond
	// serverTimeout ends before TCP would try again, and so reach a server that started later.
	serverTimeout = 900 * time.Millisecond
	// hostTimeout outlasts the stall of 50 logins at once on shared cores. A host whose service is down refuses at once.
	hostTimeout = 10 * time.Second
)

// prober counts the members that answer, and asks no contender or API about them.
// Unlike harness.Prober it keeps a timeline, and its rounds overlap: a deleted
// server times out, which must not hold up the next round.
type prober struct {
	addresses func() ([]string, error)
	port      int
	timeout   time.Duration
	// size is the number of members that should serve.
	size int
}

// round returns the releases that answer.
func (p prober) round(ctx context.Context) ([]string, error) {
	addresses, err := p.addresses()
	if err != nil {
		return nil, err
	}
	answers := make([]string, len(addresses))
	var all sync.WaitGroup
	for i, address := range addresses {
		all.Go(func() { answers[i], _ = harness.Get(ctx, fmt.Sprintf("http://%s:%d/", address, p.port), p.timeout) })
	}
	all.Wait()
	return slices.DeleteFunc(answers, func(answer string) bool { return answer == "" }), ctx.Err()
}

func (p prober) whole(answers []string, release string) bool {
	return slices.Equal(answers, slices.Repeat([]string{release}, p.size))
}

// await waits until the release is all that serves, on every member.
func (p prober) await(ctx context.Context, release string) error {
	return eventually(ctx, fmt.Sprintf("%d members to serve %s", p.size, release), func() (bool, error) {
		answers, err := p.round(ctx)
		return p.whole(answers, release), err
	})
}

// watch probes during a roll, and on until the release serves everywhere: a
// peer may return before that.
func (p prober) watch(ctx context.Context, release string, s *sample, roll func() error) error {
	type round struct {
		at      float64
		answers []string
		err     error
	}
	var rounds []*round
	var probing sync.WaitGroup
	stop, began := make(chan struct{}), time.Now()
	probing.Go(func() {
		for ticks := time.Tick(probeInterval); ; {
			r := &round{at: secondsSince(began)}
			rounds = append(rounds, r)
			probing.Go(func() { r.answers, r.err = p.round(ctx) })
			select {
			case <-ticks:
			case <-stop:
				return
			}
		}
	})
	err := roll()
	if err == nil {
		err = p.await(ctx, release)
	}
	close(stop)
	probing.Wait()
	if err != nil {
		return err
	}

	end := point{secondsSince(began), p.size}
	least := p.size
	for _, r := range rounds {
		if r.err != nil {
			return r.err
		}
		serving := len(r.answers)
		least = min(least, serving)
		if len(s.Serving) == 0 || s.Serving[len(s.Serving)-1].Members != serving {
			s.Serving = append(s.Serving, point{r.at, serving})
		}
		if r.at >= s.Figures[wall] && p.whole(r.answers, release) {
			end.Seconds = r.at
			break
		}
	}
	s.Serving = append(s.Serving, end)
	s.Figures[fewest], s.Figures[settled] = float64(least), end.Seconds
	return nil
}

package rolling

import (
	"context"
	"maps"
	"sync"
	"time"
)

// asker puts the planner's questions to the driver, one batch at a time. Only the run's goroutine calls its methods.
type asker struct {
	runner *Runner
	// changed is signalled when a batch has been answered.
	changed chan struct{}
	// answers are by slot.
	answers map[string]Answer
	// batch is nil while no question is open.
	batch   chan map[string]Answer
	running sync.WaitGroup
}

// ask does nothing while an earlier batch is open, as the planner repeats the questions that still matter.
func (a *asker) ask(ctx context.Context, members []Member) {
	if len(members) == 0 || a.batch != nil {
		return
	}
	batch := make(chan map[string]Answer, 1)
	a.batch = batch
	a.running.Go(func() {
		batch <- a.askAll(ctx, members)
		signal(a.changed)
	})
}

func (a *asker) askAll(ctx context.Context, members []Member) map[string]Answer {
	results := make([]Answer, len(members))
	semaphore := make(chan struct{}, mostQuestions)
	var all sync.WaitGroup
	for i, m := range members {
		semaphore <- struct{}{}
		all.Go(func() {
			last, err := a.runner.Driver.GoesLast(ctx, m, a.runner.Policy.Last)
			results[i] = Answer{Last: last && err == nil, Err: err, At: time.Now(), Fresh: true}
			<-semaphore
		})
	}
	all.Wait()
	answers := map[string]Answer{}
	for i, m := range members {
		answers[m.Slot] = results[i]
		if ctx.Err() == nil {
			a.announce(m, results[i])
		}
	}
	return answers
}

// announce emits an event if the answer changes the member's place in the order.
// It reads a.answers from the batch's goroutine, which is safe, as the run does not write them while a batch is open.
func (a *asker) announce(m Member, answer Answer) {
	switch before := a.answers[m.Slot]; {
	case answer.Err != nil && before.Err == nil:
		a.runner.emit(MemberEvent(m, Warning, "rollout.last gives no answer: "+answer.Err.Error()))
	case answer.Last && !before.Last:
		a.runner.emit(MemberEvent(m, GoesLast, "goes last, as rollout.last says"))
	}
}

// collect returns the answers for one turn. The answers of a batch are fresh in that turn alone.
func (a *asker) collect() map[string]Answer {
	select {
	case fresh := <-a.batch:
		a.batch = nil
		current := maps.Clone(a.answers)
		for slot, answer := range fresh {
			current[slot] = answer
			answer.Fresh = false
			a.answers[slot] = answer
		}
		return current
	default:
		return a.answers
	}
}

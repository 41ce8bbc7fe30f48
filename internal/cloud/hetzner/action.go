package hetzner

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"
	"golang.org/x/time/rate"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
)

// actionWatch is the [cloud.Source] of a group's actions. One request asks for all the actions that are waited for.
type actionWatch struct {
	api     *client
	listing *cloud.Listing
	// polls lets a short run poll quickly, and holds a long run to a quarter of the project's rate limit.
	polls *rate.Limiter

	mu      sync.Mutex
	actions map[int64]schema.Action
}

func newActionWatch(api *client) *actionWatch {
	const pause, quickPolls = 4 * time.Second, 25
	w := &actionWatch{api: api, polls: rate.NewLimiter(rate.Every(pause), quickPolls), actions: map[int64]schema.Action{}}
	w.listing = cloud.NewListing(w)
	w.listing.ShortestPause, w.listing.LongestPause = 100*time.Millisecond, pause
	return w
}

func (*actionWatch) Lagging() bool        { return false }
func (*actionWatch) RetriesLimited() bool { return false }

func isRunning(a schema.Action) bool { return a.Status == "running" }

func (w *actionWatch) List(ctx context.Context, _ bool) (time.Duration, error) {
	const mostIDs = 25
	if err := w.polls.Wait(ctx); err != nil {
		return 0, notTheRelease(err)
	}
	var filter []string
	w.mu.Lock()
	for id, a := range w.actions {
		if isRunning(a) {
			filter = append(filter, "id", idText(id))
		}
	}
	w.mu.Unlock()
	for part := range slices.Chunk(filter, 2*mostIDs) {
		listed, err := list[schema.Action](ctx, w.api, "actions", part...)
		if err != nil {
			return 0, notTheRelease(err)
		}
		w.put(listed)
	}
	return 0, nil
}

// put never takes an action that has ended for one that runs.
func (w *actionWatch) put(actions []schema.Action) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, a := range actions {
		if known, watched := w.actions[a.ID]; !watched || isRunning(known) {
			w.actions[a.ID] = a
		}
	}
}

// await waits until the actions have ended, or one has failed. It makes no request if the write's reply says so already.
func (w *actionWatch) await(ctx context.Context, limit time.Duration, actions []schema.Action, userData string) error {
	w.put(actions)
	var unfinished string
	ended := func() (bool, error) {
		w.mu.Lock()
		defer w.mu.Unlock()
		unfinished = ""
		for _, started := range actions {
			switch a := w.actions[started.ID]; {
			case a.Error != nil:
				message := w.api.withhold(a.Error.Message, userData) + " (" + a.Error.Code + ")"
				return true, &cloud.RequestError{Request: a.Command, Message: message, Code: a.Error.Code, Cause: causeOf(a.Error.Code)}
			case isRunning(a):
				unfinished = a.Command
			}
		}
		return unfinished == "", nil
	}
	if done, err := ended(); done {
		return err
	}
	err := w.listing.Await(ctx, limit, ended)
	if errors.Is(err, cloud.ErrTimedOut) {
		return notTheRelease(fmt.Errorf("the action %s %w after %s", unfinished, err, limit))
	}
	return err
}

// act starts an action on an object, and waits for it. After a lost reply the action is asked for again.
func (g *group) act(ctx context.Context, on ref, action string, body any) error {
	answer, err := g.api.call(ctx, http.MethodPost, on.String()+"/actions/"+action, body)
	if err != nil {
		return notTheRelease(err)
	}
	return notTheRelease(g.actions.await(ctx, cloud.OutageLimit, answer.actions(), ""))
}

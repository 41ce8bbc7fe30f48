package hetzner

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"
	"golang.org/x/time/rate"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/cloud/rest"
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
	w.listing.ShortestPause = 100 * time.Millisecond
	w.listing.LongestPause = pause
	return w
}

func (*actionWatch) Lagging() bool        { return false }
func (*actionWatch) RetriesLimited() bool { return false }

func isRunning(a schema.Action) bool { return a.Status == "running" }

func (w *actionWatch) List(ctx context.Context, _ bool) (time.Duration, error) {
	const mostIDs = 25
	if err := w.polls.Wait(ctx); err != nil {
		return 0, cloud.BlamePlatform(err)
	}
	var running []int64
	w.mu.Lock()
	for id, a := range w.actions {
		if isRunning(a) {
			running = append(running, id)
		}
	}
	w.mu.Unlock()
	for ids := range slices.Chunk(running, mostIDs) {
		var filter []string
		for _, id := range ids {
			filter = append(filter, "id", idText(id))
		}
		listed, err := list[schema.Action](ctx, w.api, "actions", filter...)
		if err != nil {
			return 0, cloud.BlamePlatform(err)
		}
		w.put(listed)
	}
	return 0, nil
}

// put records the actions. An action that is known to have ended stays so, whatever an older reply says.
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
				return true, w.api.actionError(a, userData)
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
	return cloud.IfTimedOut(err, cloud.BlamePlatform(fmt.Errorf("the action %s %w after %s", unfinished, err, limit)))
}

// act starts an action on an object, and waits for it. After a lost reply the action is asked for again.
func (g *group) act(ctx context.Context, on ref, action string, body any) error {
	answer, err := rest.Call(ctx, g.api, http.MethodPost, on.String()+"/actions/"+action, body)
	if err != nil {
		return cloud.BlamePlatform(err)
	}
	return cloud.BlamePlatform(g.actions.await(ctx, cloud.OutageLimit, actionsIn(answer), ""))
}

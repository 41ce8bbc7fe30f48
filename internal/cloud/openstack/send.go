package openstack

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/gophercloud/gophercloud/v2"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/cloud/openstack/auth"
	"terraform.local/rolling/terraform-provider-rolling/internal/retry"
)

// This file sends requests, and decides when to repeat them.

// wrongURLLimit replaces [cloud.OutageLimit] for an endpoint that has only ever answered 404, as a wrong URL does.
const wrongURLLimit = 15 * time.Second

// do makes a request, and repeats it for a bounded time while the object is busy or the service is in trouble.
// Trouble gets a few retries, or a long wait if ctx comes from [cloud.WaitOutOutages].
func (c *client) do(ctx context.Context, r request) error {
	policy := retry.Policy{Pause: 200 * time.Millisecond, MaxPause: 5 * time.Second, Growth: 1.5, Jitter: 0.5}
	outage := cloud.NewOutage(ctx)
	var busySince time.Time
	retries := 0
	return policy.Do(ctx, func() error {
		err := c.sendAndConfirm(ctx, r)
		failure, ok := errors.AsType[*apiError](err)
		switch {
		case !ok:
			return err
		case failure.busy():
			if busySince.IsZero() {
				busySince = time.Now()
			}
			if err := c.checkBusy(ctx, r, failure, time.Since(busySince)); err != nil {
				return err
			}
		case !failure.transient():
			return err
		default:
			if r.tookEffect != nil {
				switch found, lookupErr := r.awaitEffect(ctx, failure); {
				case lookupErr != nil:
					return fmt.Errorf("%w; and whether it took effect is unknown: %w", err, lookupErr)
				case found:
					return nil
				}
			}
			if _, answered := c.answered.Load(r.service); failure.serviceMissing && !answered {
				outage.Limit = wrongURLLimit
			}
			retries++
			waiting := !c.session.RetriesLimited() && outage.KeepWaiting(err)
			if !waiting && retries > c.session.MaxRetries() {
				return err
			}
		}
		return retry.After(min(failure.retryAfter, time.Minute), err)
	})
}

// checkBusy returns an error if there is no point in waiting any longer for a busy object.
func (c *client) checkBusy(ctx context.Context, r request, failure *apiError, waited time.Duration) error {
	const usualUpdate = time.Second
	if waited >= failure.busyLimit() {
		return failure
	}
	if r.service != auth.LoadBalancer || r.method == http.MethodGet || waited < usualUpdate {
		return nil
	}
	// A load balancer in ERROR refuses every write in the same words as a busy one.
	poolID := r.path[2] // Every write goes to /lbaas/pools/ID/members.
	pool, err := c.describePool(ctx, poolID)
	return cmp.Or(err, pool.Failure)
}

// sendAndConfirm trusts a 404 only from a service that otherwise answers (P9).
// A proxy that has lost its route answers 404 to everything.
func (c *client) sendAndConfirm(ctx context.Context, r request) error {
	err := c.send(ctx, r)
	if !hasStatus(err, http.StatusNotFound) || r.trusts404 {
		return err
	}
	// A cloud with no routers has no floating IP API. Every other collection always exists.
	mayBeAbsent := !r.readsCollection() || r.path[0] == "floatingips"
	if mayBeAbsent {
		if err = c.send(ctx, livenessRequests[r.service].where("limit", "1")); err == nil {
			// The service may have come back between the two requests.
			return c.send(ctx, r)
		}
	}
	if failure, ok := errors.AsType[*apiError](err); ok && failure.status == http.StatusNotFound {
		failure.serviceMissing = true
	}
	return err
}

// livenessRequests holds a request that each service answers whenever it works.
var livenessRequests = map[auth.Service]request{
	auth.Compute:      nova.get("servers", "detail"),
	auth.Network:      neutron.get("ports"),
	auth.LoadBalancer: octavia.get("pools"),
	auth.Volume:       cinder.get("volumes", "detail"),
	auth.Image:        glance.get("images"),
}

// awaitEffect reports whether a failed request took effect. It keeps asking while the service may yet carry the request out.
func (r request) awaitEffect(ctx context.Context, failure *apiError) (bool, error) {
	if !failure.mayStillRun() {
		return r.tookEffect(ctx)
	}
	err := cloud.Poll(ctx, cloud.ListingLag, r.tookEffect)
	if errors.Is(err, cloud.ErrTimedOut) {
		return false, nil
	}
	return err == nil, err
}

// send makes the request once.
func (c *client) send(ctx context.Context, r request) error {
	service, err := c.session.Service(r.service)
	if err != nil {
		return err
	}
	if r.service == auth.Compute {
		service.Microversion = cmp.Or(r.microversion, novaVersion)
	}
	if !cloud.IsUrgent(ctx) {
		select {
		case c.inFlight <- struct{}{}:
			defer func() { <-c.inFlight }()
		case <-ctx.Done():
		}
	}
	limited, cancel, err := cloud.BeginRequest(ctx, r.method != http.MethodGet, requestTimeout)
	if err != nil {
		return err
	}
	defer cancel()

	target := service.ServiceURL(cloud.Convert(r.path, url.PathEscape)...)
	if r.versionDocument {
		target = strings.TrimSuffix(target, c.session.ProjectID()+"/")
	}
	if len(r.query) > 0 {
		target += "?" + r.query.Encode()
	}
	options := &gophercloud.RequestOpts{JSONBody: r.body, JSONResponse: r.reply, OkCodes: []int{200, 201, 202, 203, 204}}
	if r.service == auth.Volume && r.microversion != "" {
		options.MoreHeaders = map[string]string{"OpenStack-API-Version": "volume " + r.microversion}
	}
	_, err = service.Request(limited, r.method, target, options) //nolint:bodyclose // gophercloud closes it.
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if err == nil {
		c.answered.Store(r.service, true)
	}
	err = translate(r, err)
	if r.misdirected(err) {
		return fmt.Errorf("%w; %s", err, c.session.EndpointAdvice(r.service))
	}
	return err
}

// misdirected reports an answer that the request's own service would not give.
// Nova, Glance and Cinder answer 300 to a path in a version that they lack.
func (r request) misdirected(err error) bool {
	return hasStatus(err, http.StatusMultipleChoices) || (hasStatus(err, http.StatusNotFound) && r.readsCollection())
}

// readsCollection reports a request for the first page of a top-level collection, such as /ports or /servers/detail.
func (r request) readsCollection() bool {
	collection := len(r.path) == 1 || (len(r.path) == 2 && (r.path[0] == "lbaas" || r.path[1] == "detail"))
	return collection && r.method == http.MethodGet && !r.query.Has("marker")
}

package group

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// This file builds a member in another of the group's zones when the slot's own zone has no room.
// Nothing records the move: a member's zone does not make it due, and each new member tries its own zone first.

// otherZones are the zones to try after the slot's own, in order. A stable slot keeps its zone, and has none.
// The slots of one zone start at different places in the list, so that they spread over the other zones.
func otherZones(shape cloud.Shape, slot int) []string {
	var others []string
	for _, zone := range shape.Zones {
		if zone != shape.Zone(slot) && !slices.Contains(others, zone) {
			others = append(others, zone)
		}
	}
	if shape.Stable || len(others) == 0 {
		return nil
	}
	first := slot / len(shape.Zones) % len(others)
	return slices.Concat(others[first:], others[:first])
}

// zonesToTry begins with the slot's own zone, which is "" if the shape has no zones.
func (j *job) zonesToTry() []string {
	slot := slotIndex(j.member.Slot)
	return append([]string{j.template.Shape.Zone(slot)}, otherZones(j.template.Shape, slot)...)
}

// build gives the steps that create the member's server, and wait until the server runs.
func (j *job) build() []rolling.Step {
	b := &builder{job: j, zones: j.zonesToTry()}
	return slices.Concat(j.step("create the server", b.create), j.step("wait for the server", b.awaitServer))
}

// builder tries one zone after another.
type builder struct {
	*job
	// zones begins with the slot's own zone, and attempt is the position of the zone that is being tried.
	zones   []string
	attempt int
}

// create asks for the server until a zone accepts the request.
func (b *builder) create(ctx context.Context) error {
	err := b.createServer(ctx)
	if !b.mayMoveOn(err) {
		return b.withZonesTried(err)
	}
	return b.createInNextZone(ctx)
}

// awaitServer also moves on, as a cloud may accept a request and then find no room.
func (b *builder) awaitServer(ctx context.Context) error {
	err := b.bootUntilGivenUp(ctx)
	for b.mayMoveOn(err) {
		if err := b.createInNextZone(ctx); err != nil {
			return err
		}
		err = b.bootUntilGivenUp(ctx)
	}
	if err == nil && b.attempt > 0 {
		b.log.Warn("A zone has no room", fmt.Sprintf("Members that belong in %s were built in another of the group's zones. "+
			"Each stays there until it is next replaced.", b.zones[0]))
	}
	return b.withZonesTried(err)
}

func (j *job) bootUntilGivenUp(ctx context.Context) error {
	return rolling.UntilGivenUp(ctx, func(ctx context.Context) error { return j.servers.AwaitBoot(ctx, j.spec()) })
}

// lacksRoom is false for a quota, which holds in every zone.
func lacksRoom(err error) bool {
	return errors.Is(err, cloud.ErrNoHost) && !errors.Is(err, cloud.ErrQuota)
}

func (b *builder) mayMoveOn(err error) bool { return lacksRoom(err) && b.attempt+1 < len(b.zones) }

func (b *builder) withZonesTried(err error) error {
	if !lacksRoom(err) || b.attempt == 0 {
		return err
	}
	return fmt.Errorf("none of the zones %s has room: %w", strings.Join(b.zones, ", "), err)
}

func (b *builder) createInNextZone(ctx context.Context) error {
	if err := b.deleteFailedServer(ctx); err != nil {
		// The release has had no try yet (P11).
		err = fmt.Errorf("%s has no room, and the failed server could not be deleted: %w", b.zones[b.attempt], err)
		return rolling.Classify(err, rolling.ErrPlatform)
	}
	full, next := b.zones[b.attempt], b.zones[b.attempt+1]
	b.attempt++
	b.otherZone = next
	b.log.Events(rolling.MemberEvent(b.member, rolling.Warning, full+" has no room, so the member is built in "+next))
	return b.create(ctx)
}

// deleteFailedServer returns once the server no longer counts against the ceiling (P2).
func (b *builder) deleteFailedServer(ctx context.Context) error {
	// A create that has failed may have left a server all the same.
	if err := b.servers.Listing().Reload(ctx); err != nil || b.current().Server == nil {
		return err
	}
	if err := b.servers.Delete(ctx, b.spec()); err != nil {
		return err
	}
	return b.servers.AwaitDeletion(ctx, b.spec())
}

package openstack

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"time"
)

func (j *job) userData() []byte {
	if script, unsealed := j.Scripts[j.member.Revision]; unsealed && j.template.Shape.WriteOnly() {
		return script
	}
	if j.template.Shape.WriteOnly() {
		return j.WriteOnlyUserData
	}
	return j.template.Shape.UserData
}

// unseen are the forms of the user data that the cloud's messages could echo.
func (j *job) unseen() []string {
	return []string{base64.StdEncoding.EncodeToString(j.userData()), string(j.userData())}
}

// marks are the metadata that make a server this member.
func (j *job) marks(ports int) map[string]string {
	marks := map[string]string{
		keyFormat: marksFormat, keyOwner: j.Owner, keyGroup: j.template.Shape.Name,
		keySlot: j.member.Slot, keyMember: j.member.ID, keyRevision: j.member.Revision,
		keyPorts: strconv.Itoa(ports),
	}
	if value, given := j.Identities.Triggers[j.member.Slot]; given {
		marks[keyTrigger] = triggerMark(value, given)
	}
	if j.Store != "" {
		marks[keyStore] = j.Store
	}
	if len(j.userData()) > 0 {
		marks[keyScript] = "1"
	}
	if f := j.template.Shape.FloatingIP; f != nil {
		marks[keyFloating] = "1"
		if f.Supplied {
			marks[keyFloating] = supplied
		}
	}
	setLong(marks, keyCheck, encodeCheck(j.template.Check))
	return marks
}

func (j *job) serverRequest() request {
	shape, ports := j.template.Shape, j.parts().ports
	metadata := j.marks(len(ports))
	metadata[keyState], metadata[keyImage] = stateStarting, j.template.Resolved.ImageID
	setLong(metadata, keyPools, encodePools(j.settings.Pools))
	setLong(metadata, keyLabels, j.settings.fingerprints())
	maps.DeleteFunc(metadata, func(_, value string) bool { return value == "" })
	maps.Copy(metadata, j.settings.Metadata)

	networks := make([]object, len(ports))
	for i, p := range ports {
		networks[i] = object{"port": p.ID}
	}
	fields := object{
		"name": j.member.Name, "flavorRef": j.template.Resolved.FlavorID, "networks": networks, "metadata": metadata,
		"tags": append([]string{ownerTag(j.Owner), nameTag(shape.Name)}, j.settings.Tags...),
	}
	setIf(fields, "availability_zone", j.zone())
	setIf(fields, "key_name", shape.KeyPair)
	setIf(fields, "config_drive", shape.ConfigDrive)
	setIf(fields, "user_data", base64.StdEncoding.EncodeToString(j.userData()))
	if !shape.bootsFromVolume() {
		fields["imageRef"] = j.template.Resolved.ImageID
	}
	if devices := j.blockDevices(); len(devices) > 0 {
		fields["block_device_mapping_v2"] = devices
	}
	body := object{"server": fields}
	if len(shape.Hints) > 0 {
		body["os:scheduler_hints"] = shape.Hints
	}
	r := nova(http.MethodPost, "servers").with(body)
	r.unseen = j.unseen()
	if slices.ContainsFunc(shape.BlockDevices, func(d BlockDevice) bool { return d.VolumeType != "" }) {
		r.microversion = "2.67"
	}
	return r
}

func setIf[T comparable](fields object, name string, value T) {
	if value != *new(T) {
		fields[name] = value
	}
}

func (j *job) createServer(ctx context.Context) error {
	var reply struct{ Server server }
	found := false
	err := j.cloud.create(ctx, j.serverRequest().into(&reply), func(ctx context.Context) (bool, error) {
		err := j.fleet.refresh(ctx, time.Now())
		found = j.parts().server != nil
		return found, err
	})
	if err != nil || found {
		return err
	}
	// The reply holds little but the id, and the next listing fills in the rest.
	created := server{ID: reply.Server.ID, Name: j.member.Name, Status: statusBuild, Metadata: j.marks(0), Tags: []string{ownerTag(j.Owner)}}
	j.fleet.edit(func() { j.fleet.servers.put(created) })
	return nil
}

var errServerGone = errors.New("the server was deleted")

// fault is why a server cannot become healthy, if that is certain.
func (j *job) fault(s *server) error {
	switch {
	case s == nil || s.deleting():
		return errServerGone
	case s.Status == statusError:
		return faultError{withhold(s.Fault.Message, j.unseen()...)}
	case s.stopped():
		return fmt.Errorf("the server is %s", s.Status)
	default:
		return nil
	}
}

// awaitBoot asks for a failed server by id: a listing has no fault for one that
// Nova never scheduled, as that is in another cell's database.
func (j *job) awaitBoot(ctx context.Context) error {
	const faultTime = 5 * time.Second
	err := j.awaitBuild(ctx)
	if s := j.parts().server; err != nil && s != nil && s.Status == statusError && s.Fault.Message == "" {
		_ = poll(ctx, faultTime, func(ctx context.Context) (bool, error) {
			shown, unseen := j.cloud.server(ctx, s.ID)
			if shown != nil {
				err = cmp.Or(j.fault(shown), err)
			}
			return shown == nil || shown.Fault.Message != "", unseen
		})
	}
	return err
}

func (j *job) awaitBuild(ctx context.Context) error {
	s := j.parts().server
	if err := j.fault(s); err != nil || s.running() {
		return err
	}
	status := s.Status
	err := j.fleet.await(ctx, s.ID, j.BootTimeout, func(s *server) (bool, error) {
		if err := j.fault(s); err != nil {
			return false, err
		}
		status = s.Status
		return s.running(), nil
	})
	if errors.Is(err, errTimedOut) {
		return fmt.Errorf("the server is still in %s after %s (health.timeout): %w", status, j.BootTimeout, err)
	}
	return err
}

// writeMetadata merges the changes into the server's metadata, in one call.
func (j *job) writeMetadata(ctx context.Context, changes map[string]string) error {
	s := j.parts().server
	if s == nil {
		return errServerGone
	}
	maps.DeleteFunc(changes, func(key, value string) bool {
		has, ok := s.Metadata[key]
		return has == value && (ok || isMark(key))
	})
	if len(changes) == 0 {
		return nil
	}
	if err := j.cloud.do(ctx, nova(http.MethodPost, "servers", s.ID, "metadata").with(object{"metadata": changes})); err != nil {
		return err
	}
	j.fleet.amend(s.ID, func(s *server) { maps.Copy(s.Metadata, changes) })
	return nil
}

func (j *job) markReady(ctx context.Context) error {
	return j.writeMetadata(ctx, map[string]string{
		keyState: stateReady, keyReadyAt: time.Now().UTC().Format(time.RFC3339Nano), keyProven: j.settings.proof(),
	})
}

func (j *job) markProven(ctx context.Context) error {
	return j.writeMetadata(ctx, map[string]string{keyProven: j.settings.proof()})
}

// marker sets the state mark. Nova refuses that in BUILD and ERROR, where the
// status already says that the member is not ready.
func (j *job) marker(state string) func(context.Context) error {
	return func(ctx context.Context) error {
		if s := j.parts().server; s == nil || s.Status == statusBuild || s.Status == statusError {
			return nil
		}
		return ignoreNotFound(j.writeMetadata(ctx, map[string]string{keyState: state}))
	}
}

func (j *job) stopServer(ctx context.Context) error {
	s := j.parts().server
	if s == nil || !s.running() {
		return nil
	}
	err := j.cloud.do(ctx, nova(http.MethodPost, "servers", s.ID, "action").with(object{"os-stop": nil}))
	// A conflict says that it has stopped already, as after a lost reply.
	if err != nil && !hasStatus(err, http.StatusConflict, http.StatusNotFound) {
		return err
	}
	refusal := err
	err = j.fleet.await(ctx, s.ID, patience, func(s *server) (bool, error) {
		if s != nil && s.running() && s.Task == "" && refusal != nil {
			return false, refusal
		}
		return s == nil || s.stopped() || s.deleting(), nil
	})
	return wrapIf(err, "server %s has not stopped", s.ID)
}

func (j *job) deleteServer(ctx context.Context) error {
	s := j.parts().server
	if s == nil {
		return nil
	}
	j.disconnect()
	return j.fleet.deleteServer(ctx, s.ID)
}

// deleteServer returns once the server is gone, as until then it counts against
// the ceiling and holds its ports.
func (v *inventory) deleteServer(ctx context.Context, id string) error {
	// Nova can drop a delete, as when it comes during the build.
	const repeatAfter = 30 * time.Second
	request, sentAt := nova(http.MethodDelete, "servers", id), time.Now()
	if err := v.cloud.remove(ctx, request); err != nil {
		return err
	}
	err := v.await(ctx, id, patience, func(s *server) (bool, error) {
		if s == nil || s.deleting() || time.Since(sentAt) < repeatAfter {
			return s == nil, nil
		}
		sentAt = time.Now()
		return false, v.cloud.remove(ctx, request)
	})
	return wrapIf(err, "server %s is still there", id)
}

// amend applies a change that the cloud has accepted.
func (v *inventory) amend(id string, change func(*server)) {
	v.edit(func() {
		if s, ok := v.servers.items[id]; ok {
			s.Metadata = maps.Clone(s.Metadata)
			change(&s)
			v.servers.put(s)
		}
	})
}

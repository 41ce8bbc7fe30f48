package openstack

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// This file creates a member's server, and waits for the boot.

// secrets are the forms of the user data that the cloud's messages could echo.
func (j *job) secrets() []string {
	return []string{base64.StdEncoding.EncodeToString(j.member.UserData), string(j.member.UserData)}
}

// newMetadata are the metadata that make a server this member. Besides the
// marks, the metadata say what the server must have to be whole: its ports and its floating IP.
func (j *job) newMetadata(marks cloud.Marks, ports int) map[string]string {
	metadata := encodeMarks(cloud.Marks{}, marks)
	metadata[keyFormat] = marksFormat
	metadata[keyPorts] = strconv.Itoa(ports)
	if f := j.shape.FloatingIP; f != nil {
		metadata[keyFloating] = "1"
		if f.Supplied {
			metadata[keyFloating] = supplied
		}
	}
	return metadata
}

func (j *job) serverRequest(marks cloud.Marks) request {
	ports := j.parts().ports
	metadata := j.newMetadata(marks, len(ports))
	maps.DeleteFunc(metadata, func(_, value string) bool { return value == "" })
	maps.Copy(metadata, j.settings.Metadata)

	networks := make([]object, len(ports))
	for i, p := range ports {
		networks[i] = object{"port": p.ID}
	}
	fields := object{
		"name":      j.member.Name,
		"flavorRef": j.resolved.FlavorID,
		"networks":  networks,
		"metadata":  metadata,
		"tags":      append([]string{ownerTag(j.Owner), nameTag(j.shape.Name)}, j.settings.Tags...),
	}
	setIf(fields, "availability_zone", j.zone())
	setIf(fields, "key_name", j.shape.KeyPair)
	setIf(fields, "config_drive", j.shape.ConfigDrive)
	setIf(fields, "user_data", base64.StdEncoding.EncodeToString(j.member.UserData))
	if !j.shape.BootsFromVolume() {
		fields["imageRef"] = j.resolved.ImageID
	}
	if devices := j.blockDevices(); len(devices) > 0 {
		fields["block_device_mapping_v2"] = devices
	}
	body := object{"server": fields}
	if len(j.shape.Hints) > 0 {
		body["os:scheduler_hints"] = j.shape.Hints
	}
	r := nova.post("servers")
	r.body = body
	r.secrets = j.secrets()
	return r
}

// zone is the zone that a stable slot has kept, or else the zone that the template assigns to the slot.
func (j *job) zone() string {
	assigned := j.member.Zone()
	access := j.parts().accessPort()
	// An assigned "zone:host" is more exact than the kept zone.
	if access != nil && access.Mark.zone != "" && !strings.HasPrefix(assigned, access.Mark.zone+":") {
		return access.Mark.zone
	}
	return assigned
}

// blockDevices lists the server's disks. The list is empty if the server has only its image.
func (j *job) blockDevices() []object {
	var devices []object
	for _, d := range j.shape.BlockDevices {
		if d.Source == "image" && d.UUID == "" {
			d.UUID = j.resolved.ImageID
		}
		devices = append(devices, blockDevice(d))
	}
	// Attaching at boot puts the volume there before the script runs.
	for _, id := range j.member.VolumeIDs {
		data := cloud.BlockDevice{Source: "volume", Destination: "volume", UUID: id, BootIndex: -1, Keep: true}
		devices = append(devices, blockDevice(data))
	}
	hasRoot := slices.ContainsFunc(j.shape.BlockDevices, func(d cloud.BlockDevice) bool { return d.BootIndex == 0 })
	if len(devices) > 0 && !hasRoot {
		root := blockDevice(cloud.BlockDevice{Source: "image", Destination: "local", UUID: j.resolved.ImageID})
		devices = append([]object{root}, devices...)
	}
	return devices
}

func blockDevice(d cloud.BlockDevice) object {
	device := object{
		"source_type":           d.Source,
		"destination_type":      d.Destination,
		"boot_index":            d.BootIndex,
		"delete_on_termination": !d.Keep,
	}
	setIf(device, "uuid", d.UUID)
	setIf(device, "volume_size", d.Size)
	setIf(device, "volume_type", d.VolumeType)
	setIf(device, "guest_format", d.GuestFormat)
	setIf(device, "device_type", d.DeviceType)
	setIf(device, "disk_bus", d.DiskBus)
	return device
}

func (g *group) Create(ctx context.Context, m cloud.MemberSpec, marks cloud.Marks) error {
	j := g.job(m)
	var reply struct{ Server server }
	request := j.serverRequest(marks).into(&reply)
	var err error
	if request.microversion, err = j.api.microversionForBoot(ctx); err != nil {
		return err
	}
	found := false
	request.tookEffect = func(ctx context.Context) (bool, error) {
		// A bound port names its server, even where Nova's listing lags.
		err := j.inventory.listing.Reload(ctx)
		found = j.parts().server != nil
		return found, err
	}
	if err := j.api.do(ctx, request); err != nil || found {
		return err
	}
	// The reply holds little but the id, and the next listing fills in the rest.
	// Until then the server has only the marks that say which member it is.
	marks.State, marks.Image, marks.Pools, marks.LabelFingerprints = "", "", nil, ""
	created := server{
		ID:       reply.Server.ID,
		Name:     m.Name,
		Status:   statusBuild,
		Metadata: j.newMetadata(marks, 0),
		Tags:     []string{ownerTag(j.Owner)},
	}
	j.inventory.locked(func() { j.inventory.servers.Put(created) })
	return nil
}

func (g *group) Fault(m cloud.MemberSpec) error {
	j := g.job(m)
	return j.fault(j.parts().server)
}

// fault is why a server that we have not proven yet cannot become healthy.
func (j *job) fault(s *server) error {
	switch {
	case s == nil || s.deleting():
		return cloud.ErrServerGone
	case s.Status == statusError:
		return faultError{cloud.Withhold(s.Fault.Message, j.secrets()...)}
	case s.statusClaim() != rolling.Running:
		return fmt.Errorf("the server is %s", s.Status)
	default:
		return nil
	}
}

// AwaitBoot reads a failed server by id to learn the fault. If Nova never scheduled
// the server, the fault is in another cell's database, and listings lack it.
func (g *group) AwaitBoot(ctx context.Context, m cloud.MemberSpec) error {
	j := g.job(m)
	const faultTime = 5 * time.Second
	err := j.awaitBuild(ctx)
	if err == nil {
		return j.awaitAddresses(ctx)
	}
	if s := j.parts().server; s != nil && s.Status == statusError && s.Fault.Message == "" {
		_ = cloud.Poll(ctx, faultTime, func(ctx context.Context) (bool, error) {
			shown, readErr := j.api.server(ctx, s.ID)
			if shown != nil {
				err = cmp.Or(j.fault(shown), err)
			}
			return shown == nil || shown.Fault.Message != "", readErr
		})
	}
	return err
}

func (j *job) awaitBuild(ctx context.Context) error {
	s := j.parts().server
	if err := j.fault(s); err != nil || s.statusIsUp() {
		return err
	}
	status := s.Status
	err := j.inventory.await(ctx, s.ID, j.BootTimeout, func(s *server) (bool, error) {
		if err := j.fault(s); err != nil {
			return false, err
		}
		status = s.Status
		return s.statusIsUp(), nil
	})
	if errors.Is(err, cloud.ErrTimedOut) {
		return fmt.Errorf("the server is still in %s after %s (health.timeout): %w", status, j.BootTimeout, err)
	}
	return err
}

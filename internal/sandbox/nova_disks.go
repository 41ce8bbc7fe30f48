package sandbox

import "slices"

const (
	sourceImage  = "image"
	sourceVolume = "volume"
	sourceBlank  = "blank"
)

type diskInput struct {
	Source              string `json:"source_type"`
	Destination         string `json:"destination_type"`
	UUID                string
	BootIndex           *int   `json:"boot_index"`
	Size                int    `json:"volume_size"`
	VolumeType          string `json:"volume_type"`
	DeleteOnTermination bool   `json:"delete_on_termination"`
	// Nova passes these to the hypervisor, where nothing can observe them.
	DeviceName  string `json:"device_name"`
	DeviceType  string `json:"device_type"`
	DiskBus     string `json:"disk_bus"`
	GuestFormat string `json:"guest_format"`
}

// disk is one block device mapping of a server.
type disk struct {
	diskInput
	image *image
	// volume is nil for a local disk, and until Nova has made it.
	volume *volume
}

func (d *disk) boots() bool { return d.BootIndex != nil && *d.BootIndex == 0 }

// resolveDisks checks the mappings and finds the image that the server boots.
func (s *Sandbox) resolveDisks(c *call, in serverInput, srv *server) *reply {
	if in.ImageRef != "" {
		var refusal *reply
		if srv.image, refusal = s.bootableImage(in.ImageRef); refusal != nil {
			return refusal
		}
	}
	boot := srv.image
	for _, wanted := range in.Disks {
		d, refusal := s.resolveDisk(c, wanted)
		if refusal != nil {
			return refusal
		}
		if d.boots() {
			if slices.ContainsFunc(srv.disks, (*disk).boots) || (srv.image != nil && d.Destination == sourceVolume && d.image == nil) {
				return badRequest("Block Device Mapping is Invalid: Boot sequence for the instance and image/block device mapping combination is not valid.")
			}
			if d.image == nil {
				return badRequest("Block Device %s is not bootable.", d.UUID)
			}
			boot = d.image
		}
		srv.disks = append(srv.disks, d)
	}
	if boot == nil {
		if len(in.Disks) == 0 {
			return badRequest("Missing imageRef attribute")
		}
		return badRequest("Block Device Mapping is Invalid: Boot sequence for the instance and image/block device mapping combination is not valid.")
	}
	srv.bootImage = boot
	srv.guest.Install(boot.behaviour)
	return nil
}

func (s *Sandbox) bootableImage(id string) (*image, *reply) {
	img := s.images[id]
	switch {
	case img == nil:
		return nil, badRequest("Image %s could not be found.", id)
	case img.deactivated:
		return nil, badRequest("Image %s is not active.", id)
	}
	return img, nil
}

func (s *Sandbox) resolveDisk(c *call, in diskInput) (*disk, *reply) {
	d := &disk{diskInput: in}
	if in.VolumeType != "" && c.microversion < sinceVolumeType {
		return nil, unexpectedProperty("block_device_mapping_v2", "volume_type")
	}
	if in.VolumeType != "" && !slices.Contains(volumeTypes, in.VolumeType) {
		return nil, badRequest("Volume type %s could not be found.", in.VolumeType)
	}
	switch in.Source {
	case sourceVolume:
		v, ok := find(s.volumes, c.project, in.UUID)
		if !ok {
			return nil, badRequest("Block Device Mapping is Invalid: failed to get volume %s.", in.UUID)
		}
		if v.multiattach && c.microversion < sinceMultiattach {
			return nil, badRequest("Multiattach volumes are only supported starting with compute API version 2.60.")
		}
		shareable := v.multiattach && (v.status == volumeInUse || v.status == volumeReserved)
		if v.status != volumeAvailable && !shareable {
			return nil, badRequest("Invalid volume: Volume %s status must be available or downloading to reserve, but the current status is %s.", v.id, v.status)
		}
		d.Destination = sourceVolume
		d.volume = v
		d.image = v.image
		return d, nil
	case sourceImage:
		d.image = s.images[in.UUID]
		if d.image == nil {
			return nil, badRequest("Block Device Mapping is Invalid: failed to get image %s.", in.UUID)
		}
		if d.image.deactivated {
			return nil, badRequest("Image %s is not active.", in.UUID)
		}
	case sourceBlank:
	default:
		return nil, badRequest("Block Device Mapping is Invalid: the sandbox has no source_type '%s'.", in.Source)
	}
	if in.Destination == sourceVolume && in.Size < 1 {
		return nil, badRequest("Block Device Mapping is Invalid: a mapping with destination_type 'volume' needs a non-zero volume_size.")
	}
	return d, nil
}

func (srv *server) reserveDisks() {
	for _, d := range srv.disks {
		if d.volume != nil {
			d.volume.reserve(srv)
		}
	}
}

// attachDisks makes the missing volumes. Like Nova's, they carry no name or
// metadata, so nothing but their server leads to them.
func (s *Sandbox) attachDisks(srv *server) *reply {
	for _, d := range srv.disks {
		if d.Destination != sourceVolume {
			continue
		}
		if d.volume == nil {
			if refusal := s.volumeQuota(srv.project); refusal != nil {
				return refusal
			}
			d.volume = s.addVolume(srv.project, volumeInput{Size: d.Size, Zone: srv.zone, Type: d.VolumeType}, d.image)
		}
		d.volume.attach(srv)
	}
	return nil
}

func (srv *server) detachDisks() {
	for _, d := range srv.disks {
		if d.volume != nil {
			d.volume.release(srv)
		}
	}
}

func (s *Sandbox) releaseDisks(srv *server) {
	srv.detachDisks()
	for _, d := range srv.disks {
		if d.DeleteOnTermination && d.volume != nil && d.volume.holder() == nil {
			delete(s.volumes, d.volume.id)
		}
	}
}

func (srv *server) volumesView() []doc {
	views := []doc{}
	for _, d := range srv.disks {
		if d.volume != nil {
			views = append(views, doc{"id": d.volume.id, "delete_on_termination": d.DeleteOnTermination})
		}
	}
	return views
}

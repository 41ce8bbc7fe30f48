package cloud

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/report"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// Volume is a data volume as the cloud shows it.
type Volume struct {
	ID string
	// Slot and Block are the volume's marks. Block is the position of its data_volume block, in decimal.
	Slot, Block string
	// Size is in the unit of [DataVolume.Size]. It is 0 for a volume with no limit.
	Size int
	// Users holds the id or the name of each server that has the volume.
	Users []string
}

// VolumeResizer is a cloud's part of [GrowVolume].
type VolumeResizer interface {
	// ReadVolume gives nil if there is no such volume.
	ReadVolume(ctx context.Context, id string) (*Volume, error)
	// ResizeVolume asks for a larger size, and need not wait for it.
	ResizeVolume(ctx context.Context, id string, size int) error
}

// GrowVolume returns once the volume has at least the size. Its failure says nothing about a release (P11).
func GrowVolume(ctx context.Context, backend VolumeResizer, id string, size int) error {
	isLargeEnough := func(ctx context.Context) (bool, error) {
		v, err := backend.ReadVolume(ctx, id)
		if v == nil {
			return false, cmp.Or(err, errors.New("the volume does not exist"))
		}
		return v.Size == 0 || v.Size >= size, err
	}
	done, err := isLargeEnough(ctx)
	if !done && err == nil {
		limit := OutageLimit
		refusal := backend.ResizeVolume(ctx, id, size)
		if refusal != nil {
			// A cloud also refuses the repeat of a request whose reply was lost (P4).
			limit = ListingLag
		}
		if err = Poll(ctx, limit, isLargeEnough); err != nil {
			err = cmp.Or(refusal, err)
		}
	}
	if err != nil {
		return rolling.Classify(fmt.Errorf("growing volume %s to %d GB: %w", id, size, err), rolling.ErrPlatform)
	}
	return nil
}

// VolumeBackend is a cloud's part of [StableVolumes].
type VolumeBackend interface {
	VolumeResizer
	Members() []*Member
	// MarkedVolumes lists the volumes that have the group's owner mark.
	MarkedVolumes(ctx context.Context) ([]Volume, error)
	// CreateVolume makes the slot's volume for a block, with its marks. A lost reply makes no duplicate (P4).
	CreateVolume(ctx context.Context, m MemberSpec, block int) (id string, err error)
	// DeleteVolume succeeds for a volume that is gone.
	DeleteVolume(ctx context.Context, id string) error
}

// Mounts is a [VolumeBackend] whose servers show which block each attached volume is for.
type Mounts interface {
	// Mounted gives the id of the volume that the member's server has for the block, or "".
	Mounted(memberID string, block DataVolume) string
}

// StableVolumes implements [Volumes]. A slot gets a new volume only if it never had one, or if a read shows that its volume is gone (P10).
type StableVolumes struct {
	// DetachTime is how long a volume may stay attached after its server has left the listing.
	DetachTime time.Duration

	group   *Group
	wording Wording
	backend VolumeBackend

	mu       sync.Mutex
	recorded SlotVolumes
}

// NewStableVolumes makes no request.
func NewStableVolumes(group *Group, wording Wording, backend VolumeBackend) *StableVolumes {
	return &StableVolumes{group: group, wording: wording, backend: backend, recorded: group.Volumes}
}

// SlotVolumes is as in [Volumes].
func (s *StableVolumes) SlotVolumes() SlotVolumes {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.recorded
}

func (s *StableVolumes) record(slot string, block int, id string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.recorded = s.recorded.With(slot, block, id)
}

func (s *StableVolumes) mounted(m *Member, block DataVolume) string {
	if mounts, offered := s.backend.(Mounts); offered {
		return mounts.Mounted(m.ID, block)
	}
	return ""
}

// marked lists the group's volumes once, and only if the result is called.
func (s *StableVolumes) marked(ctx context.Context) func() ([]Volume, error) {
	return sync.OnceValues(func() ([]Volume, error) { return s.backend.MarkedVolumes(ctx) })
}

func volumesOf(marked []Volume, slot string, block int) []Volume {
	return Filter(marked, func(v Volume) bool { return v.Slot == slot && v.Block == strconv.Itoa(block) })
}

// LearnVolumes is as in [Volumes]. It makes a request only for a member that has a volume which is not recorded.
func (s *StableVolumes) LearnVolumes(ctx context.Context) error {
	marked := s.marked(ctx)
	for _, m := range s.backend.Members() {
		shape, _ := s.group.ShapeOf(m.Revision)
		for n, block := range shape.DataVolumes {
			if block.Supplied || len(m.Volumes) == 0 {
				continue
			}
			if id := s.mounted(m, block); id != "" {
				s.record(m.Slot, n, id)
			}
			if ItemAt(s.SlotVolumes()[m.Slot], n) != "" {
				continue
			}
			volumes, err := marked()
			if err != nil {
				return err
			}
			for _, v := range volumesOf(volumes, m.Slot, n) {
				if slices.Contains(m.Volumes, v.ID) {
					s.record(m.Slot, n, v.ID)
				}
			}
		}
	}
	return nil
}

// locate returns the volume that holds the slot's data, or nil if a new volume may be made.
func (s *StableVolumes) locate(ctx context.Context, m MemberSpec, n int, marked func() ([]Volume, error)) (*Volume, error) {
	block := m.Template.Shape.DataVolumes[n]
	// What the slot's server has mounted comes first: the volume may have been renamed, or have lost its marks.
	var required string
	recorded := ItemAt(s.SlotVolumes()[m.Slot], n)
	for _, member := range s.inSlot(m.Slot) {
		required = cmp.Or(required, s.mounted(member, block))
		// A 404 does not prove that a volume is gone while a server has it (P9).
		if slices.Contains(member.Volumes, recorded) {
			required = cmp.Or(required, recorded)
		}
	}
	if block.Supplied {
		required = m.VolumeID(n)
	}
	if id := cmp.Or(required, recorded); id != "" {
		if v, err := s.backend.ReadVolume(ctx, id); v != nil || err != nil {
			return v, err
		}
	}
	if required != "" {
		return nil, s.at(n).Errorf("Slot %s needs the volume %s, which does not exist. Check the id, or restore the volume.", m.Slot, required)
	}
	volumes, err := marked()
	switch volumes = volumesOf(volumes, m.Slot, n); {
	case err != nil || len(volumes) == 0:
		return nil, err
	case len(volumes) > 1:
		return nil, s.at(n).Errorf("The volumes %s and %s are both marked as slot %s's. Delete the empty one.",
			volumes[0].ID, volumes[1].ID, m.Slot)
	default:
		return &volumes[0], nil
	}
}

func (s *StableVolumes) at(block int) report.Attribute {
	return report.At(s.wording.Block, "data_volume", block)
}

func (s *StableVolumes) inSlot(slot string) []*Member {
	return Filter(s.backend.Members(), func(m *Member) bool { return m.Server != nil && m.Slot == slot })
}

// check refuses a volume that a server of another slot has. A nil volume passes.
func (s *StableVolumes) check(m MemberSpec, n int, v *Volume) error {
	if v == nil {
		return nil
	}
	for _, user := range v.Users {
		if !slices.ContainsFunc(s.inSlot(m.Slot), func(own *Member) bool { return user == own.ServerID || user == own.Name }) {
			return s.at(n).Errorf("Slot %s needs the volume %s, which %s has. Detach it there first.", m.Slot, v.ID, user)
		}
	}
	return nil
}

// CheckVolumes is as in [Volumes].
func (s *StableVolumes) CheckVolumes(ctx context.Context, t Template, slots []string) error {
	marked := s.marked(ctx)
	var problems Problems
	for _, m := range s.group.NextMembers(t, slots) {
		for n := range t.Shape.DataVolumes {
			v, err := s.locate(ctx, m, n, marked)
			if IsPassing(err) {
				return err
			}
			problems.Add(cmp.Or(err, s.check(m, n, v)))
		}
	}
	return problems.Err()
}

// SecureVolumes is as in [Volumes].
func (s *StableVolumes) SecureVolumes(ctx context.Context, next MemberSpec, _ string) error {
	_, err := s.provide(ctx, next, 0)
	return err
}

// PrepareVolumes is as in [Volumes].
func (s *StableVolumes) PrepareVolumes(ctx context.Context, m MemberSpec) ([]string, error) {
	return s.provide(ctx, m, s.DetachTime)
}

// GrowVolumes is as in [Volumes].
func (s *StableVolumes) GrowVolumes(ctx context.Context, m MemberSpec) error {
	_, err := s.provide(ctx, m, 0)
	return err
}

func (s *StableVolumes) provide(ctx context.Context, m MemberSpec, detachTime time.Duration) (ids []string, err error) {
	for n, block := range m.Template.Shape.DataVolumes {
		var v *Volume
		err := Poll(ctx, detachTime, func(ctx context.Context) (free bool, err error) {
			v, err = s.locate(ctx, m, n, s.marked(ctx))
			return v == nil || len(v.Users) == 0, err
		})
		if err == nil || errors.Is(err, ErrTimedOut) {
			err = s.check(m, n, v)
		}
		if err != nil {
			return nil, rolling.Classify(err, rolling.ErrPlatform)
		}
		if v == nil {
			if lost := ItemAt(s.SlotVolumes()[m.Slot], n); lost != "" {
				s.group.Warn("A slot gets a new, empty volume", fmt.Sprintf("The volume %s of slot %s was deleted.", lost, m.Slot))
			}
			v = &Volume{}
			if v.ID, err = s.backend.CreateVolume(ctx, m, n); err != nil {
				return nil, err
			}
		}
		if !block.Supplied {
			s.record(m.Slot, n, v.ID)
		}
		if v.Size > 0 && v.Size < block.Size {
			if err := GrowVolume(ctx, s.backend, v.ID, block.Size); err != nil {
				return nil, err
			}
		}
		ids = append(ids, v.ID)
	}
	return ids, nil
}

// DisposeOfVolumes is as in [Volumes].
func (s *StableVolumes) DisposeOfVolumes(ctx context.Context, toDelete []bool) (kept []string, err error) {
	marked, err := s.backend.MarkedVolumes(ctx)
	errs := []error{err}
	slices.SortFunc(marked, func(a, b Volume) int { return cmp.Compare(a.ID, b.ID) })
	for _, v := range marked {
		if block, err := strconv.Atoi(v.Block); err == nil && ItemAt(toDelete, block) {
			errs = append(errs, s.backend.DeleteVolume(ctx, v.ID))
		} else {
			kept = append(kept, fmt.Sprintf("%s (slot %s)", v.ID, v.Slot))
		}
	}
	return kept, errors.Join(errs...)
}

var sizePattern = regexp.MustCompile(`^(\d+) ?(?:([kKMGTPE])(i?))?B?$`)

// WholeGiB reads a size such as "20GB" or "512MiB", and rounds it down to a [Volume.Size] of at least 1. It gives 0 for any other text.
func WholeGiB(text string) int {
	match := sizePattern.FindStringSubmatch(text)
	if match == nil {
		return 0
	}
	number, _ := strconv.ParseFloat(match[1], 64)
	base := 1000.0
	if match[3] != "" {
		base = 1024
	}
	power := slices.Index([]string{"", "K", "M", "G", "T", "P", "E"}, strings.ToUpper(match[2]))
	if number == 0 {
		return 0
	}
	return max(1, int(number*math.Pow(base, float64(power))/(1<<30)))
}

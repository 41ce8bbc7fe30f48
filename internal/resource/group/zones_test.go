package group

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"testing"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/cloud/cloudtest"
	"terraform.local/rolling/terraform-provider-rolling/internal/report"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// zonedServers fails in some zones: at the request, or once the server exists.
type zonedServers struct {
	cloud.Servers
	atCreate, atBoot map[string]error
	tried            []string
}

func (s *zonedServers) Create(ctx context.Context, m cloud.MemberSpec, marks cloud.Marks) error {
	s.tried = append(s.tried, m.Zone())
	if len(s.Members()) > 0 {
		return errors.New("the failed server is still there")
	}
	if err := s.atCreate[m.Zone()]; err != nil {
		return err
	}
	return s.Servers.Create(ctx, m, marks)
}

func (s *zonedServers) AwaitBoot(_ context.Context, m cloud.MemberSpec) error {
	return s.atBoot[m.Zone()]
}

func TestOnlyALackOfRoomMovesAMemberToAnotherZone(t *testing.T) {
	t.Parallel()
	type in = map[string]error
	full, badImage := cloud.ErrNoHost, errors.New("no bootable device")
	for name, c := range map[string]struct {
		slot             int
		stable           bool
		atCreate, atBoot in
		tried            string
		err              error
	}{
		"its own zone has room":         {1, false, in{"a": full}, nil, "b", nil},
		"the request is refused":        {0, false, in{"a": full}, nil, "a b", nil},
		"the build fails":               {0, false, nil, in{"a": full}, "a b", nil},
		"a zone's slots spread out":     {3, false, nil, in{"a": full}, "a c", nil},
		"two zones are full":            {0, false, in{"b": full}, in{"a": full}, "a b c", nil},
		"all zones are full":            {0, false, in{"a": full}, in{"b": full, "c": full}, "a b c", full},
		"a quota":                       {0, false, in{"a": cloud.ErrQuota}, nil, "a", cloud.ErrQuota},
		"a bad release":                 {0, false, nil, in{"a": badImage}, "a", badImage},
		"a bad release in another zone": {0, false, in{"a": full}, in{"b": badImage}, "a b", badImage},
		"a stable slot":                 {0, true, in{"a": full}, nil, "a", full},
	} {
		template := Template{
			Shape:    cloud.Shape{Name: "web", Networks: make([]cloud.Network, 1), Zones: []string{"a", "b", "c"}, Stable: c.stable},
			Resolved: cloud.Resolved{ImageID: cloudtest.ImageV1, FlavorID: cloudtest.Flavor, NetworkIDs: []string{cloudtest.Network}},
		}
		spec, record := Spec{Policy: rolling.Policy{Timeout: time.Minute}}, Record{Templates: map[string]Template{"v1": template}}
		log := &report.Log{Events: func(rolling.Event) {}}
		d := newDriverConfig(Clients{Cloud: cloudtest.NewMemory()}, rolling.NewOwner(), spec, record).open(log)
		servers := &zonedServers{Servers: d.servers, atCreate: c.atCreate, atBoot: c.atBoot}
		d.servers = servers

		var err error
		for _, step := range d.job(rolling.Member{ID: "m", Slot: strconv.Itoa(c.slot), Revision: "v1"}, false).build() {
			if err == nil {
				err = step.Do(t.Context())
			}
		}
		if tried := strings.Join(servers.tried, " "); tried != c.tried || !errors.Is(err, c.err) {
			t.Errorf("%s: tried %q with the error %v, want %q and %v", name, tried, err, c.tried, c.err)
		}
		if moved := err == nil && len(servers.tried) > 1; moved != (len(log.Notices()) == 1) {
			t.Errorf("%s: the warnings are %v", name, log.Notices())
		}
	}
}

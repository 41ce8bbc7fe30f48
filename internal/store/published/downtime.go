package published

import (
	"context"
	"fmt"
	"slices"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
	"terraform.local/rolling/terraform-provider-rolling/internal/store"
)

// Downtime is a host upgrade's notice that a host may be down for a while. It ends at a deadline.
// A lease would end with a killed apply, while the host may still be rebooting. Its JSON form is stored.
type Downtime struct {
	// Addresses are those by which a controller may know the host.
	Addresses []string  `json:"addresses"`
	Until     time.Time `json:"until"`
}

// Downtimes holds a record for each host. The records are not sealed: a forged downtime can
// only delay a repair, and an upgrade on a machine that has no key must still be able to write one.
var Downtimes = store.Table[Downtime]{Dir: "downtime", Format: 1, Remedy: "delete it while no host is being upgraded"}

// SpareHostsInDowntime adds to f.Spared the slots whose hosts are being upgraded. A slot whose server is gone is not spared.
func (f Finding) SpareHostsInDowntime(ctx context.Context, s *store.Store) error {
	records, err := Downtimes.List(ctx, s)
	if err != nil {
		return err
	}
	for _, m := range f.Members {
		if m.State == rolling.Remains || m.State == rolling.Deleting {
			continue
		}
		for _, record := range records {
			switch {
			case record.Err != nil:
				// The record may be about any host.
				f.Spared[m.Slot] = fmt.Sprintf("%s may be in a host upgrade: %v", m.Name, record.Err)
			case record.Value.covers(f.Addresses[m.ID], f.FixedAddresses[m.ID]):
				until := record.Value.Until.UTC().Format(time.RFC3339)
				f.Spared[m.Slot] = fmt.Sprintf("%s is left to a host upgrade until %s", m.Name, until)
			}
		}
	}
	return nil
}

// covers reports whether the downtime still lasts, and is that of a host with one of the addresses.
func (d *Downtime) covers(addresses ...string) bool {
	if d == nil || time.Now().After(d.Until) {
		return false
	}
	return slices.ContainsFunc(d.Addresses, func(address string) bool { return slices.Contains(addresses, address) })
}

// PruneDowntimes deletes the downtimes that have expired. A deletion that fails is left for the next call.
func PruneDowntimes(ctx context.Context, s *store.Store) {
	records, _ := Downtimes.List(ctx, s)
	for _, record := range records {
		if record.Value != nil && time.Now().After(record.Value.Until) {
			_ = Downtimes.Swap(ctx, s, record, nil)
		}
	}
}

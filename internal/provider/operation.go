package provider

import (
	"context"
	"sync/atomic"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-log/tflog"

	"terraform.local/rolling/terraform-provider-rolling/internal/progress"
	"terraform.local/rolling/terraform-provider-rolling/internal/report"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// changing counts the creates, updates and deletes in flight.
var changing atomic.Int32

// Busy reports whether anything is being changed.
func Busy() bool { return changing.Load() > 0 }

// operation is one create, update or delete of any resource.
type operation struct {
	verb, noun, name, id string
	// root has the timeouts block.
	root value
	log  *report.Log
}

// run runs the method within its time limit, and reports whether it succeeded.
func (o operation) run(ctx context.Context, method func(context.Context) error, diags *diag.Diagnostics) bool {
	changing.Add(1)
	defer changing.Add(-1)
	ctx, cancel := withTimeout(ctx, o.root, o.verb)
	defer cancel()

	sink, err := progress.Open(o.name, o.id)
	if err != nil {
		addError(diags, "Cannot write events", err)
		return false
	}
	defer func() { _ = sink.Close() }()
	o.log.Events = func(event rolling.Event) {
		sink.Write(event)
		tflog.Info(ctx, progress.Line(o.name, event), map[string]any{"event": event.Type, "slot": event.Slot, "revision": event.Revision})
	}
	err = method(ctx)
	addNotices(diags, o.log.Notices())
	addError(diags, "Cannot "+o.verb+" the "+o.noun, err)
	return err == nil
}

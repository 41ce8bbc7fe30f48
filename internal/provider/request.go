package provider

import (
	"context"
	"sync/atomic"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-go/tftypes"
	"github.com/hashicorp/terraform-plugin-log/tflog"

	"terraform.local/rolling/terraform-provider-rolling/internal/progress"
	"terraform.local/rolling/terraform-provider-rolling/internal/report"
	"terraform.local/rolling/terraform-provider-rolling/internal/resource"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// A request is one call from Terraform about one resource, decoded for its kind.
type request[Spec any, Record encoder] struct {
	kind       *kind[Spec, Record]
	connection *connection
	// verb is "plan", "read", "create", "update", "delete" or "import".
	verb string
	// id is the owner mark: the state's id without its cloud, or a new one in a create.
	id string

	// state, prior and record say what was last applied and seen. Before a create they are null or zero.
	state  value
	prior  Spec
	record Record
	// imported is set from an import until the first update.
	imported *importNote
	// hookRecord is kept up to date by a create or an update.
	hookRecord resource.HookRecord
	// config and spec say what is wanted. In a refresh and a destroy they are state and prior.
	config value
	spec   Spec
	// written is config with its cloud_hosts blocks, which listed stands in for: see listed_hosts.go.
	written value
	listed  listedHosts
	// plan is set in a plan, a create and an update. Unlike config, it holds no write-only values.
	plan tftypes.Value

	// newState is what Terraform will keep. Until save is called, it is the state as it came.
	newState tftypes.Value
	private  privateState
	diags    *diag.Diagnostics
}

// privateState holds what Terraform stores with a resource and never shows.
type privateState interface {
	GetKey(ctx context.Context, key string) ([]byte, diag.Diagnostics)
	SetKey(ctx context.Context, key string, data []byte) diag.Diagnostics
}

func (r *request[_, _]) creating() bool { return r.state.absent() }

func (r *request[_, _]) failed() bool { return r.diags.HasError() }

// fail reports err, unless it is nil.
func (r *request[_, _]) fail(err error) {
	addError(r.diags, "Cannot "+r.verb+" the "+r.kind.noun, err)
}

// mayConnect reports whether the request has no error so far, and the provider block is known.
func (r *request[_, _]) mayConnect() bool {
	if !r.connection.known {
		r.fail(errUnknownProvider)
	}
	return !r.failed()
}

// readPlan reads what a create or an update is to apply.
func (r *request[_, _]) readPlan(ctx context.Context, plan, config tftypes.Value) {
	r.plan = plan
	r.setPrivate(ctx, plannedSourcesKey, nil)
	merged, err := withWriteOnlyValues(plan, config)
	addError(r.diags, "Cannot read the plan", err)
	r.written = rootValue(merged, r.diags)
	r.config = r.written
	if r.kind.listsHosts {
		r.config = r.withAppliedHosts(ctx)
	}
	r.spec = r.kind.readConfig(r.config, applying)
}

func (r *request[_, _]) getPrivate(ctx context.Context, key string) []byte {
	data, problems := r.private.GetKey(ctx, key)
	r.diags.Append(problems...)
	return data
}

// setPrivate removes the key if data is nil.
func (r *request[_, _]) setPrivate(ctx context.Context, key string, data []byte) {
	r.diags.Append(r.private.SetKey(ctx, key, data)...)
}

func (r *request[_, Record]) loadRecord(ctx context.Context) Record {
	record, err := r.kind.decodeRecord(r.getPrivate(ctx, r.kind.noun))
	addError(r.diags, "Cannot read the "+r.kind.noun+"'s state", err)
	return record
}

// hasRecord reports whether the private state has a record. In the plan of a create, that shows a -replace.
func (r *request[_, _]) hasRecord(ctx context.Context) bool {
	return len(r.getPrivate(ctx, r.kind.noun)) > 0
}

// save gives Terraform a state and the record that goes with it.
func (r *request[_, Record]) save(ctx context.Context, state tftypes.Value, record Record) {
	r.newState = state
	r.setPrivate(ctx, r.kind.noun, record.Encode())
	if r.kind.listsHosts {
		r.saveListedHosts(ctx)
	}
}

// applied is the plan, with the computed attributes in place of its unknown values.
// A list of the planned attribute that the plan did not know becomes null.
func (r *request[_, _]) applied(computed fields) tftypes.Value {
	return fillUnknown(r.plan, with(r.plan, merged(computed, fields{"planned": uniformPlanned(nil)})))
}

// withTimeout applies the limit that the timeouts block sets for a verb, if it sets one.
func (r *request[_, _]) withTimeout(ctx context.Context, verb string) (context.Context, context.CancelFunc) {
	if limit := r.config.get("timeouts").get(verb).duration(0, shortestDuration); limit > 0 {
		return report.WithTimeLimit(ctx, limit)
	}
	return context.WithCancel(ctx)
}

// changesInFlight counts the creates, updates and deletes that are running.
var changesInFlight atomic.Int32

// Busy reports whether anything is being changed.
func Busy() bool { return changesInFlight.Load() > 0 }

// run makes a change within its time limit, and reports whether it succeeded. The
// log's events go out under name and id, and its warnings become diagnostics.
func (r *request[_, _]) run(ctx context.Context, name, id string, log *report.Log, change func(context.Context) error) bool {
	changesInFlight.Add(1)
	defer changesInFlight.Add(-1)
	ctx, cancel := r.withTimeout(ctx, r.verb)
	defer cancel()

	sink, err := progress.Open(name, id)
	if err != nil {
		addError(r.diags, "Cannot report progress", err)
		return false
	}
	defer func() { _ = sink.Close() }()
	log.Events = func(event rolling.Event) {
		sink.Write(event)
		details := map[string]any{"event": event.Type, "slot": event.Slot, "revision": event.Revision}
		tflog.Info(ctx, progress.Line(name, event), details)
	}
	err = change(sink.Watch(ctx))
	addNotices(r.diags, log.Notices())
	r.fail(err)
	return err == nil
}

// A planRequest is the request of a plan.
type planRequest[Spec any, Record encoder] struct {
	*request[Spec, Record]
	// planned holds the computed attributes. All but the id of an existing
	// resource start as unknown, and the kind sets those that it can know.
	planned fields
	// remarks are the notices that [planRequest.announce] folds into its message.
	remarks []report.Notice
}

func (p *planRequest[_, _]) result() tftypes.Value {
	if p.plan.IsNull() {
		return p.plan
	}
	return with(p.plan, p.planned)
}

// planSummary sets rollout_summary, once the other attributes are planned. It keeps the last
// summary while there is nothing to do, or the plan would never be empty. Where only the
// summary could show that there is work, and it reads as before, it is unknown instead.
func (p *planRequest[_, _]) planSummary(text string, work bool) {
	summary := textValue(text)
	if !p.creating() {
		last := p.state.get("rollout_summary").raw
		p.planned["rollout_summary"] = last
		unchanged := p.result().Equal(p.state.raw)
		switch {
		case unchanged && !work:
			summary = last
		case unchanged && summary.Equal(last):
			summary = unknown(tftypes.String)
		}
	}
	p.planned["rollout_summary"] = summary
}

// review reports the outcome of a look at the planned change.
func (p *planRequest[_, _]) review(notices []report.Notice, err error) {
	for _, notice := range notices {
		if notice.AboutRollout {
			p.remarks = append(p.remarks, notice)
		} else {
			p.diags.AddWarning(notice.Summary, notice.Detail)
		}
	}
	p.fail(err)
}

// changesLimit reports whether update_limit is not as in the state.
func (r *request[_, _]) changesLimit() bool {
	limit := func(root value) string { return root.get("rollout").get("update_limit").text() }
	return limit(r.state) != limit(r.config)
}

// changesRevisionOrLimit is for a group or a unit, and is false in a create.
func (r *request[_, _]) changesRevisionOrLimit(revision string) bool {
	return !r.creating() && (r.changesLimit() || r.state.get("revision").text() != revision)
}

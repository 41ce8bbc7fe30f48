package provider

import (
	"cmp"
	"context"
	"encoding/json"
	"strings"

	"terraform.local/rolling/terraform-provider-rolling/internal/hook"
	"terraform.local/rolling/terraform-provider-rolling/internal/resource"
	"terraform.local/rolling/terraform-provider-rolling/internal/resource/group"
)

// hookRecordKey is where private state has the [resource.HookRecord].
const hookRecordKey = "rollout_hooks"

func groupRolloutHooks(r *groupRequest) resource.RolloutHooks {
	hooks := r.rolloutHooks(r.spec.Hooks, r.spec.Revision(), r.state.get("revision").text())
	if hooks.Any() {
		hooks.Alike = group.Change{Prior: r.prior, Spec: r.spec, Record: r.record}.AlikeRevisions()
	}
	return hooks
}

func unitRolloutHooks(r *unitRequest) resource.RolloutHooks {
	return r.rolloutHooks(r.spec.Hooks, r.spec.Unit.Revision(), r.state.get("revision").text())
}

func releaseRolloutHooks(r *releaseRequest) resource.RolloutHooks {
	return r.rolloutHooks(r.spec.Hooks, r.spec.Revision(), r.prior.Revision())
}

func upgradeRolloutHooks(r *upgradeRequest) resource.RolloutHooks {
	return r.rolloutHooks(r.spec.Hooks, r.spec.Version, r.prior.Version)
}

func (r *request[_, _]) rolloutHooks(hooks []hook.Hook, revision, prior string) resource.RolloutHooks {
	if r.creating() {
		prior = ""
	}
	return resource.RolloutHooks{Hooks: hooks, Revision: revision, Prior: prior, Record: &r.hookRecord}
}

func (r *request[_, _]) loadHookRecord(ctx context.Context) {
	if data := r.getPrivate(ctx, hookRecordKey); len(data) > 0 {
		addError(r.diags, "Cannot read the "+r.kind.noun+"'s state", json.Unmarshal(data, &r.hookRecord))
	}
}

// saveHookRecord ends a create or an update. A resource that has been applied with no rollout hook keeps no record.
func (r *request[_, _]) saveHookRecord(ctx context.Context) {
	hooks := r.kind.rolloutHooks(r)
	if !r.failed() {
		hooks.NoteApplied()
	}
	isEmpty := len(r.hookRecord.Finished)+len(r.hookRecord.Open) == 0
	switch {
	case !r.failed() && !hooks.Any():
		r.setPrivate(ctx, hookRecordKey, nil)
	case !isEmpty && !r.newState.IsNull():
		data, _ := json.Marshal(r.hookRecord) // plain data
		r.setPrivate(ctx, hookRecordKey, data)
	}
}

// hookSentences says which rollout hooks the apply runs, or is "".
func (p *planRequest[_, _]) hookSentences(d disruption) string {
	if p.plan.IsNull() {
		return ""
	}
	hooks := p.kind.rolloutHooks(p.request)
	e := d.effects
	// A first create disrupts nothing, and so has no effects here.
	firstCreate := d.subject == ""
	noun := cmp.Or(d.noun, "member")
	moves := firstCreate || d.uncounted || len(e.Create)+len(e.Replace)+len(e.Update) > 0
	var sentences []string
	if moves && hooks.UnfinishedAt(hook.BeforeRollout) {
		sentences = append(sentences, "before_rollout runs before the first "+noun+" changes.")
	}
	switch {
	case !hooks.UnfinishedAt(hook.AfterRollout) || (e.Total == 0 && !moves):
	case e.HeldBack == 0 && !moves:
		sentences = append(sentences, "after_rollout runs if an earlier apply has left it unfinished.")
	case e.HeldBack == 0:
		sentences = append(sentences, "after_rollout runs once every "+noun+" has the change.")
	case moves:
		sentences = append(sentences, "after_rollout waits until update_limit holds no "+noun+" back.")
	}
	if len(sentences) == 0 {
		return ""
	}
	return strings.Join(append(sentences, "A hook that has finished for this change does not run again."), " ")
}

// announceHooks is for a plan that has no other message.
func (p *planRequest[_, _]) announceHooks(d disruption) {
	if d.hooks == "" || p.repeatsPlan() {
		return
	}
	subject := d.subject
	if subject == "" {
		subject = cmp.Or(p.config.get("name").text(), "The new "+p.kind.noun)
	}
	p.diags.AddWarning(subject+": this plan runs hooks", d.hooks)
}

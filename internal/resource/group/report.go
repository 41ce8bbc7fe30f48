package group

import (
	"errors"
	"fmt"
	"strings"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/host/ssh"
	"terraform.local/rolling/terraform-provider-rolling/internal/report"
	"terraform.local/rolling/terraform-provider-rolling/internal/resource"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// groupID is the id that "terraform import" takes for the group with that owner mark. A message never shows the bare mark.
func (o *Operation) groupID(owner string) string { return o.Cloud.Wording().Kind().GroupID(owner) }

func importAdvice(id string) string {
	return "import the group at this resource's address and apply:\n\n  terraform import ADDRESS " + id
}

func mismatchError(name, id string) error {
	return &report.Error{
		Summary: "An interrupted create left a group of this name",
		Detail: fmt.Sprintf("A create or a replacement of the group %q was interrupted. It has another revision, "+
			"and other pools or networks, so it may be another configuration's. "+
			"No server was made or deleted. To roll its members to this configuration, %s", name, importAdvice(id)),
	}
}

func renamedError(name, id, note string) error {
	return &report.Error{
		Summary: "A killed create left a group of another name",
		Detail: fmt.Sprintf("A create of the group %q was killed in this directory, "+
			"and this plan creates no group of that name. Nothing was made. If this resource was that group, %s\n\n"+
			"If it was another resource, apply that one first, under its old name. To leave its servers in no state, "+
			"delete %s.", name, importAdvice(id), note),
	}
}

func namesakeError(name, id, conflict string) error {
	return &report.Error{
		Summary: "A group of this name exists already",
		Detail: fmt.Sprintf("The group with the id %s is also named %q, %s. Nothing was made. "+
			"If it is this resource's, as after a lost state, %s\n\n"+
			"If this is a replacement with create_before_destroy, which cannot hand members over, "+
			"keep the resource (`terraform untaint`, if it is tainted) and change triggers to get new servers. "+
			"If it is another configuration's, give this group another name.", id, name, conflict, importAdvice(id)),
	}
}

// reportOutcome ends the run's events with a count of the members, and words err for the operator.
func (o *Operation) reportOutcome(err error, nextStep string) error {
	var members []resource.Tally
	for _, m := range o.Record.Snapshot.Members {
		if m.State != rolling.Remains {
			members = append(members, resource.Tally{Status: o.Record.status(m), Revision: m.Revision})
		}
	}
	return o.Report(err, "group", resource.Census("members", o.Spec.Size, members), nextStep)
}

// nextStep is the remedy for the cause, then the way to go on.
func (o *Operation) nextStep(err error) string {
	goOn := resource.NextStep(err)
	if o.driver.Creating || o.Handed {
		goOn = "Apply again to resume. Terraform then shows a replacement, but the finished members are kept."
	}
	return strings.TrimSpace(o.remedy(err) + " " + goOn)
}

// remedy is "" for a cause that has no advice of its own.
func (o *Operation) remedy(err error) string {
	surging := o.Spec.Policy.MaxSurge > 0 && !o.driver.Creating
	const inPlace = ", or roll with no extra servers: set max_surge = 0 and max_unavailable = 1 in the rollout block."
	switch {
	case errors.Is(err, cloud.ErrQuota) && surging:
		return "The project's quota leaves no room. Have it raised" + inPlace
	case errors.Is(err, cloud.ErrQuota):
		return "The project's quota leaves no room. Have it raised, or lower the size."
	case errors.Is(err, cloud.ErrNoHost) && o.Spec.Cloud.NoRoom != "":
		return o.Spec.Cloud.NoRoom
	case errors.Is(err, cloud.ErrNoHost) && surging:
		return "No host can take another server, as when each has a member of an anti-affinity group. " +
			"Use soft-anti-affinity" + inPlace
	case errors.Is(err, cloud.ErrNoHost):
		return "No host can take another server. Check the zones, " +
			"the flavor and any anti-affinity group against the size."
	case errors.Is(err, cloud.ErrNoRouter):
		return "No router joins the members' network to the floating IP pool. Add one, " +
			"named in this group's depends_on, or remove the floating_ip block."
	case errors.Is(err, ssh.ErrHostKey) && o.SSH.Mode() == ssh.Strict && o.Spec.Cloud.ShowConsole == "":
		return `A new server is in no known_hosts file. Set host_keys = "accept_new" in the provider's ssh block.`
	case errors.Is(err, ssh.ErrHostKey) && o.SSH.Mode() == ssh.Strict:
		return `A new server is in no known_hosts file. ` +
			`Set host_keys = "console" or "accept_new" in the provider's ssh block.`
	case errors.Is(err, ssh.ErrUnreachable):
		return "Make sure that the security groups admit SSH from this machine, " +
			"and that it has a way to the members: a floating_ip block or a bastion. " +
			"Replace a member that has hung with member_triggers."
	case errors.Is(err, rolling.ErrStuck):
		return "A server that cannot be removed says nothing about the release, " +
			"so nothing was rolled back for it. It takes up one place of max_surge until it has gone."
	case errors.Is(err, rolling.ErrPlatform):
		return "This is trouble with the cloud and says nothing about the release, " +
			"so nothing was rolled back for it."
	case errors.Is(err, rolling.ErrBlocked):
		return "Members that do not serve use up the budget. " +
			"Replace them with member_triggers or health.repair, or raise max_unavailable or max_surge."
	case errors.Is(err, rolling.ErrUnhealthy):
		return "If the release is sound, make sure that this machine can reach the members, " +
			"and that health.timeout gives them time to start."
	default:
		return ""
	}
}

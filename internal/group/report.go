package group

import (
	"errors"
	"fmt"
	"strings"

	"terraform.local/rolling/terraform-provider-rolling/internal/openstack"
	"terraform.local/rolling/terraform-provider-rolling/internal/remote"
	"terraform.local/rolling/terraform-provider-rolling/internal/report"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

func mismatchError(name, id string) error {
	return &report.Error{
		Summary: "An interrupted create left members of another revision",
		Detail: fmt.Sprintf("A create of the group %q was killed, or is running elsewhere, with a different configuration. No server was made or deleted. "+
			"To roll its members to this one, import the group at this resource's address and apply:\n\n  terraform import ADDRESS %s", name, id),
	}
}

func (o *Operation) report(err error, next string) error {
	ready, others := map[string]int{}, map[string]int{}
	for _, m := range o.Record.Snapshot.Members {
		switch {
		case m.State == rolling.Remains:
		case m.State != rolling.Ready:
			others[string(m.State)]++
		case o.Record.Failing[m.ID] != "":
			others[StatusUnhealthy]++
		default:
			ready[m.Revision]++
		}
	}
	return o.Conclude(err, "group", report.Census("members", o.Spec.Size, ready, others), next)
}

// nextStep is the remedy for the cause, then the way to go on.
func (o *Operation) nextStep(err error) string {
	var steps []string
	surging := o.Spec.Policy.MaxSurge > 0 && !o.driver.Creating
	const inPlace = ", or roll with no extra servers: set max_surge = 0 and max_unavailable = 1 in the rollout block."
	switch {
	case errors.Is(err, openstack.ErrQuota) && surging:
		steps = append(steps, "The project's quota leaves no room. Have it raised"+inPlace)
	case errors.Is(err, openstack.ErrQuota):
		steps = append(steps, "The project's quota leaves no room. Have it raised, or lower the size.")
	case errors.Is(err, openstack.ErrNoHost) && surging:
		steps = append(steps, "No host can take another server, as when each has a member of an anti-affinity group. Use soft-anti-affinity"+inPlace)
	case errors.Is(err, openstack.ErrNoHost):
		steps = append(steps, "No host can take another server. Check the zones, the flavor and any anti-affinity group against the size.")
	case errors.Is(err, openstack.ErrNoRouter):
		steps = append(steps, "No router joins the members' network to the floating IP pool. Add one, named in this group's depends_on, or remove the floating_ip block.")
	case errors.Is(err, remote.ErrHostKey) && o.SSH.Mode() == remote.Strict:
		steps = append(steps, `A new server is in no known_hosts file. Set host_keys = "console" or "accept_new" in the provider's ssh block.`)
	case errors.Is(err, remote.ErrUnreachable):
		steps = append(steps, "Make sure that the security groups admit SSH from this machine, and that it has a way to the members: a floating_ip block or a bastion. "+
			"Replace a member that has hung with member_triggers.")
	case errors.Is(err, rolling.ErrBlocked):
		steps = append(steps, "Members that do not serve use up the budget. Replace them with member_triggers or health.repair, or raise max_unavailable or max_surge.")
	case errors.Is(err, rolling.ErrUnhealthy):
		steps = append(steps, "If the release is sound, make sure that this machine can reach the members, and that health.timeout gives them time to start.")
	}
	switch {
	case o.Unsaved:
		steps = append(steps, "The group is not saved in the state, so that Terraform cannot taint it and destroy the adopted servers. Apply again to take it up where it stopped.")
	case o.driver.Creating:
		steps = append(steps, report.Tainted("group"))
	default:
		steps = append(steps, report.Onward(err))
	}
	return strings.Join(steps, " ")
}

package provider

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/command"
	"terraform.local/rolling/terraform-provider-rolling/internal/gate"
	"terraform.local/rolling/terraform-provider-rolling/internal/gate/kube"
	"terraform.local/rolling/terraform-provider-rolling/internal/health"
	"terraform.local/rolling/terraform-provider-rolling/internal/host"
	"terraform.local/rolling/terraform-provider-rolling/internal/host/ssh"
	"terraform.local/rolling/terraform-provider-rolling/internal/resource/group"
	"terraform.local/rolling/terraform-provider-rolling/internal/resource/unit"
)

// connection is the configured provider, which all resources of one run share. It logs in
// to each service when first needed, as a plan may not know the credentials yet.
type connection struct {
	// known is false until the provider block is known in full. The services are then unset.
	known      bool
	logins     map[cloud.Kind]*login
	userAgent  string
	ssh        host.Dialer
	kubernetes func() (*kube.Cluster, error)
	store      *storeAccess

	groups *groupNotes
	units  unitNotes
	// Terraform drops the old state between the Delete and the Create of a replacement. These two fields carry it over.
	replacedStates   sync.Map
	unitPredecessors unit.Predecessors
	// importedGroups holds the *importNote of each refreshed group that has one, by name.
	importedGroups sync.Map
}

func newConnection() *connection { return &connection{groups: newGroupNotes()} }

var errUnknownProvider = errors.New(
	"the provider block depends on values that are not known yet; apply what it depends on first, with -target")

func (c *connection) checkBastion(check health.Check, block value) {
	if c.known && check.NeedsBastion() && !c.ssh.MayJump() {
		block.errorQuietly("via_bastion needs a bastion block in the provider's ssh block, or a ProxyJump in its config_file. " +
			"Add one, or remove via_bastion.")
	}
}

// checkRoutes finds at plan time the hosts for which OpenSSH's configuration cannot be followed, or gives the check no jump host.
// owner is the resource or the workload that has the hosts and the check. checkRoutes makes no request.
func (c *connection) checkRoutes(root, owner value, hosts map[string]host.Endpoint, check health.Check) {
	c.checkBastion(check, owner.get("health"))
	if !c.known || root.diags.HasError() {
		return
	}
	for _, key := range slices.Sorted(maps.Keys(hosts)) {
		if strings.HasPrefix(hosts[key].Address, host.UnknownAddress) {
			continue
		}
		route, err := c.ssh.Route(hosts[key].Target())
		switch {
		case ssh.IsMissingConfigFile(err):
			// The same apply may write the file.
		case err != nil && !skipsUnreachable(root):
			root.diags.AddError("Cannot reach the host "+key, err.Error()+".")
			return
		case err == nil && check.NeedsBastion() && !route.Jumps:
			owner.get("health").errorQuietly("via_bastion needs a jump host, and no ProxyJump applies to the host %s. "+
				"Add one, or remove via_bastion.", key)
			return
		}
	}
}

// checkMemberRoutes is [connection.checkRoutes] for a group's present members, whose successors will have similar addresses.
// A stable slot would otherwise lose its server before the first login failed (P6).
func (c *connection) checkMemberRoutes(members value, check health.Check) {
	if !c.known {
		return
	}
	entries := members.entries()
	for _, slot := range slices.Sorted(maps.Keys(entries)) {
		facts := command.Facts{Address: entries[slot].get("address").text(), FloatingIP: entries[slot].get("floating_ip").text()}
		target := group.SSHTarget(c.ssh, facts)
		route, err := c.ssh.Route(target)
		if err == nil && check.NeedsBastion() && !route.Jumps {
			err = errors.New("via_bastion needs a jump host, and no ProxyJump applies to " + target.Address + ". Add one, or remove via_bastion")
		}
		if err != nil && target.Address != "" && !ssh.IsMissingConfigFile(err) {
			members.diags.AddError("Cannot reach the member in slot "+slot, err.Error()+".")
			return
		}
	}
}

func (c *connection) cluster() (gate.Cluster, error) {
	if !c.known {
		return nil, errUnknownProvider
	}
	return c.kubernetes()
}

// checkKubernetes finds at plan time that a resource's kubernetes block has no cluster. It makes no request.
func (c *connection) checkKubernetes(root value) {
	if c.known && root.get("kubernetes").present() {
		// Only a warning, as a destroy plans too, and must work when the cluster's kubeconfig has gone first.
		if _, err := c.cluster(); err != nil {
			root.diags.AddWarning("Cannot connect to Kubernetes", err.Error()+". An apply that has members to change will fail.")
		}
	}
}

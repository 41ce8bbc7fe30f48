package cloud

import (
	"fmt"
	"sync"

	"terraform.local/rolling/terraform-provider-rolling/internal/report"
)

// Location is the project and region in which a login sees servers. It is stored in private state.
type Location struct {
	Project string `json:"project"`
	// Region is "" if it is not known.
	Region string `json:"region,omitempty"`
	// Token is a digest of the login's token, on a cloud that does not say which project a token is for.
	// Another token may be for the same project, so the digest matters only when no server is found.
	Token string `json:"token_digest,omitempty"`
}

func (l Location) String() string {
	if l.Region == "" {
		return "the project " + l.Project
	}
	return "the project " + l.Project + " in " + l.Region
}

// differsFrom reports that the servers in one location cannot be seen from the other.
func (l Location) differsFrom(other Location) bool {
	regionsKnown := l.Region != "" && other.Region != ""
	return l.Project != other.Project || (regionsKnown && l.Region != other.Region)
}

// CheckReach refuses a resource that a controller with this login cannot see.
func CheckReach(c Cloud, resource Location) error {
	if !c.Location().differsFrom(resource) {
		return nil
	}
	return fmt.Errorf("it is in %s, and the %s login is to %s; give each project and region a controller and a store of its own",
		resource, c.Wording().Name, c.Location())
}

// sameProject holds the pairs of token digests of which this process has seen that both are for one project.
var sameProject sync.Map

// CheckToken keeps a controller from rebuilding a group in another project, where its servers would only seem gone.
// Applied is the [Location.Token] of the group's apply, and found says whether this login sees any of its servers.
func CheckToken(c Cloud, applied string, found bool) error {
	pair := [2]string{applied, c.Location().Token}
	if found {
		sameProject.Store(pair, true)
	}
	if _, proven := sameProject.Load(pair); proven || applied == "" || pair[0] == pair[1] {
		return nil
	}
	return fmt.Errorf("it was applied with another %s token, and this token shows none of its servers, so it may be for another project; "+
		"give the controller the token of the apply", c.Wording().Name)
}

// Locate returns where a resource's servers are. Was is their last known location, and found says whether
// this login saw any server. Locate refuses a login to another location, from which the servers would only seem gone.
func Locate(c Cloud, was Location, found bool) (Location, error) {
	here := c.Location()
	switch {
	case found:
		return here, nil
	case was.Token != "" && was.Token != here.Token:
		return was, &report.Error{
			Summary: "The " + c.Wording().Name + " token may be for another project",
			Detail: "This resource's servers were last seen with another token, and this token shows none of them. Nothing was changed. " +
				"Check " + c.Wording().Login + ". If the servers are gone, remove the resource with `terraform state rm`.",
		}
	case was == Location{}, !here.differsFrom(was):
		return was, nil
	}
	return was, &report.Error{
		Summary: "The " + c.Wording().Name + " login is to another project or region",
		Detail: fmt.Sprintf("This resource's servers are in %s, and the login is to %s, where they cannot be seen. "+
			"Nothing was changed. "+
			"Check %s. To start afresh here and leave those servers as they are, remove the resource with `terraform state rm`.",
			was, here, c.Wording().Login),
	}
}

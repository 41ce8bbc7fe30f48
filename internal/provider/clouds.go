package provider

import (
	"context"
	"fmt"
	"slices"
	"sync"

	providerschema "github.com/hashicorp/terraform-plugin-framework/provider/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/report"
	"terraform.local/rolling/terraform-provider-rolling/internal/resource/group"
)

// clouds has a row for each cloud. All else about a cloud is in the files that start with the cloud's name.
var clouds = []*cloudSupport{&openstackSupport, &incusSupport, &hetznerSupport, &digitaloceanSupport}

// cloudSupport is what a cloud's files supply. The cloud's blocks have the name in wording.Block.
type cloudSupport struct {
	wording cloud.Wording

	// loginBlock is the cloud's block of the provider. readLogin validates as it reads, and makes no request.
	loginBlock func() providerschema.Block
	readLogin  func(block value) connector

	// groupBlock is the cloud's block of a rolling_group.
	groupBlock func() schema.Block
	// readGroup needs the spec to have its name, size, stable_identity and user data already.
	// It must refuse every argument that needs an interface which the cloud lacks.
	readGroup func(r cloudReader, block value)
	// groupArguments is the reverse of readGroup, for what an import reads back.
	groupArguments func(group.Spec) arguments
	// fitsUserData adds an error for user data that is too large. It is nil if the cloud has no limit.
	fitsUserData func(v value, size int) bool
	// checkMember refuses what a member block cannot ask of this cloud. The reader has the spec of that block's slot.
	checkMember func(r cloudReader, block value)
	// groupKnowns says which parts of the group's block are known.
	groupKnowns func(block value) cloudKnowns
	// causes are those of the group's block. labels are the arguments whose change cannot disturb a member.
	causes argumentCauses
	labels []string

	// checkSelector refuses what a cloud_hosts block cannot ask of this cloud.
	checkSelector func(block value)
}

// A connector logs in with the arguments of a provider block.
type connector func(ctx context.Context, userAgent string) (cloud.Cloud, error)

// cloudBlocks lists the names of the clouds' blocks.
func cloudBlocks() []string {
	var names []string
	for _, support := range clouds {
		names = append(names, support.wording.Block)
	}
	return names
}

// supportFor is nil for a cloud that this release does not know.
func supportFor(kind cloud.Kind) *cloudSupport {
	return cloud.ItemAt(clouds, slices.Index(cloudBlocks(), kind.Block()))
}

// readCloudName reads an argument that names a cloud. The default is OpenStack.
func readCloudName(v value) cloud.Kind {
	if !v.present() {
		return cloud.OpenStack
	}
	return cloud.KindNamed(v.choice("", cloudBlocks()...))
}

// login holds one cloud's session for the whole run.
type login struct {
	connect connector

	mu      sync.Mutex
	session cloud.Cloud
}

// readLogins reads the clouds' blocks of the provider. A cloud with no block can still log in by its variables.
func readLogins(config value) map[cloud.Kind]*login {
	logins := map[cloud.Kind]*login{}
	for _, support := range clouds {
		logins[support.wording.Kind()] = &login{connect: support.readLogin(config.get(support.wording.Block))}
	}
	return logins
}

// cloud logs in to a cloud, unless an earlier call has.
func (c *connection) cloud(ctx context.Context, kind cloud.Kind) (cloud.Cloud, error) {
	if !c.known {
		return nil, errUnknownProvider
	}
	l := c.logins[kind]
	if l == nil {
		return nil, fmt.Errorf("this provider knows no cloud %q; check the spelling, or upgrade the provider", kind.Block())
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	var err error
	if l.session == nil {
		l.session, err = l.connect(ctx, c.userAgent)
	}
	return l.session, err
}

// groupCloud is cloud, with its error worded for a diagnostic.
func (c *connection) groupCloud(ctx context.Context, kind cloud.Kind) (cloud.Cloud, error) {
	session, err := c.cloud(ctx, kind)
	if support := supportFor(kind); err != nil && support != nil {
		return nil, &report.Error{Summary: "Cannot connect to " + support.wording.Name, Detail: err.Error()}
	}
	return session, err
}

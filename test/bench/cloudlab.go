package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack"
)

// The lab's services, which are always on these ports.
const (
	keystone = "http://127.0.0.1:5000/v3"
	nova     = "http://127.0.0.1:8774/v2.1"
	neutron  = "http://127.0.0.1:9696/v2.0"
	glance   = "http://127.0.0.1:9292/v2"
	heat     = "http://127.0.0.1:8004/v1"

	password = "lab"
)

// cloudLab is the OpenStack lab, which others may be using too.
type cloudLab struct {
	script, logs string
	// started means that the lab was down, and is to be left so.
	started bool
	admin   client
}

// openCloudLab starts the lab unless it is up, and gets the peers' provider.
func (b *bench) openCloudLab(ctx context.Context) error {
	if b.cloudLab != nil && b.cloudLab.admin.session != nil {
		return nil
	}
	mirror, err := b.tool(ctx, "provider-mirror")
	if err != nil {
		return err
	}
	versions, _ := filepath.Glob(filepath.Join(mirror, "*", "hashicorp", "openstack", "*"))
	if len(versions) == 0 {
		return fmt.Errorf("%s lacks the openstack provider", mirror)
	}
	b.results.Versions["terraform-provider-openstack"] = filepath.Base(versions[0])
	if err := os.Setenv("ROLLING_TEST_MIRROR", mirror); err != nil {
		return err
	}
	if b.cloudLab == nil {
		b.cloudLab = &cloudLab{script: b.path("test/labs/openstack-lab")}
	}
	lab := b.cloudLab
	if _, err := lab.control(ctx, "exec", "true"); err != nil {
		b.say("starting the OpenStack lab")
		lab.started = true
		if _, err := lab.control(ctx, "up"); err != nil {
			return err
		}
	}
	env, err := lab.control(ctx, "env")
	if err != nil {
		return err
	}
	lab.logs = filepath.Join(filepath.Dir(lookup(exports(env), "OS_CLIENT_CONFIG_FILE")), "state", "log")
	for _, service := range []string{"nova", "neutron", "heat"} {
		if b.results.Versions[service], err = lab.control(ctx, "exec", "dpkg-query", "-Wf", "${Version}", "python3-"+service); err != nil {
			return err
		}
	}
	lab.admin, err = login(ctx, "admin")
	return err
}

func (l *cloudLab) control(ctx context.Context, args ...string) (string, error) {
	return output(ctx, os.Environ(), append([]string{l.script}, args...)...)
}

// closeCloudLab stops the lab if the benchmark started it.
func (b *bench) closeCloudLab(ctx context.Context) (err error) {
	ctx, cancel := detached(ctx)
	defer cancel()
	if b.cloudLab != nil && b.cloudLab.started {
		_, err = b.cloudLab.control(ctx, "down")
	}
	b.cloudLab = nil
	return err
}

// countRequests notes what a project asks of Nova and Neutron during a run. The
// logs are the one place where Heat's requests show as a provider's do. Logins
// and version discovery are left out, as they name no project there, and so is
// Glance, which logs Nova's calls as if they were the user's.
func (l *cloudLab) countRequests(projectID string, s *sample, run func() error) error {
	var logs []*os.File
	for _, name := range []string{"nova-api.log", "neutron.log"} {
		log, err := os.Open(filepath.Join(l.logs, name))
		if err != nil {
			return err
		}
		defer func() { _ = log.Close() }()
		logs = append(logs, log)
	}
	if err := awaitQuiet(logs); err != nil {
		return err
	}
	if err := run(); err != nil {
		return err
	}
	// A service logs a request just after it has answered.
	time.Sleep(200 * time.Millisecond)
	for _, log := range logs {
		text, err := io.ReadAll(log)
		if err != nil {
			return err
		}
		s.countLogged(string(text), projectID)
	}
	if s.Figures[requests] == 0 {
		return errors.New("the lab's logs show no request")
	}
	return nil
}

// awaitQuiet goes to the end of the logs once they rest. Nova and Neutron call each
// other for a while after a change, which would count against whoever is measured next.
func awaitQuiet(logs []*os.File) error {
	const rest, patience = 2 * time.Second, 2 * time.Minute
	for last, deadline := int64(-1), time.Now().Add(patience); time.Now().Before(deadline); time.Sleep(rest) {
		var size int64
		for _, log := range logs {
			end, err := log.Seek(0, io.SeekEnd)
			if err != nil {
				return err
			}
			size += end
		}
		if size == last {
			return nil
		}
		last = size
	}
	return errors.New("the lab is busy with other work")
}

var (
	// A call that one service makes for another has a request id in the place of None.
	loggedRequest = regexp.MustCompile(`\[None req-\S+ \w+ (\w+) .*"([A-Z]+) (/[^ ?]*)`)
	objectID      = regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`)
)

func (s *sample) countLogged(log, projectID string) {
	for _, match := range loggedRequest.FindAllStringSubmatch(log, -1) {
		if match[1] == projectID {
			s.countRequest(match[2], match[3])
		}
	}
}

func (s *sample) countRequest(method, path string) {
	if s.Requests == nil {
		s.Requests = map[string]int{}
	}
	s.Requests[method+" "+objectID.ReplaceAllString(path, "ID")]++
	s.Figures[requests]++
}

// client calls the lab as one user.
type client struct{ session *gophercloud.ProviderClient }

type object = map[string]any

// item holds the fields of the cloud's objects that matter here.
type item struct{ ID, Name, CIDR string }

func login(ctx context.Context, user string) (client, error) {
	session, err := openstack.AuthenticatedClient(ctx, gophercloud.AuthOptions{
		IdentityEndpoint: keystone, DomainName: "Default", Username: user, TenantName: user, Password: password, AllowReauth: true,
	})
	return client{session}, err
}

// call sees a request through despite an interrupt, or the clean-up could miss what it made.
func (c client) call(ctx context.Context, method, url string, body, reply any) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	ctx, cancel := detached(ctx)
	defer cancel()
	_, err := c.session.Request(ctx, method, url, &gophercloud.RequestOpts{ //nolint:bodyclose // gophercloud closes it.
		JSONBody: body, JSONResponse: reply, OkCodes: []int{http.StatusOK, http.StatusCreated, http.StatusAccepted, http.StatusNoContent},
	})
	return err
}

func (c client) create(ctx context.Context, url, kind string, fields object) (id string, err error) {
	var reply map[string]item
	err = c.call(ctx, http.MethodPost, url, object{kind: fields}, &reply)
	return reply[kind].ID, err
}

func (c client) list(ctx context.Context, url string) ([]item, error) {
	var reply struct {
		Roles, Images, Servers, Ports, Networks, Subnets []item
		Groups                                           []item `json:"security_groups"`
	}
	err := c.call(ctx, http.MethodGet, url, nil, &reply)
	return slices.Concat(reply.Roles, reply.Images, reply.Servers, reply.Ports, reply.Networks, reply.Subnets, reply.Groups), err
}

// find returns the id of the one object that a listing holds.
func (c client) find(ctx context.Context, url string) (string, error) {
	found, err := c.list(ctx, url)
	if err != nil {
		return "", err
	}
	if len(found) != 1 {
		return "", fmt.Errorf("%s lists %d objects, not one", url, len(found))
	}
	return found[0].ID, nil
}

// removeAll deletes what a listing holds, and waits until it is empty.
func (c client) removeAll(ctx context.Context, listing string) error {
	collection, _, _ := strings.Cut(listing, "?")
	asked := map[string]bool{}
	return eventually(ctx, "nothing to be left in "+listing, func() (bool, error) {
		left, err := c.list(ctx, listing)
		for _, o := range left {
			if asked[o.ID] {
				continue
			}
			switch err := c.call(ctx, http.MethodDelete, collection+"/"+o.ID, nil, nil); {
			case err == nil:
				asked[o.ID] = true
			case !gophercloud.ResponseCodeIs(err, http.StatusNotFound) && !gophercloud.ResponseCodeIs(err, http.StatusConflict):
				return false, err
			}
		}
		return len(left) == 0, err
	})
}

package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"
)

// project is one contender's part of the OpenStack lab, with a network of its own.
type project struct {
	client
	lab                *cloudLab
	id, name, userID   string
	networkID, imageID string
	// prefix is an address on the network, less its last number.
	prefix string
}

// inProject deletes the project afterwards, with all that it holds.
func (b *bench) inProject(ctx context.Context, use func(*project) error) (err error) {
	if err := b.openCloudLab(ctx); err != nil {
		return err
	}
	p := &project{lab: b.cloudLab, name: "bench-" + strings.ToLower(rand.Text()[:10])}
	defer func() {
		b.say("deleting the project %s", p.name)
		err = errors.Join(err, p.delete(ctx))
	}()
	if err := p.open(ctx); err != nil {
		return err
	}
	if err := p.addNetwork(ctx); err != nil {
		return err
	}
	return use(p)
}

func (p *project) open(ctx context.Context) (err error) {
	admin := p.lab.admin
	if p.id, err = admin.create(ctx, keystone+"/projects", "project", object{"name": p.name}); err != nil {
		return err
	}
	if p.userID, err = admin.create(ctx, keystone+"/users", "user", object{"name": p.name, "password": password}); err != nil {
		return err
	}
	role, err := admin.find(ctx, keystone+"/roles?name=member")
	if err != nil {
		return err
	}
	if err := admin.call(ctx, http.MethodPut, keystone+"/projects/"+p.id+"/users/"+p.userID+"/roles/"+role, nil, nil); err != nil {
		return err
	}
	if p.client, err = login(ctx, p.name); err != nil {
		return err
	}
	p.imageID, err = p.find(ctx, glance+"/images?name=lab")
	return err
}

// addNetwork takes a range that no project uses, as one bridge carries them all.
// The acceptance tests take theirs from 128 up.
func (p *project) addNetwork(ctx context.Context) (err error) {
	if p.networkID, err = p.create(ctx, neutron+"/networks", "network", object{"name": "net"}); err != nil {
		return err
	}
	taken, err := p.lab.admin.list(ctx, neutron+"/subnets?fields=cidr")
	if err != nil {
		return err
	}
	for third := 64; third < 128; third++ {
		p.prefix = fmt.Sprintf("198.18.%d.", third)
		if cidr := p.prefix + "0/24"; !slices.Contains(taken, item{CIDR: cidr}) {
			_, err := p.create(ctx, neutron+"/subnets", "subnet", object{"network_id": p.networkID, "ip_version": 4, "cidr": cidr})
			return err
		}
	}
	return errors.New("the lab has no free address range")
}

func (p *project) env() []string {
	return []string{
		"OS_AUTH_URL=" + keystone, "OS_REGION_NAME=RegionOne", "OS_USERNAME=" + p.name, "OS_PASSWORD=" + password,
		"OS_PROJECT_NAME=" + p.name, "OS_USER_DOMAIN_NAME=Default", "OS_PROJECT_DOMAIN_NAME=Default",
	}
}

// addresses costs the cloud no request: the lab enters each server that it
// starts in this machine's ARP table.
func (p *project) addresses() ([]string, error) {
	table, err := os.ReadFile("/proc/net/arp")
	var addresses []string
	for line := range strings.Lines(string(table)) {
		const unresolved = "0x0"
		if fields := strings.Fields(line); strings.HasPrefix(line, p.prefix) && fields[2] != unresolved {
			addresses = append(addresses, fields[0])
		}
	}
	return addresses, err
}

// delete does without the contender, which may be what has failed.
func (p *project) delete(ctx context.Context) error {
	if ctx.Err() != nil {
		// The last requests of a contender that was killed may still be taking effect.
		time.Sleep(3 * time.Second)
	}
	ctx, cancel := detached(ctx)
	defer cancel()
	admin := p.lab.admin
	if p.session != nil {
		owned := "?project_id=" + p.id
		for _, listing := range []string{nova + "/servers", neutron + "/ports" + owned, neutron + "/networks" + owned} {
			if err := p.removeAll(ctx, listing); err != nil {
				return err
			}
		}
		// Neutron makes the default group again whenever it lists a project's groups.
		groups, err := p.list(ctx, neutron+"/security-groups"+owned)
		for _, group := range groups {
			err = errors.Join(err, admin.call(ctx, http.MethodDelete, neutron+"/security-groups/"+group.ID, nil, nil))
		}
		if err != nil {
			return err
		}
	}
	var err error
	for collection, id := range map[string]string{"/users/": p.userID, "/projects/": p.id} {
		if id != "" {
			err = errors.Join(err, admin.call(ctx, http.MethodDelete, keystone+collection+id, nil, nil))
		}
	}
	return err
}

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/progress"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
	"terraform.local/rolling/terraform-provider-rolling/internal/store"
	"terraform.local/rolling/terraform-provider-rolling/internal/store/published"
)

// entryRecord is a resource as the store has it. Its Name is the resource's id.
type entryRecord = store.Record[published.Entry]

// storeFlags leave the password and the secret to the environment, as any user can read a command line.
type storeFlags struct{ config store.Config }

func (f *storeFlags) addTo(cmd *cobra.Command) {
	flags := cmd.Flags()
	c := &f.config
	flags.SortFlags = false
	flags.StringVar(&c.URL, "store", "", "the store's `URL`: file:///DIRECTORY or etcd://HOST:PORT (default $"+store.EnvURL+")")
	flags.StringVar(&c.Username, "store-username", "",
		"the etcd `user`, whose password is $"+store.EnvPassword+" (default $"+store.EnvUsername+")")
	flags.StringVar(&c.CACert, "store-cacert", "", "`file` of the certificates to trust for etcd (default $"+store.EnvCACert+")")
	flags.StringVar(&c.Cert, "store-cert", "", "`file` of a client certificate for etcd (default $"+store.EnvCert+")")
	flags.StringVar(&c.Key, "store-key", "", "`file` of that certificate's key (default $"+store.EnvKey+")")
}

func (f *storeFlags) open(ctx context.Context, open func(context.Context, store.Config) (*store.Store, error)) (*store.Store, error) {
	config := f.config.WithEnvironment(os.Getenv)
	if config.URL == "" {
		return nil, fmt.Errorf("no store is given; pass --store URL, or set %s", store.EnvURL)
	}
	return open(ctx, config)
}

// onStore gives a command the store's flags, and makes it call run with the store, which must exist.
func onStore(cmd *cobra.Command, run func(ctx context.Context, s *store.Store, args []string) error) {
	var f storeFlags
	f.addTo(cmd)
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		s, err := f.open(cmd.Context(), store.OpenExisting)
		if err != nil {
			return err
		}
		defer func() { _ = s.Close() }()
		return run(cmd.Context(), s, args)
	}
}

// findResources lists the resources whose name or id is among args, sorted by name. With no args it lists all.
func findResources(ctx context.Context, s *store.Store, args []string) ([]entryRecord, error) {
	records, err := published.Entries.With(store.AcceptUnsealed).List(ctx, s)
	if err != nil {
		return nil, err
	}
	slices.SortStableFunc(records, func(a, b entryRecord) int { return strings.Compare(nameOf(a), nameOf(b)) })
	for _, arg := range args {
		if len(resourcesNamed(records, arg)) == 0 {
			return nil, notFound(arg, records)
		}
	}
	return resourcesNamed(records, args...), nil
}

func resourcesNamed(records []entryRecord, args ...string) []entryRecord {
	return slices.DeleteFunc(slices.Clone(records), func(r entryRecord) bool { return !selects(args, r.Name, nameOf(r)) })
}

// selects reports whether a resource's id or name is among args. No args select every resource.
func selects(args []string, id, name string) bool {
	return len(args) == 0 || slices.ContainsFunc(args, func(arg string) bool {
		// A group's id attribute may begin with its cloud, which the store's names leave out.
		_, owner := cloud.SplitGroupID(arg)
		return arg == name || arg == id || (rolling.IsID(owner) && owner == id)
	})
}

func notFound(arg string, records []entryRecord) error {
	if slices.ContainsFunc(records, func(r entryRecord) bool { return errors.Is(r.Err, store.ErrKey) }) {
		return fmt.Errorf("no resource that can be read has the name or id %q; "+
			"names are sealed, so set %s, or give an id from `rollingctl status`", arg, store.EnvSecret)
	}
	return fmt.Errorf("no resource in the store has the name or id %q; "+
		"only those with self_heal are there, and `rollingctl status` lists them", arg)
}

// findResource finds one resource by its name or id, and refuses a name that several resources have.
func findResource(ctx context.Context, s *store.Store, arg string) (entryRecord, error) {
	records, err := findResources(ctx, s, []string{arg})
	if err != nil {
		return entryRecord{}, err
	}
	if len(records) == 1 {
		return records[0], nil
	}
	var ids []string
	for _, record := range records {
		ids = append(ids, record.Name)
	}
	return entryRecord{}, fmt.Errorf("%d resources are named %s; give one of their ids: %s", len(records), arg, strings.Join(ids, ", "))
}

// underLease calls change with a resource's lease held. It waits for a controller, which gives way
// within seconds, and fails at once for any other holder.
func underLease(ctx context.Context, s *store.Store, id, role string, change func(*published.Session) error) error {
	session, err := published.Begin(ctx, s, id, role, func(holder store.Holder) error {
		if holder.Role == published.RoleController {
			return nil
		}
		return fmt.Errorf("its lease is held for %s; try again once that has ended", holder)
	})
	if err != nil {
		return err
	}
	defer session.Release(ctx)
	return change(session)
}

// nameOf is the name of the resource, or its id if the record cannot be read.
func nameOf(r entryRecord) string {
	if r.Value == nil {
		return r.Name
	}
	return r.Value.Name
}

// label names a resource in a message.
func label(r entryRecord) string {
	return progress.Printable(fmt.Sprintf("%s (%s)", nameOf(r), r.Name))
}

// hasNoController is false if the store does not answer.
func hasNoController(ctx context.Context, s *store.Store) bool {
	leader, err := s.HolderOf(ctx, published.LeaderLease)
	return err == nil && leader == nil
}

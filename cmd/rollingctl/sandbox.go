package main

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox"
	"terraform.local/rolling/terraform-provider-rolling/internal/sandbox/core"
)

const sandboxHelp = `Run a simulated cloud on loopback addresses until interrupted: OpenStack, or
with --cloud, Hetzner Cloud or DigitalOcean.

It prints the cloud's own variables that log in to it, and the ids and URLs of
its load balancers. Servers never run their user data: the image decides what
they do (app-v1, app-v2, app-v3, app-9090, broken, broken-500, flaky, no-boot).

A --fault rule is a list of words. These choose the requests:
  method=POST  service=compute  path=REGEXP  mutating  listing
  skip=N  times=N  for=DURATION
and these say what happens to them:
  status=CODE  drop  delay=DURATION  after-effect  message=TEXT  empty
  server-status=STATUS  kill-guest  kill-hypervisor  stick-delete  balancer-error
With server=REGEXP, the words about servers apply only to those of that name.
Only OpenStack has kill-hypervisor and balancer-error.`

const sandboxExample = `  rollingctl sandbox --env-file sandbox.env --build-time 2s
  rollingctl sandbox --cloud hetzner --env-file sandbox.env --requests-left 20
  rollingctl sandbox --fault 'method=POST path=/servers$ status=504 after-effect times=1'
  rollingctl sandbox --fault 'service=network skip=20 status=503 for=30s'`

type sandboxFlags struct {
	cloud string
	// options holds the flags of all clouds, and those that only OpenStack has.
	options                     sandbox.Options
	requestsLeft                int
	tagLag                      time.Duration
	faults                      faultFlags
	envFile, cloudsYAML, caFile string
	maxMicroversion             string
}

func newSandboxCommand() *cobra.Command {
	var f sandboxFlags
	cmd := &cobra.Command{
		Use:     "sandbox",
		Short:   "Run a simulated cloud for demos and module tests",
		Long:    sandboxHelp,
		Example: sandboxExample,
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return f.run(cmd) },
	}
	flags := cmd.Flags()
	o := &f.options
	flags.SortFlags = false
	flags.StringVar(&f.cloud, "cloud", openStackCloud, "`name` of the cloud: "+strings.Join(cloudNames(), ", "))
	flags.StringVar(&o.Listen, "listen", "127.0.0.1:0", "loopback `address` and port of the API; port 0 takes a free one")
	flags.StringVar(&o.Range, "range", "", "the `/16` of all simulated addresses, such as 127.42.0.0/16 (default: a free one)")
	flags.IntVar(&o.AppPort, "app-port", 8080, "`port` on which servers answer HTTP")
	flags.StringVar(&f.envFile, "env-file", "", "also write the variables to this `file`, once the sandbox is ready")
	flags.StringVar(&f.cloudsYAML, "clouds-yaml", "", "write a clouds.yaml with the cloud \"sandbox\" to this `file`")
	flags.StringVar(&f.caFile, "tls-ca", "", "serve the API over HTTPS, and write its private CA to this `file`")
	flags.DurationVar(&o.BuildTime, "build-time", 0, "how long a new server takes to run")
	flags.DurationVar(&o.StartTime, "start-time", 0, "how much later the app starts to listen")
	flags.DurationVar(&o.DeleteTime, "delete-time", 0, "how long a deleted server lingers")
	flags.DurationVar(&o.APILatency, "api-latency", 0, "delay of every API request")
	flags.DurationVar(&o.LoadBalancerBusy, "load-balancer-busy", 0, "how long each change of a load balancer takes")
	flags.DurationVar(&o.FlakyTime, "flaky-time", 0, "how long the flaky image serves (default 500ms)")
	flags.DurationVar(&o.TokenLifetime, "token-lifetime", 0, "how long a token is valid (default: a year)")
	flags.IntVar(&o.PageSize, "page-size", 0, "most items in a page of a listing (default: each service's own)")
	flags.IntVar(&o.Hosts, "hosts", 2, "number of hypervisors, which limits anti-affinity")
	flags.IntVar(&o.Quota.Instances, "quota-instances", 0, "most servers in a project (default: no limit)")
	flags.IntVar(&o.Quota.Ports, "quota-ports", 0, "most ports in a project (default: no limit)")
	flags.IntVar(&o.Quota.FloatingIPs, "quota-floating-ips", 0, "most floating IPs in a project (default: no limit)")
	flags.IntVar(&o.Quota.Volumes, "quota-volumes", 0, "most volumes in a project (default: no limit)")
	flags.BoolVar(&o.Quota.AfterAccept, "quota-after-accept", false, "accept a server over --quota-instances, then put it in ERROR")
	flags.DurationVar(&o.Lag.Listings, "listing-lag", 0, "how long a listing takes to show a change")
	flags.DurationVar(&o.Lag.Reads, "read-lag", 0, "how long a read by id takes to show a change")
	flags.StringSliceVar(&o.Lag.Only, "lag-only", nil,
		"the `collections` that lag: servers, ports, floatingips, members, volumes (default: all)")
	flags.BoolVar(&o.SoftDelete, "soft-delete", false, "keep a deleted server, with its ports and volumes, until forceDelete")
	flags.StringVar(&f.maxMicroversion, "max-microversion", "2.93", "Nova's newest `microversion`")
	flags.BoolVar(&o.LegacyCompute, "legacy-compute", false, "put /compute/v2, which ignores microversions, in the catalog")
	flags.StringVar(&o.LoadBalancerProvider, "load-balancer-provider", sandbox.Amphora,
		"`name` of Octavia's provider: amphora, or ovn, which ignores weights")
	flags.IntVar(&f.requestsLeft, "requests-left", 0, "start with only this many requests left of the hourly rate limit (default: all)")
	flags.DurationVar(&f.tagLag, "tag-lag", 0, "how late the tags of a new droplet appear")
	flags.StringArrayVar(&f.faults.rules, "fault", nil, "a fault `rule`; repeatable, and the first that fires wins")
	flags.Float64Var(&f.faults.rate, "fault-rate", 0, "`share` of requests, from 0 to 1, that fail at random")
	flags.Uint64Var(&f.faults.seed, "fault-seed", 1, "`seed` of the random faults")
	for name, clouds := range cloudsOfFlags {
		flags.Lookup(name).Usage += " [" + strings.Join(clouds, ", ") + "]"
	}
	return cmd
}

// check refuses flags that do not go together, and completes the options.
func (f *sandboxFlags) check(cmd *cobra.Command) error {
	if err := f.checkCloud(cmd); err != nil {
		return err
	}
	if cmd.Flags().Changed("requests-left") && f.requestsLeft < 1 {
		return errors.New("--requests-left must be 1 or more")
	}
	if f.options.Quota.AfterAccept && f.options.Quota.Instances == 0 {
		return errors.New("--quota-after-accept needs --quota-instances")
	}
	if cmd.Flags().Changed("fault-seed") && f.faults.rate == 0 {
		return errors.New("--fault-seed needs --fault-rate")
	}
	if len(f.options.Lag.Only) > 0 && f.options.Lag.Listings == 0 && f.options.Lag.Reads == 0 {
		return errors.New("--lag-only needs --listing-lag or --read-lag")
	}
	minor, isV2 := strings.CutPrefix(f.maxMicroversion, "2.")
	number, err := strconv.Atoi(minor)
	if !isV2 || err != nil || number < 1 {
		return fmt.Errorf("--max-microversion must be a microversion such as 2.60, not %q", f.maxMicroversion)
	}
	f.options.MaxMicroversion = number
	f.options.TLS = f.caFile != ""
	return nil
}

func (f *sandboxFlags) run(cmd *cobra.Command) error {
	if err := f.check(cmd); err != nil {
		return err
	}
	faults, err := f.faults.injector(f.dialect())
	if err != nil {
		return err
	}
	cloud, err := f.start()
	if err != nil {
		return err
	}
	defer cloud.Close()
	cloud.Intercept(faults)

	var files sandboxFiles
	defer files.remove()
	exports, err := files.publish(cloud, f)
	if err != nil {
		return err
	}
	fmt.Fprint(cmd.OutOrStdout(), exports)
	fmt.Fprintln(cmd.ErrOrStderr(), "The sandbox is ready. Press Ctrl-C to stop it.")

	<-cmd.Context().Done()
	printCounts(cmd.ErrOrStderr(), cloud.Counts())
	return nil
}

func printCounts(w io.Writer, counts core.Counts) {
	fmt.Fprintf(w, "Stopped. Requests: %d, of which mutating: %d\n", counts.Requests, counts.Mutating)
	for _, service := range slices.Sorted(maps.Keys(counts.ByService)) {
		fmt.Fprintf(w, "  %-16s %d\n", service, counts.ByService[service])
	}
}

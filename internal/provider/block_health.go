package provider

import (
	"cmp"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"golang.org/x/net/http/httpguts"

	"terraform.local/rolling/terraform-provider-rolling/internal/health"
	"terraform.local/rolling/terraform-provider-rolling/internal/host/systemd"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

const (
	defaultProbeTimeout = 3 * time.Second
	// shortestDuration keeps a slip such as "1ms" from flooding the members.
	shortestDuration = 10 * time.Millisecond
)

func groupHealthBlock() schema.Block {
	arguments := merged(healthArguments(), attributes{
		"load_balancer": flagArg("Require `ONLINE` from the monitor of each `load_balancer` pool. " +
			"With `true`, a pool with no monitor is an error. " +
			"Default: the pools that have a monitor are asked if the group has no other check."),
		"unchecked": flagArg("Let a plan replace serving members although nothing shows that a member serves. " +
			"A server then counts as healthy once it is `ACTIVE`, so a broken release reaches every member. Default: `false`."),
		"timeout": textArg("How long a new server may take to become `ACTIVE`, then to allow a login if it needs one, " +
			"and then to become healthy. " +
			"Also how long a rollout waits for members that block its budget. Default: `\"5m\"`."),
		"repair": flagArg("Probe the members and their units at every refresh, and plan to replace those that fail three times in a row. " +
			"It acts from the first refresh after it is applied. Default: `false`."),
	})
	checks := probeBlocks()
	checks["console"] = singleBlock("A line in the boot log, for runners that cannot reach the members. "+
		"It shows that a member came up, not that it stays up.", attributes{
		"pattern": textArg("A regular expression (RE2), in which `^` and `$` match at each line. Required."),
	}, nil)
	return singleBlock("What a member must pass. Every check that is given must pass. "+
		"Probes go from the machine that runs Terraform to the member's "+
		"floating IP, or else its address. Changing the block touches no member.", arguments, checks)
}

func hostHealthBlock() schema.Block {
	arguments := merged(healthArguments(), attributes{
		"timeout": textArg("How long a unit may take to start, and then to become healthy. " +
			"Also how long a rollout waits for a new host to boot, for another rollout, and for hosts that block its budget. " +
			"Default: `\"5m\"`."),
		"repair": flagArg("Run the checks at every refresh, and plan to update the hosts that fail three times in a row. " +
			"It acts from the first refresh after it is applied. Default: `false`."),
	})
	return singleBlock("What a host must pass, beyond its unit being active with no restart, its other services running, "+
		"and a new login. Every check that is given must pass. Changing the block touches no host.",
		arguments, probeBlocks())
}

func healthArguments() attributes {
	return attributes{
		"interval": textArg("The time between probes. A `rolling_unit` or a `rolling_release` probes a starting service sooner, " +
			"until it first passes. Default: `\"1s\"`."),
		"watch_interval": textArg("The time between probes of the ready members, which a rollout watches throughout. " +
			"A longer one costs less, and is slower to see that one has gone down. " +
			"Default: `interval`, but for at most 500 members in each, until a probe fails."),
		"ignore_units": setArg("Units that need not run after a change, by name or by a pattern such as `\"php*-fpm.service\"`. " +
			"Every other enabled or managed service that ran on the host before must run after it. Default: none."),
		"min_healthy_time": textArg("How long a new or updated member must pass without a break before it counts. Default: `\"10s\"`."),
	}
}

func probeBlocks() blocks {
	probeTimeout := textArg("How long one probe may take. Default: `\"3s\"`.")
	viaBastion := flagArg("Connect from the provider's SSH bastion or the host's last `ProxyJump` host, and never to a floating IP. Default: `false`.")
	headers := mapArg("Request headers. `Host` also names the certificate that is expected. Default: none.")
	headers.Sensitive = true
	return blocks{
		"http": singleBlock("A GET request. Redirects are not followed, and no proxy is used.", attributes{
			"port":        numberArg("The port. Required."),
			"path":        textArg("The path, with any query. Default: `\"/\"`."),
			"scheme":      textArg("`\"http\"` or `\"https\"`. Default: `\"http\"`."),
			"status":      textArg("The statuses that pass, such as `204`, `\"200,401\"` or `\"200-399\"`. Default: `\"200-299\"`."),
			"body":        textArg("A regular expression (RE2) that the first MiB of the body must match. Default: any body."),
			"headers":     headers,
			"ca_cert":     textArg("PEM certificates to trust in place of the system's. Needs `https`. Default: the system's."),
			"insecure":    flagArg("Accept any certificate. Needs `https`. Default: `false`."),
			"timeout":     probeTimeout,
			"via_bastion": viaBastion,
		}, nil),
		"tcp": singleBlock("A TCP connection.", attributes{
			"port": numberArg("The port. Required."), "timeout": probeTimeout, "via_bastion": viaBastion,
		}, nil),
		"command": singleBlock("A command that must exit with 0. It gets the member's facts as `ROLLING_*` variables.", attributes{
			"run":     textArg("The command, for `/bin/sh` (`cmd` on Windows). Required."),
			"on":      onArg(),
			"timeout": textArg("How long one run may take. Default: `\"30s\"`."),
		}, nil),
	}
}

func onArg() schema.Attribute {
	return textArg("Where the command runs: `\"local\"`, on the machine that runs Terraform, or `\"member\"`, over SSH and as root " +
		"(for a `rolling_unit` with `scope = \"user\"`, as the login user). Default: `\"local\"`.")
}

func runsOnMember(block value) bool {
	return block.get("on").choice("local", "member") == "member"
}

// readHealth returns the checks that every resource has, and fills in the policy's timings.
func readHealth(v value, policy *rolling.Policy) health.Check {
	policy.Interval = v.get("interval").duration(time.Second, shortestDuration)
	policy.WatchInterval = v.get("watch_interval").duration(0, shortestDuration)
	policy.MinHealthy = v.get("min_healthy_time").duration(10*time.Second, 0)
	policy.Timeout = v.get("timeout").duration(5*time.Minute, shortestDuration)
	if v.allKnown("timeout", "min_healthy_time") && policy.MinHealthy >= policy.Timeout {
		v.get("timeout").errorf("A member must be healthy for %s (min_healthy_time) within %s, which none can. "+
			"Raise timeout, or lower min_healthy_time.", policy.MinHealthy, policy.Timeout)
	}
	check := health.Check{IgnoreUnits: v.get("ignore_units").textList()}
	slices.Sort(check.IgnoreUnits)
	for _, item := range v.get("ignore_units").items() {
		if err := systemd.CheckIgnorePattern(item.text()); err != nil && item.present() {
			item.errorf("%q is of no use, as %s.", item.text(), err)
		}
	}
	if block := v.get("http"); block.present() {
		check.HTTP = readHTTP(block)
	}
	if block := v.get("tcp"); block.present() {
		check.TCP = &health.TCP{
			Port:       block.need("port").port(),
			Timeout:    block.get("timeout").duration(defaultProbeTimeout, shortestDuration),
			ViaBastion: block.get("via_bastion").flag(false),
		}
	}
	if block := v.get("command"); block.present() {
		check.Command = &health.Command{
			Run:      block.need("run").nonEmpty(),
			OnMember: runsOnMember(block),
			Timeout:  block.get("timeout").duration(30*time.Second, shortestDuration),
		}
	}
	return check
}

func readPattern(v value) string {
	pattern := v.nonEmpty()
	if _, err := regexp.Compile(pattern); err != nil {
		v.errorf("It is not a regular expression (%s). Escape the characters that are meant as they stand.", err)
	}
	return pattern
}

func readCACert(v value) string {
	pem := v.nonEmpty()
	if _, ok := health.Roots(pem); !ok && pem != "" {
		v.errorQuietly("It holds no PEM certificate. Give the contents, as with file(), and not a path.")
	}
	return pem
}

func readHeaders(v value) map[string]string {
	headers := v.textMap()
	for name, text := range headers {
		if !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(text) {
			v.errorQuietly("The header %q has a character that HTTP does not allow there. "+
				"If its value comes from a file, use trimspace().", name)
		}
	}
	return headers
}

func readHTTP(v value) *health.HTTP {
	h := &health.HTTP{
		Scheme:     v.get("scheme").choice("http", "https"),
		Port:       v.need("port").port(),
		Path:       cmp.Or(v.get("path").text(), "/"),
		Body:       readPattern(v.get("body")),
		Headers:    readHeaders(v.get("headers")),
		CACert:     readCACert(v.get("ca_cert")),
		Insecure:   v.get("insecure").flag(false),
		Timeout:    v.get("timeout").duration(defaultProbeTimeout, shortestDuration),
		ViaBastion: v.get("via_bastion").flag(false),
	}
	var err error
	h.Status, err = health.ParseStatus(cmp.Or(v.get("status").nonEmpty(), "200-299"))
	v.get("status").fail(err)
	if _, err := url.ParseRequestURI(h.Path); err != nil || !strings.HasPrefix(h.Path, "/") || strings.ContainsAny(h.Path, " #") {
		v.get("path").errorQuietly(`It must start with "/", and be written as in a URL, such as "/healthz?full=1".`)
	}
	switch {
	case h.Scheme == "http" && v.get("scheme").known() && (h.CACert != "" || h.Insecure):
		v.get("scheme").errorf(`ca_cert and insecure apply to TLS only. Set scheme = "https", or remove them.`)
	case h.CACert != "" && h.Insecure:
		v.get("insecure").errorf("It would make ca_cert meaningless. Remove one of the two.")
	}
	return h
}

package provider

import (
	"cmp"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"golang.org/x/net/http/httpguts"

	"terraform.local/rolling/terraform-provider-rolling/internal/health"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

const (
	defaultProbeTimeout = 3 * time.Second
	// shortest keeps a slip such as "1ms" from flooding the members.
	shortest = 10 * time.Millisecond
)

func healthBlock() schema.Block {
	probeTimeout := textArg("How long one probe may take. Default: `\"3s\"`.")
	headers := mapArg("Request headers. `Host` also names the certificate that is expected.")
	headers.Sensitive = true
	return singleBlock("What a member must pass. Every check that is given must pass. Probes go from the machine that runs Terraform to the member's "+
		"floating IP, or else its address. Changing the block touches no member.", attributes{
		"load_balancer":    flagArg("Also require `ONLINE` from the monitor of each `load_balancer` pool. A pool with no monitor is an error. Default: `false`."),
		"interval":         textArg("The time between probes. Default: `\"1s\"`."),
		"min_healthy_time": textArg("How long a new member must pass without a break before it counts. Default: `\"10s\"`."),
		"timeout": textArg("How long a new server may take to become `ACTIVE`, and then again to become healthy. " +
			"Also how long a rollout waits for members that block its budget. Default: `\"5m\"`."),
		"repair": flagArg("Probe the members at every refresh, and plan to replace those that fail three times in a row. " +
			"It acts from the first refresh after it is applied. Default: `false`."),
	}, blocks{
		"http": singleBlock("A GET request. Redirects are not followed, and no proxy is used.", attributes{
			"port":     numberArg("The port. Required."),
			"path":     textArg("The path, with any query. Default: `\"/\"`."),
			"scheme":   textArg("`\"http\"` or `\"https\"`. Default: `\"http\"`."),
			"status":   textArg("The statuses that pass, such as `204`, `\"200,401\"` or `\"200-399\"`. Default: `\"200-299\"`."),
			"body":     textArg("A regular expression (RE2) that the first MiB of the body must match."),
			"headers":  headers,
			"ca_cert":  textArg("PEM certificates to trust in place of the system's. Needs `https`."),
			"insecure": flagArg("Accept any certificate. Needs `https`. Default: `false`."),
			"timeout":  probeTimeout,
		}, nil),
		"tcp": singleBlock("A TCP connection.", attributes{"port": numberArg("The port. Required."), "timeout": probeTimeout}, nil),
		"command": singleBlock("A command that must exit with 0. It gets the member's facts as `ROLLING_*` variables.", attributes{
			"run":     textArg("The command, for `/bin/sh` (`cmd` on Windows). Required."),
			"on":      onArg(),
			"timeout": textArg("How long one run may take. Default: `\"30s\"`."),
		}, nil),
		"console": singleBlock("A line in the boot log, for runners that cannot reach the members. It shows that a member came up, not that it stays up.", attributes{
			"pattern": textArg("A regular expression (RE2), in which `^` and `$` match at each line. Required."),
		}, nil),
	})
}

func onArg() schema.Attribute {
	return textArg("Where the command runs. The only option, and the default, is `\"local\"`: the machine that runs Terraform.")
}

// readHealth returns the check, and fills in the policy's timings.
func readHealth(v value, policy *rolling.Policy) health.Check {
	policy.Interval = v.get("interval").duration(time.Second, shortest)
	policy.MinHealthy = v.get("min_healthy_time").duration(10*time.Second, 0)
	policy.Timeout = v.get("timeout").duration(5*time.Minute, shortest)
	if v.get("timeout").known() && v.get("min_healthy_time").known() && policy.MinHealthy >= policy.Timeout {
		v.get("timeout").errorf("A member must be healthy for %s (min_healthy_time) within %s, which none can. Raise timeout, or lower min_healthy_time.",
			policy.MinHealthy, policy.Timeout)
	}
	check := health.Check{LoadBalancer: v.get("load_balancer").flag(false), Console: readPattern(v.get("console").need("pattern"))}
	if block := v.get("http"); block.present() {
		check.HTTP = readHTTP(block)
	}
	if block := v.get("tcp"); block.present() {
		check.TCP = &health.TCP{Port: block.need("port").port(), Timeout: block.get("timeout").duration(defaultProbeTimeout, shortest)}
	}
	if block := v.get("command"); block.present() {
		block.get("on").choice("local", "local")
		check.Command = &health.Command{Run: block.need("run").word(), Timeout: block.get("timeout").duration(30*time.Second, shortest)}
	}
	return check
}

func readPattern(v value) string {
	pattern := v.word()
	if _, err := regexp.Compile(pattern); err != nil {
		v.errorf("It is not a regular expression (%s). Escape the characters that are meant as they stand.", err)
	}
	return pattern
}

func readHTTP(v value) *health.HTTP {
	h := &health.HTTP{
		Scheme: v.get("scheme").choice("http", "http", "https"), Port: v.need("port").port(), Path: cmp.Or(v.get("path").text(), "/"),
		Body: readPattern(v.get("body")), Headers: v.get("headers").texts(),
		CACert: v.get("ca_cert").word(), Insecure: v.get("insecure").flag(false),
		Timeout: v.get("timeout").duration(defaultProbeTimeout, shortest),
	}
	var err error
	h.Status, err = health.ParseStatus(cmp.Or(v.get("status").word(), "200-299"))
	v.get("status").fail(err)
	if _, err := url.ParseRequestURI(h.Path); err != nil || !strings.HasPrefix(h.Path, "/") || strings.ContainsAny(h.Path, " #") {
		v.get("path").errorQuietly(`It must start with "/", and be written as in a URL, such as "/healthz?full=1".`)
	}
	for name, text := range h.Headers {
		if !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(text) {
			v.get("headers").errorQuietly("The header %q has a character that HTTP does not allow there. If its value comes from a file, use trimspace().", name)
		}
	}
	if _, ok := health.Roots(h.CACert); !ok && h.CACert != "" {
		v.get("ca_cert").errorQuietly("It holds no PEM certificate. Give the contents, as with file(), and not a path.")
	}
	switch {
	case h.Scheme == "http" && v.get("scheme").known() && (h.CACert != "" || h.Insecure):
		v.get("scheme").errorf(`ca_cert and insecure apply to TLS only. Set scheme = "https", or remove them.`)
	case h.CACert != "" && h.Insecure:
		v.get("insecure").errorf("It would make ca_cert meaningless. Remove one of the two.")
	}
	return h
}

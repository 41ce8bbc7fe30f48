package group

import (
	"cmp"
	"context"
	"errors"
	"regexp"
	"slices"
	"strings"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud"
	"terraform.local/rolling/terraform-provider-rolling/internal/rolling"
)

// Probe implements [rolling.Driver]. It goes by the cloud's status only for a member that has no check (P9).
func (d *driver) Probe(ctx context.Context, m rolling.Member) rolling.Reading {
	j := d.job(m, false)
	reading, err := j.probeOwn(ctx)
	if err != nil {
		return rolling.Reading{Health: rolling.Down, Detail: err.Error()}
	}
	failed := reading.Health != rolling.Up && !reading.StatusOnly
	if failed || !j.judgedByMonitors() || len(j.current().Entries) == 0 {
		return reading
	}
	// While the load balancer does not answer, its last verdicts stand.
	_ = d.balancers.RefreshPoolEntries(ctx, time.Now().Add(-d.Interval))
	current := j.current()
	for _, e := range current.Entries {
		// The drain of a leaving member, or of a pool that the group leaves, may itself have taken the entry offline.
		mayBeDrained := current.Marks().State == cloud.Leaving || !slices.ContainsFunc(j.settings.Pools, e.Pool.SameAs)
		switch {
		case e.Verdict == cloud.Failing:
			return e.Down()
		case e.Verdict == cloud.Offline && j.template.Check.LoadBalancer && !mayBeDrained:
			return e.Down()
		case e.Verdict == cloud.Passing && !reading.Impaired:
			reading = rolling.Reading{Health: rolling.Up}
		}
	}
	return reading
}

// GoesLast implements [rolling.Driver].
func (d *driver) GoesLast(ctx context.Context, m rolling.Member, last rolling.LastCommand) (bool, error) {
	return d.job(m, false).target().GoesLast(ctx, last)
}

// hasOwnProbe reports whether the member has a check that asks the member itself, or its Kubernetes node.
func (j *job) hasOwnProbe() bool {
	return j.template.Check.Probes() || len(j.template.Units) > 0 || (j.Gates.Any() && j.Gates.Kubernetes != nil)
}

// permanentFailure returns an error if the server is gone, or if the cloud reports a fault before the member has been proven.
func (j *job) permanentFailure() error {
	if current := j.current(); current.HasServed() && !current.Server.Deleting {
		return nil
	}
	return j.servers.Fault(j.spec())
}

// probeOwn runs every check but the pools' monitors. It returns an error if the server can no longer become healthy.
func (j *job) probeOwn(ctx context.Context) (rolling.Reading, error) {
	s := j.current().Server
	if err := j.permanentFailure(); err != nil {
		check := j.template.Check
		if s != nil && s.Claim == rolling.Faulty && check.Probes() && check.Probe(ctx, j.target()).Health == rolling.Up {
			// The release works, but the cloud lets nobody mark this server ready.
			err = rolling.Classify(err, rolling.ErrPlatform)
		}
		return rolling.Reading{}, err
	}
	if !j.hasOwnProbe() {
		if claim, detail := s.PlatformClaim(); claim != rolling.Running || !s.Running {
			return rolling.Reading{Health: rolling.Down, StatusOnly: true, Detail: cmp.Or(detail, "status "+s.Status)}, nil
		}
		return rolling.Reading{Health: rolling.Up, StatusOnly: true}, nil
	}
	units, err := j.probeUnits(ctx)
	if err != nil || units.Health != rolling.Up {
		return units, err
	}
	reading := j.Gates.Probe(ctx, j.gated(j.facts), j.template.Check.Probe(ctx, j.target()), j.proving)
	if reading.Health == rolling.Up && units.Impaired {
		return units, nil
	}
	return reading, nil
}

func (j *job) probeWithPools(ctx context.Context) (rolling.Reading, error) {
	reading, err := j.probeOwn(ctx)
	if err != nil || reading.Health != rolling.Up {
		return reading, err
	}
	return j.monitorsVerdict(ctx)
}

// console reads the last lines of the server's boot log, or the whole log if lines is 0.
func (j *job) console(ctx context.Context, lines int) (string, error) {
	s := j.current().Server
	if s == nil {
		return "", cloud.ErrServerGone
	}
	return cloud.ReadConsole(ctx, j.Cloud, s.ID, lines)
}

// probeConsole looks for the check's pattern in the boot log.
func (j *job) probeConsole(ctx context.Context) (rolling.Reading, error) {
	if err := j.servers.Fault(j.spec()); err != nil {
		return rolling.Reading{}, err
	}
	log, err := j.console(cloud.FailFast(ctx), 0)
	if errors.Is(err, rolling.ErrPlatform) {
		if j.consoleOutage == nil {
			j.consoleOutage = cloud.NewOutage(ctx)
		}
		if !j.consoleOutage.KeepWaiting(err) {
			return rolling.Reading{}, err
		}
		return rolling.Reading{}, rolling.Classify(errors.New(err.Error()), rolling.ErrRetrying)
	}
	j.consoleOutage = nil
	if err != nil {
		return rolling.Reading{Detail: "cannot read the console: " + err.Error()}, nil //nolint:nilerr // The wait goes on.
	}
	if matched, err := regexp.MatchString("(?m)"+j.template.Check.Console, log); !matched {
		return rolling.Reading{Health: rolling.Down, Detail: "the console does not match the pattern"}, err
	}
	return rolling.Reading{Health: rolling.Up}, nil
}

// Evidence implements [rolling.Driver] with the end of the units' journal, or else of the console.
func (d *driver) Evidence(ctx context.Context, m rolling.Member) []rolling.LogExcerpt {
	const linesSearched, limit = 300, 15 * time.Second
	j := d.job(m, false)
	if s := j.current().Server; s == nil || s.Building || s.Claim == rolling.Faulty {
		return nil
	}
	if j.current().Marks().Revision != m.Revision {
		// The update failed before it changed anything.
		return nil
	}
	if journal := j.journal(ctx); len(journal) > 0 {
		return journal
	}
	if _, offered := d.Cloud.(cloud.Console); !offered {
		return nil
	}
	if _, known := d.Templates[m.Revision]; !known || j.template.WriteOnly() {
		// A script can print any part of itself in any form, so no filter would do (P10).
		return []rolling.LogExcerpt{{
			Title: "Its console is not quoted",
			Text: "It could show write-only content. To read it, set rollout.keep_failed and run `" +
				d.Cloud.Wording().ShowConsole + "`.",
		}}
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	log, err := j.console(ctx, linesSearched)
	if err != nil || strings.TrimSpace(log) == "" {
		return nil
	}
	return consoleExcerpts(log, string(j.userData()))
}

// consoleExcerpts quotes the end of a boot log. After a failure cloud-init can print a hundred lines about
// host keys, so its last warning is quoted too, with the lines before it, which hold a script's own error.
func consoleExcerpts(log, script string) []rolling.LogExcerpt {
	const endLines, warningLines = 20, 10
	end := rolling.LogExcerpt{Title: "The end of its console", Text: withoutScript(log, script, endLines)}
	lines := strings.Split(strings.TrimRight(log, "\n"), "\n")
	endStart := len(lines) - endLines
	for i, line := range slices.Backward(lines) {
		if !cloudInitWarning.MatchString(line) {
			continue
		}
		from, to := max(0, i+1-warningLines), min(i+1, endStart)
		if from >= to {
			break
		}
		text := withoutScript(strings.Join(lines[from:to], "\n"), script, warningLines)
		return []rolling.LogExcerpt{{Title: "Its console at cloud-init's last warning", Text: text}, end}
	}
	return []rolling.LogExcerpt{end}
}

var cloudInitWarning = regexp.MustCompile(`\.py\[(WARNING|ERROR)\]: `)

// withoutScript keeps the last lines of a log, and withholds each line that traces or quotes the script.
func withoutScript(log, script string, keep int) string {
	const enoughToMatch, longest = 12, 300
	var source []string
	for line := range strings.Lines(script) {
		if line = strings.TrimSpace(line); len(line) >= enoughToMatch {
			source = append(source, line)
		}
	}
	lines := strings.Split(strings.TrimRight(log, "\n"), "\n")
	lines = lines[max(0, len(lines)-keep):]
	for i, line := range lines {
		if shellTrace.MatchString(line) || slices.ContainsFunc(source, func(s string) bool { return strings.Contains(line, s) }) {
			lines[i] = "(a line of user data, withheld)"
		} else if len(line) > longest {
			lines[i] = line[:longest] + "..."
		}
	}
	return strings.Join(lines, "\n")
}

// shellTrace matches what `set -x` prints, alone or after a prefix such as cloud-init's.
var shellTrace = regexp.MustCompile(`(^|: )\++ `)

package systemd

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/host"
	"terraform.local/rolling/terraform-provider-rolling/internal/host/hosttest"
	"terraform.local/rolling/terraform-provider-rolling/internal/host/ssh"
)

func TestAMembersUnitsAreValidatedTogetherAndGoBackByTheirFilesModes(t *testing.T) {
	h := hosttest.Start(t)
	pool := ssh.NewPool(hosttest.Config())
	t.Cleanup(pool.Close)
	units := func(a, b string) Units {
		unit := func(name, content string) Unit {
			path := "/etc/" + name + ".conf"
			return Unit{
				Name: name + ".service", Content: "[Service]\nExecStart=/bin/sleep infinity\nExecReload=/bin/true\n",
				Files:    []File{{Path: path, Content: []byte(content), Mode: 0o644}},
				Handling: Handling{FileOnChange: map[string]OnChange{path: Reload}},
			}
		}
		first := unit("a", a)
		first.Handling.Validate = "cmp /etc/a.conf /etc/b.conf"
		return Units{first, unit("b", b)}
	}
	moveTo := func(to Units, undo bool) error {
		set := NewSet(host.OverSSH(pool).Dial(h.Target()), time.Minute, nil)
		set.Stored = slices.Concat(units("1", "1"), units("2", "2"))
		move := &Move{Set: set, To: to, Undo: undo}
		_, err := set.Login(t.Context(), to)
		for _, step := range []func(context.Context) error{move.Stage, move.Begin, move.Activate, move.Retire, move.Commit} {
			if err == nil {
				err = step(t.Context())
			}
		}
		return err
	}
	if err := moveTo(units("1", "1"), false); err != nil {
		t.Fatal(err)
	}
	installed := len(h.History())
	if err := moveTo(units("2", "3"), false); err == nil || !strings.Contains(err.Error(), "validate refuses") {
		t.Fatalf("files that differ give %v", err)
	}
	if err := errors.Join(moveTo(units("1", "1"), true), moveTo(units("2", "2"), false), moveTo(units("1", "1"), true)); err != nil {
		t.Fatal(err)
	}
	want := slices.Repeat([]string{"reload a.service", "reload b.service"}, 2)
	if got := h.History()[installed:]; !slices.Equal(got, want) || h.Sh("cat /etc/a.conf /etc/b.conf") != "11" {
		t.Errorf("the host has had %q, want %q", got, want)
	}
}

package host

import (
	"context"
	"fmt"
	"strings"
	"sync"

	"terraform.local/rolling/terraform-provider-rolling/internal/host/scripts"
	"terraform.local/rolling/terraform-provider-rolling/internal/parallel"
	"terraform.local/rolling/terraform-provider-rolling/internal/revision"
)

// HookMarks keeps a resource's hook mark in a file on each of its hosts, for as long as a rollout or its hooks are unfinished.
type HookMarks struct {
	// Sessions hold their hosts' locks.
	Sessions []*Session
	// Resource tells the resource from the hosts' others, as "unit web.service" does. It is no id, as a killed create loses its id.
	Resource string
}

func (h HookMarks) fileName() string { return revision.Digest("hooks/1", h.Resource, 16) }

// Read returns the marks of the hosts that have one.
func (h HookMarks) Read(ctx context.Context) ([]string, error) {
	var mu sync.Mutex
	var marks []string
	err := h.onEach(func(s *Session) error {
		output, err := s.Call(ctx, "print_hook_mark", h.fileName())
		mu.Lock()
		defer mu.Unlock()
		marks = append(marks, strings.Fields(output)...)
		return err
	})
	return marks, err
}

// Write gives every host the mark.
func (h HookMarks) Write(ctx context.Context, mark string) error {
	return h.change(ctx, scripts.Call("save_hook_mark", h.fileName(), mark))
}

// Finish removes the marks, so that a later resource with the same revision runs its own hooks.
func (h HookMarks) Finish(ctx context.Context) error {
	return h.change(ctx, scripts.Call("remove_hook_mark", h.fileName()))
}

func (h HookMarks) change(ctx context.Context, script *scripts.Script) error {
	return h.onEach(func(s *Session) error {
		if err := s.EnsureLocked(ctx); err != nil {
			return err
		}
		_, err := s.Run(ctx, script, answerTimeout)
		return err
	})
}

func (h HookMarks) onEach(do func(*Session) error) error {
	return parallel.Each(h.Sessions, func(s *Session) error {
		if err := do(s); err != nil {
			return fmt.Errorf("%s: %w", s.login.Key, err)
		}
		return nil
	})
}

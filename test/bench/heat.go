package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"

	"github.com/gophercloud/gophercloud/v2"
)

// stack is a group of servers under Heat. It calls the API itself: the start and
// the slow polling of the openstack command would be held against Heat.
type stack struct {
	*project
	size          int
	group, member string
	// url is empty until the stack is created.
	url string
}

func (b *bench) newStack(_ context.Context, p *project) (serverFleet, error) {
	group, groupErr := os.ReadFile(b.path("test/bench/peers/heat/group.yaml"))
	member, memberErr := os.ReadFile(b.path("test/bench/peers/heat/member.yaml"))
	return &stack{project: p, size: b.rolled, group: string(group), member: string(member)}, errors.Join(groupErr, memberErr)
}

func (h *stack) deploy(ctx context.Context, userData string, s *sample) error {
	body := object{
		"template": h.group,
		"files":    object{"member.yaml": h.member},
		"parameters": object{
			"size": h.size, "batch": batch, "user_data": userData, "network_id": h.networkID, "image_id": h.imageID,
		},
	}
	return s.time(func() error {
		before, err := h.status(ctx)
		if err != nil {
			return err
		}
		if err := h.submit(ctx, body); err != nil {
			return err
		}
		return eventually(ctx, "Heat", func() (bool, error) {
			// For a moment, the stack may still show how its last action ended.
			now, err := h.status(ctx)
			if err != nil || now == before {
				return false, err
			}
			return strings.HasSuffix(now.Status, "_COMPLETE"), now.failure("")
		})
	})
}

func (h *stack) submit(ctx context.Context, body object) error {
	if h.url != "" {
		return h.call(ctx, http.MethodPut, h.url, body, nil)
	}
	body["stack_name"] = "web"
	stacks := heat + "/" + h.id + "/stacks"
	var reply struct{ Stack item }
	if err := h.call(ctx, http.MethodPost, stacks, body, &reply); err != nil {
		return err
	}
	h.url = stacks + "/web/" + reply.Stack.ID
	return nil
}

type stackStatus struct {
	Status  string `json:"stack_status"`
	Reason  string `json:"stack_status_reason"`
	Updated string `json:"updated_time"`
}

// failure is about the given action, or any if that is empty.
func (s stackStatus) failure(action string) error {
	if strings.HasSuffix(s.Status, action+"_FAILED") {
		return fmt.Errorf("the stack is %s: %s", s.Status, s.Reason)
	}
	return nil
}

func (h *stack) status(ctx context.Context) (stackStatus, error) {
	var reply struct{ Stack stackStatus }
	if h.url == "" {
		return reply.Stack, nil
	}
	err := h.call(ctx, http.MethodGet, h.url+"?resolve_outputs=false", nil, &reply)
	return reply.Stack, err
}

func (h *stack) close(ctx context.Context) error {
	if h.url == "" {
		return nil
	}
	ctx, cancel := detached(ctx)
	defer cancel()
	if err := h.call(ctx, http.MethodDelete, h.url, nil, nil); err != nil {
		return err
	}
	return eventually(ctx, "Heat to delete its stack", func() (bool, error) {
		now, err := h.status(ctx)
		if gophercloud.ResponseCodeIs(err, http.StatusNotFound) {
			return true, nil
		}
		return now.Status == "DELETE_COMPLETE", errors.Join(err, now.failure("DELETE"))
	})
}

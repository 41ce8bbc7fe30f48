//go:build lab

package contract

import (
	"os/exec"
	"strings"
	"testing"
	"time"
)

func TestLab(t *testing.T) {
	output, err := exec.CommandContext(t.Context(), "../labs/openstack-lab", "env").Output()
	if err != nil {
		t.Fatalf("the lab is needed; start it with test/labs/openstack-lab up: %v", err)
	}
	runContract(t, target{
		env:             strings.Split(strings.ReplaceAll(string(output), "export ", ""), "\n"),
		image:           "lab",
		failingImage:    "lab",
		failingMetadata: map[string]string{"lab_fail": "1"},
		slowMetadata:    map[string]string{"lab_build_time": "3"},
		poll:            500 * time.Millisecond,
	})
}

//go:build lab

package incus

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/test/support/harness"
	"terraform.local/rolling/terraform-provider-rolling/test/support/incuslab"
)

// etcdCall makes one request to a member's JSON gateway.
func etcdCall(ctx context.Context, address, method string, request, reply any) error {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	body, _ := json.Marshal(request) // plain data
	post, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+address+":2379/v3/"+method, bytes.NewReader(body))
	if err != nil {
		return err
	}
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(post)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s answers %s", address, response.Status)
	}
	return json.NewDecoder(response.Body).Decode(reply)
}

// keepWriting writes new keys through each address until stop is called. Stop returns the keys that etcd has acknowledged.
func keepWriting(t *testing.T, addresses []string) (stop func() []string) {
	ctx, cancel := context.WithCancel(t.Context())
	var writers sync.WaitGroup
	var mu sync.Mutex
	var acknowledged []string
	for _, address := range addresses {
		writers.Go(func() {
			for n := 0; ctx.Err() == nil; n++ {
				key := fmt.Sprintf("k/%s/%d", address, n)
				if etcdCall(ctx, address, "kv/put", map[string][]byte{"key": []byte(key)}, &struct{}{}) == nil {
					mu.Lock()
					acknowledged = append(acknowledged, key)
					mu.Unlock()
				}
				time.Sleep(200 * time.Millisecond)
			}
		})
	}
	return func() []string {
		cancel()
		writers.Wait()
		return acknowledged
	}
}

// watchQuorum asks each address for the cluster's members, again and again. Stop returns the most members that were ever
// silent together, and whether those that answered were always a quorum. It goes by no election, whose length depends on the machine.
func watchQuorum(t *testing.T, addresses []string) (stop func() (mostDown int, kept bool)) {
	// Stop leaves the calls of the last round alone, as a cancelled call would count as a silent member.
	ctx := t.Context()
	watching, cancel := context.WithCancel(ctx)
	var watcher sync.WaitGroup
	mostDown, kept := 0, true
	watcher.Go(func() {
		for ; watching.Err() == nil; time.Sleep(200 * time.Millisecond) {
			sizes := make([]int, len(addresses))
			var round sync.WaitGroup
			for i, address := range addresses {
				round.Go(func() {
					var list struct{ Members []struct{} }
					_ = etcdCall(ctx, address, "cluster/member/list", struct{}{}, &list)
					sizes[i] = len(list.Members)
				})
			}
			round.Wait()
			size, up := 0, 0
			for _, seen := range sizes {
				size = max(size, seen)
				up += min(seen, 1)
			}
			mostDown = max(mostDown, size-up)
			kept = kept && up > size/2
		}
	})
	return func() (int, bool) {
		cancel()
		watcher.Wait()
		return mostDown, kept
	}
}

// One CLI is enough, as the other tests of stable groups run with both.
func TestLabEtcdExampleGrowsAndRolls(t *testing.T) {
	t.Parallel()
	etcd, err := harness.Tool("etcd")
	succeeds(t, err)
	etcd, err = filepath.EvalSymlinks(etcd)
	succeeds(t, err)
	project := incuslab.Open(t)
	project.GiveGuests(etcd, "/usr/local/bin/etcd")
	addresses := project.FixedAddresses(5)
	f := &fixture{Fixture: harness.New(t, harness.CLIs(t)[0], project.Env()...), t: t, project: project}
	f.Copy("examples/etcd", ".")
	f.Setenv("TF_VAR_image="+incuslab.Image, "TF_VAR_network="+incuslab.Network, "TF_VAR_min_healthy_time=1s",
		"PATH="+filepath.Dir(etcd)+":"+os.Getenv("PATH"))
	f.MustApply("-var=addresses=" + harness.Literal(addresses[:3]))
	founders := f.instances()

	stopWriting, stopWatching := keepWriting(t, addresses), watchQuorum(t, addresses)
	all := "-var=addresses=" + harness.Literal(addresses)
	f.MustApply(all, "-var=volume_size=9")
	f.mustHaveReplaced("the growth", founders, 0)
	for _, name := range project.Volumes() {
		var volume struct{ Config map[string]string }
		project.Must(http.MethodGet, "/1.0/storage-pools/"+incuslab.Pool+"/volumes/custom/"+name, nil, &volume)
		equal(t, "the size of "+name, volume.Config["size"], "9GiB")
	}
	grown := f.instances()
	f.MustApply(all, "-var=volume_size=9", "-var=log_level=warn")
	f.mustHaveReplaced("the roll", grown, 5)

	mostDown, quorumKept := stopWatching()
	acknowledged := stopWriting()
	t.Logf("%d writes were acknowledged, and at most %d members were down together", len(acknowledged), mostDown)
	if !quorumKept || len(acknowledged) == 0 {
		t.Error("the cluster has lost its quorum")
	}
	for _, address := range addresses {
		var list struct{ Members []struct{} }
		succeeds(t, etcdCall(t.Context(), address, "cluster/member/list", struct{}{}, &list))
		equal(t, "the members that "+address+" knows", len(list.Members), 5)
		var stored struct{ Kvs []struct{ Key []byte } }
		succeeds(t, etcdCall(t.Context(), address, "kv/range", map[string][]byte{"key": []byte("k/"), "range_end": []byte("k0")}, &stored))
		has := map[string]bool{}
		for _, kv := range stored.Kvs {
			has[string(kv.Key)] = true
		}
		for _, key := range acknowledged {
			if !has[key] {
				t.Fatalf("%s lacks the acknowledged key %s", address, key)
			}
		}
	}
}

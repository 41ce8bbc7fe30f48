//go:build lab

package units

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"terraform.local/rolling/terraform-provider-rolling/test/support/harness"
)

const (
	etcdPort = 2379
	// removeEtcd removes what a destroy of the example leaves, and what a failed test leaves too.
	removeEtcd = "systemctl stop t-etcd; userdel t-etcd; rm -rf /var/lib/t-etcd /usr/local/bin/t-etcd; :"
)

func TestLabEtcdIsInstalledAndRolledWithTheLeaderLast(t *testing.T) {
	eachLab(t, 3, func(t *testing.T, f *fleet) {
		f.shAll(removeEtcd)
		defer f.shAll(removeEtcd)
		path, err := harness.Tool("etcd")
		mustSucceed(t, err)
		program, err := os.ReadFile(path) //nolint:gosec // The project's own tool.
		mustSucceed(t, err)
		f.Copy("examples/units/etcd", ".")
		f.WriteFile("provider.tf", f.provider)
		f.WriteFile("etcd", string(program))
		// With a long election timeout, a busy machine starts no election of its own.
		const calm = `ETCD_ELECTION_TIMEOUT = "5000"`
		configure := func(moreForB string) {
			f.WriteFile("terraform.tfvars", fmt.Sprintf(`name = "t-etcd"
binary = "etcd"
min_healthy_time = "500ms"
hosts = { a = %q, b = %q, c = %q }
settings = { a = { %[4]s }, b = { %[4]s, %s }, c = { %[4]s } }
`, f.hosts[0].Address, f.hosts[1].Address, f.hosts[2].Address, calm, moreForB))
		}
		configure("")
		f.MustApply()
		equal(t, "the data's owner", f.shAll("stat -c %U /var/lib/t-etcd/member"), []string{"t-etcd", "t-etcd", "t-etcd"})

		cluster := connectToEtcd(t, f)
		// By its key, the host a would go first.
		cluster.makeLeader(0)
		stopWriting, fewest := cluster.write(), f.probePath(etcdPort, "/version")
		defer stopWriting()

		// A program runs as before with bytes added to its end.
		program = append(program, "the next build"...)
		f.WriteFile("etcd", string(program))
		equal(t, "the order of the new program's rollout", f.updatedBy(f.MustApply), []string{"b", "c", "a"})
		running := f.shAll("sha256sum <$(systemctl show --property=MainPID --value t-etcd | sed 's,.*,/proc/&/exe,') | cut -d' ' -f1")
		equal(t, "the running programs", running, slices.Repeat([]string{fmt.Sprintf("%x", sha256.Sum256(program))}, 3))

		const showRun = "systemctl show --property=InvocationID --value t-etcd"
		before := f.shAll(showRun)
		configure(`ETCD_SNAPSHOT_COUNT = "5000"`)
		f.MustApply()
		after := f.shAll(showRun)
		equal(t, "the hosts that were restarted", []bool{after[0] != before[0], after[1] != before[1], after[2] != before[2]},
			[]bool{false, true, false})

		equal(t, "the fewest members that served", fewest(), 2)
		cluster.wantOnEveryMember(stopWriting())
		f.MustPlanNothing()
		f.MustDestroy()
		f.wantClean(0, 1, 2)
		f.shAll("test -d /var/lib/t-etcd/member && test ! -e /usr/local/bin/t-etcd")
	})
}

func mustSucceed(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// updatedBy lists the hosts in the order in which an apply finished them.
func (f *fleet) updatedBy(apply func(...string) harness.Result) (keys []string) {
	f.t.Helper()
	earlier := len(f.Events())
	apply()
	for _, event := range f.Events()[earlier:] {
		if event["type"] == "action_finished" {
			keys = append(keys, fmt.Sprint(event["slot"]))
		}
	}
	return keys
}

// etcdCluster has a client for each member, outside the hosts.
type etcdCluster struct {
	t       *testing.T
	members []*clientv3.Client
}

func connectToEtcd(t *testing.T, f *fleet) etcdCluster {
	t.Helper()
	cluster := etcdCluster{t: t}
	for _, host := range f.hosts {
		client, err := clientv3.New(clientv3.Config{Endpoints: []string{fmt.Sprintf("%s:%d", host.Address, etcdPort)}, Logger: zap.NewNop()})
		mustSucceed(t, err)
		t.Cleanup(func() { _ = client.Close() })
		cluster.members = append(cluster.members, client)
	}
	return cluster
}

func (c etcdCluster) makeLeader(index int) {
	c.t.Helper()
	ctx, cancel := context.WithTimeout(c.t.Context(), time.Minute)
	defer cancel()
	ids, leader := make([]uint64, len(c.members)), uint64(0)
	for i, member := range c.members {
		status, err := member.Status(ctx, member.Endpoints()[0])
		mustSucceed(c.t, err)
		ids[i], leader = status.Header.MemberId, status.Leader
	}
	_, err := c.members[slices.Index(ids, leader)].MoveLeader(ctx, ids[index])
	mustSucceed(c.t, err)
}

// write keeps writing new keys through every member. The function that it returns gives the keys that were acknowledged.
func (c etcdCluster) write() (stop func() []string) {
	var (
		writers      sync.WaitGroup
		mu           sync.Mutex
		acknowledged []string
		longestGap   time.Duration
	)
	latest := time.Now()
	ctx, cancel := context.WithCancel(c.t.Context())
	for i, member := range c.members {
		writers.Go(func() {
			for n := 0; ctx.Err() == nil; n++ {
				key := fmt.Sprintf("/%d/%d", i, n)
				attempt, cancel := context.WithTimeout(ctx, 2*time.Second)
				if _, err := member.Put(attempt, key, ""); err == nil {
					mu.Lock()
					acknowledged = append(acknowledged, key)
					longestGap, latest = max(longestGap, time.Since(latest)), time.Now()
					mu.Unlock()
				}
				cancel()
				time.Sleep(50 * time.Millisecond)
			}
		})
	}
	return sync.OnceValue(func() []string {
		cancel()
		writers.Wait()
		c.t.Logf("%d writes were acknowledged, at most %s apart", len(acknowledged), longestGap.Round(time.Millisecond))
		return acknowledged
	})
}

func (c etcdCluster) wantOnEveryMember(keys []string) {
	c.t.Helper()
	if len(keys) == 0 {
		c.t.Error("no write was acknowledged")
	}
	ctx, cancel := context.WithTimeout(c.t.Context(), time.Minute)
	defer cancel()
	for i, member := range c.members {
		reply, err := member.Get(ctx, "/", clientv3.WithPrefix())
		mustSucceed(c.t, err)
		stored := map[string]bool{}
		for _, kv := range reply.Kvs {
			stored[string(kv.Key)] = true
		}
		lost := slices.DeleteFunc(slices.Clone(keys), func(key string) bool { return stored[key] })
		equal(c.t, fmt.Sprint("the writes that are lost on member ", i), lost, nil)
	}
}

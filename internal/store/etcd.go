package store

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
)

// etcd is a store in a cluster. A queue is one of etcd's elections: a key for
// each candidate, tied to a lease of its own, of which the oldest leads. The
// client's Election type is not used, as it waits without limit to resign from
// a cluster that is down.
type etcd struct {
	client *clientv3.Client
	prefix string
	// renewals holds the context.CancelFunc of each of this process's candidates, by token.
	renewals sync.Map
}

func dialEtcd(loc location, config Config, security *tls.Config) (*etcd, error) {
	const pingAfter = 10 * time.Second
	reconnect := backoff.DefaultConfig
	reconnect.BaseDelay = 200 * time.Millisecond
	reconnect.MaxDelay = 2 * time.Second
	settings := clientv3.Config{
		Endpoints: loc.endpoints, Username: config.Username, Password: config.Password, TLS: security, Logger: zap.NewNop(),
		DialTimeout: requestTimeout, DialKeepAliveTime: pingAfter, DialKeepAliveTimeout: stopTime,
		DialOptions: []grpc.DialOption{
			grpc.WithChainUnaryInterceptor(failFast),
			grpc.WithConnectParams(grpc.ConnectParams{Backoff: reconnect, MinConnectTimeout: stopTime}),
		},
	}
	client, err := clientv3.New(settings)
	return &etcd{client: client, prefix: loc.prefix}, err
}

// failFast makes a request fail with the reason why no etcd member can be reached. By default the request would only time out.
func failFast(
	ctx context.Context, method string, request, reply any,
	conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption,
) error {
	return invoke(ctx, method, request, reply, conn, append(options, grpc.WaitForReady(false))...)
}

func (e *etcd) read(ctx context.Context, key string, options ...clientv3.OpOption) ([]item, error) {
	reply, err := e.client.Get(clientv3.WithRequireLeader(ctx), e.prefix+key, options...)
	if err != nil {
		return nil, err
	}
	items := make([]item, len(reply.Kvs))
	for i, kv := range reply.Kvs {
		version := Version(strconv.FormatInt(kv.ModRevision, 10))
		items[i] = item{key: strings.TrimPrefix(string(kv.Key), e.prefix), data: kv.Value, version: version}
	}
	return items, nil
}

func (e *etcd) get(ctx context.Context, key string) (item, error) {
	items, err := e.read(ctx, key)
	if len(items) == 0 {
		return item{key: key}, err
	}
	return items[0], nil
}

func (e *etcd) list(ctx context.Context, dir string) ([]item, error) {
	return e.read(ctx, dir+"/", clientv3.WithPrefix())
}

func (cand candidate) key() string { return queues.Dir + "/" + cand.lease + "/" + cand.token }

func (cand candidate) id() clientv3.LeaseID {
	id, _ := strconv.ParseInt(cand.token, 16, 64)
	return clientv3.LeaseID(id)
}

func (e *etcd) swap(ctx context.Context, next item, fence candidate) error {
	key := e.prefix + next.key
	// An absent key has the revision 0.
	revision, _ := strconv.ParseInt(string(next.version), 10, 64)
	conditions := []clientv3.Cmp{clientv3.Compare(clientv3.ModRevision(key), "=", revision)}
	change := clientv3.OpPut(key, string(next.data))
	if next.data == nil {
		change = clientv3.OpDelete(key)
	}
	var diagnosis []clientv3.Op // tells which condition failed
	if fence != (candidate{}) {
		conditions = append(conditions, clientv3.Compare(clientv3.CreateRevision(e.prefix+fence.key()), ">", 0))
		diagnosis = append(diagnosis, clientv3.OpGet(e.prefix+fence.key(), clientv3.WithCountOnly()))
	}
	reply, err := e.client.Txn(clientv3.WithRequireLeader(ctx)).If(conditions...).Then(change).Else(diagnosis...).Commit()
	switch {
	case err != nil || reply.Succeeded:
		return err
	case len(diagnosis) > 0 && reply.Responses[0].GetResponseRange().GetCount() == 0:
		return ErrLost
	default:
		return ErrConflict
	}
}

func (e *etcd) join(ctx context.Context, lease string, holder Holder) (candidate, error) {
	granted, err := e.client.Grant(clientv3.WithRequireLeader(ctx), int64(leaseTime/time.Second))
	if err != nil {
		return candidate{}, err
	}
	cand := candidate{lease, fmt.Sprintf("%x", granted.ID)}
	value, _ := json.Marshal(envelope[Holder]{Version: queues.Format, Value: &holder}) // plain data
	if _, err := e.client.Put(ctx, e.prefix+cand.key(), string(value), clientv3.WithLease(granted.ID)); err != nil {
		return candidate{}, err
	}
	renewing, stop := context.WithCancel(context.WithoutCancel(ctx))
	e.renewals.Store(cand.token, stop)
	// The client drops the replies that nobody reads, and goes on renewing.
	if _, err := e.client.KeepAlive(renewing, granted.ID); err != nil {
		return candidate{}, errors.Join(err, e.leave(ctx, cand))
	}
	return cand, nil
}

func (e *etcd) queue(ctx context.Context, lease string) ([]storedCandidate, error) {
	prefix := candidate{lease: lease}.key()
	items, err := e.read(ctx, prefix, clientv3.WithPrefix(), clientv3.WithSort(clientv3.SortByCreateRevision, clientv3.SortAscend))
	queue := make([]storedCandidate, len(items))
	for i, found := range items {
		// The key alone makes a candidate. A value that cannot be read only leaves its holder unnamed.
		queue[i] = storedCandidate{Token: strings.TrimPrefix(found.key, prefix), Holder: Holder{Role: "something"}}
		_ = json.Unmarshal(found.data, &envelope[Holder]{Value: &queue[i].Holder})
	}
	return queue, err
}

func (e *etcd) ttl(ctx context.Context, cand candidate) (time.Duration, error) {
	reply, err := e.client.TimeToLive(clientv3.WithRequireLeader(ctx), cand.id())
	if err != nil {
		return 0, err
	}
	return time.Duration(min(reply.TTL, int64(leaseTime/time.Second))) * time.Second, nil
}

func (e *etcd) leave(ctx context.Context, cand candidate) error {
	if stop, ours := e.renewals.LoadAndDelete(cand.token); ours {
		stop.(context.CancelFunc)()
	}
	_, err := e.client.Revoke(ctx, cand.id())
	if errors.Is(err, rpctypes.ErrLeaseNotFound) {
		_, err = e.client.Delete(ctx, e.prefix+cand.key())
	}
	return err
}

func (e *etcd) close() error {
	if err := e.client.Close(); !errors.Is(err, context.Canceled) {
		return err
	}
	return nil
}

// advise names the next step after a request has failed.
func (loc location) advise(err error) string {
	// gRPC keeps only the text of the reason why a connection failed.
	says := func(text string) bool { return strings.Contains(err.Error(), text) }
	switch {
	case errors.Is(err, rpctypes.ErrUserEmpty):
		return fmt.Sprintf("it asks for a login, so set %s and %s", EnvUsername, EnvPassword)
	case errors.Is(err, rpctypes.ErrAuthFailed):
		return "check the user name and the password"
	case errors.Is(err, rpctypes.ErrPermissionDenied):
		return fmt.Sprintf("check the URL's prefix, or run `etcdctl role grant-permission ROLE --prefix readwrite %s` "+
			"for a role of the user (with no user name, that is the client certificate's common name)", loc.prefix)
	case errors.Is(err, rpctypes.ErrNoSpace):
		return "compact and defragment it, run `etcdctl alarm disarm`, and give etcd --auto-compaction-retention"
	case says("x509: certificate signed by unknown authority"):
		return fmt.Sprintf("set %s to the CA that signed etcd's certificate", EnvCACert)
	case says("x509: "):
		return "check that etcd's certificate is current, and names the URL's host"
	case says("remote error: tls: "):
		return fmt.Sprintf("check that %s and %s give a client certificate that etcd trusts", EnvCert, EnvKey)
	case says("does not look like a TLS handshake"):
		return "check that this is etcd's client port; if it has no TLS, write etcd:// and give no CA or certificate"
	case !loc.secure && says("error reading server preface"):
		return "check that this is etcd's client port; if it has TLS, write etcds://"
	}
	return "check that it is up, and the URL and credentials"
}

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"terraform.local/rolling/terraform-provider-rolling/internal/cloud/openstack/auth"
	"terraform.local/rolling/terraform-provider-rolling/internal/controller"
	"terraform.local/rolling/terraform-provider-rolling/internal/gate"
	"terraform.local/rolling/terraform-provider-rolling/internal/gate/kube"
	"terraform.local/rolling/terraform-provider-rolling/internal/host"
	"terraform.local/rolling/terraform-provider-rolling/internal/host/ssh"
	"terraform.local/rolling/terraform-provider-rolling/internal/store"
	"terraform.local/rolling/terraform-provider-rolling/internal/store/published"
)

const controllerHelp = `Repair the groups and units that have self_heal, until interrupted.

The controller refills lost slots, replaces broken and unhealthy members, and puts
units on servers that newly match, all from what the last apply stored. It never
starts or advances a rollout. Several controllers can share a store, and only one
of them acts at a time.

It logs in to a cloud when a resource needs it, as the provider does: to OpenStack
by clouds.yaml and the OS_* variables, to Incus by the INCUS_* variables, to Hetzner
Cloud by HCLOUD_TOKEN, and to DigitalOcean by DIGITALOCEAN_TOKEN.
Secrets come only from the environment:
  ROLLING_STORE_PASSWORD       the etcd user's password
  ROLLING_STORE_SECRET         the key that seals the store's records, as the apply had it
  ROLLING_FLEET_LOCK_PASSWORD  the password of --fleet-lock-user
  ROLLING_SSH_PASSPHRASE       the passphrase of --ssh-key and --bastion-key
  ROLLING_SSH_PASSWORD         the SSH user's password
  ROLLING_SSH_SUDO_PASSWORD    the password for sudo, if that differs from the SSH password`

const controllerExample = `  rollingctl controller --store file:///var/lib/rolling-store
  rollingctl controller --store etcd://192.0.2.10 --listen :9333 --fleet-lock workers=2`

type controllerFlags struct {
	store               storeFlags
	ssh                 sshFlags
	openstack           auth.Config
	kubernetes          kube.Config
	interval            time.Duration
	listen              string
	fleetLock           fleetLockFlags
	logFormat, logLevel string
}

func newControllerCommand() *cobra.Command {
	f := controllerFlags{openstack: auth.Config{CloudFlag: "--os-cloud"}}
	cmd := &cobra.Command{
		Use:     "controller",
		Short:   "Repair groups and units between applies",
		Long:    controllerHelp,
		Example: controllerExample,
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return f.run(cmd) },
	}
	f.store.addTo(cmd)
	flags := cmd.Flags()
	flags.DurationVar(&f.interval, "interval", 30*time.Second, "time between passes over the resources")
	flags.StringVar(&f.listen, "listen", "", "`address` and port at which to serve /healthz and /metrics (default: none)")
	f.fleetLock.addTo(cmd)
	flags.StringVar(&f.logFormat, "log-format", "json", "`json` or text")
	flags.StringVar(&f.logLevel, "log-level", "info", "debug, `info`, warn or error")
	flags.StringVar(&f.openstack.Cloud, "os-cloud", "", "an `entry` of clouds.yaml (default $OS_CLOUD)")
	flags.StringVar(&f.kubernetes.ConfigPath, "kubeconfig", "",
		"`file` of the cluster for resources with a kubernetes block (default $KUBE_CONFIG_PATH)")
	f.ssh.addTo(cmd)
	return cmd
}

func (f *controllerFlags) run(cmd *cobra.Command) error {
	const shortestInterval = 100 * time.Millisecond
	if f.interval < shortestInterval {
		return fmt.Errorf("--interval must be at least %s", shortestInterval)
	}
	lock, lockErr := f.fleetLock.config(f.listen)
	log, logErr := f.logger(cmd.ErrOrStderr())
	sshConfig, sshErr := f.ssh.config(cmd)
	if err := cmp.Or(lockErr, logErr, sshErr); err != nil {
		return err
	}
	// A file that was named is checked at once. Otherwise the cluster is looked for when a resource needs it.
	cluster := sync.OnceValues(f.cluster)
	if f.kubernetes.ConfigPath != "" {
		if _, err := cluster(); err != nil {
			return fmt.Errorf("--kubeconfig: %w", err)
		}
	}
	ctx, stop := context.WithCancelCause(cmd.Context())
	defer stop(nil)
	s, err := f.store.open(ctx, store.Open)
	if err != nil {
		return err
	}
	defer func() { _ = s.Close() }()
	if err := published.CheckKey(ctx, s); err != nil {
		return err
	}
	pool := ssh.NewPool(sshConfig)
	defer pool.Close()
	c := controller.New(controller.Config{
		Store: s, Interval: f.interval, Log: log, SSH: host.OverSSH(pool), Kubernetes: cluster, Cloud: f.logIn,
	})
	if f.listen != "" {
		shutDown, err := serve(ctx, f.listen, c.Handler(lock), log, stop)
		if err != nil {
			return err
		}
		defer shutDown()
	}
	log.Info("started", "version", version, "store", s.URL(), "interval", f.interval.String())
	c.Run(ctx)
	if cmd.Context().Err() == nil {
		// No signal came, so the HTTP server has failed.
		return context.Cause(ctx)
	}
	log.Info("stopped")
	return nil
}

func (f *controllerFlags) cluster() (gate.Cluster, error) {
	cluster, err := kube.Connect(f.kubernetes)
	if errors.Is(err, kube.ErrNotConfigured) {
		err = errors.New("no cluster is configured; pass --kubeconfig, or export KUBE_CONFIG_PATH or KUBE_HOST; " +
			"KUBECONFIG and ~/.kube/config are not read")
	}
	return cluster, err
}

// serve answers HTTP in the background, and calls fail if the server ends before it is shut down.
func serve(ctx context.Context, address string, handler http.Handler, log *slog.Logger, fail func(error)) (shutDown func(), err error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return nil, fmt.Errorf("--listen takes a free address with a port, such as 127.0.0.1:9333: %w", err)
	}
	server := &http.Server{
		Handler:        handler,
		ReadTimeout:    15 * time.Second,
		WriteTimeout:   time.Minute,
		MaxHeaderBytes: 64 << 10,
		ErrorLog:       slog.NewLogLogger(log.Handler(), slog.LevelWarn),
	}
	log.Info("listening", "address", listener.Addr().String())
	go func() { fail(fmt.Errorf("serving at %s: %w", address, server.Serve(listener))) }()
	return func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
		defer cancel()
		// A client that is cut off asks again.
		_ = server.Shutdown(ctx)
	}, nil
}

func (f *controllerFlags) logger(w io.Writer) (*slog.Logger, error) {
	var level slog.Level
	if level.UnmarshalText([]byte(f.logLevel)) != nil {
		return nil, fmt.Errorf("--log-level %q is not debug, info, warn or error", f.logLevel)
	}
	options := &slog.HandlerOptions{Level: level}
	switch f.logFormat {
	case "json":
		return slog.New(slog.NewJSONHandler(w, options)), nil
	case "text":
		return slog.New(slog.NewTextHandler(w, options)), nil
	default:
		return nil, fmt.Errorf("--log-format %q is not json or text", f.logFormat)
	}
}

package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sync/errgroup"
)

// hostsLab is a hosts lab of the benchmark's own: it needs more hosts than the
// tests' labs have, and needs them undisturbed. It borrows their Debian 12 root.
type hostsLab struct {
	script string
	// dir is locked for as long as the lab is ours.
	dir *os.File
	// env is all that commands get, and includes the lab's LAB_* variables.
	env []string
	// services counts the ports that have been given out.
	services int
}

const hostsNet = "198.19.2"

type host struct{ name, address string }

// hosts returns n running hosts that have the app.
func (b *bench) hosts(ctx context.Context, n int) ([]host, error) {
	if b.hostsLab == nil {
		if err := b.openHostsLab(ctx); err != nil {
			return nil, err
		}
	}
	lab := b.hostsLab
	b.say("starting %d hosts", n)
	// A host that is half made could not be deleted.
	whole, cancel := detached(ctx)
	defer cancel()
	if _, err := lab.control(whole, "up", strconv.Itoa(n)); err != nil {
		return nil, err
	}
	list, err := lab.control(ctx, "list")
	if err != nil {
		return nil, err
	}
	var hosts []host
	for _, line := range strings.Split(list, "\n")[:n] {
		name, address, _ := strings.Cut(line, " ")
		hosts = append(hosts, host{name, address})
	}
	app, err := os.ReadFile(b.path("test/bench/peers/hosts/app.py"))
	if err != nil {
		return nil, err
	}
	versions, err := lab.onEach(ctx, hosts, fmt.Sprintf("sudo tee %s >/dev/null <<'END'\n%sEND\nsystemctl --version | head -n 1", appPath, app))
	b.results.Versions["systemd"] = versions[0]
	return hosts, err
}

func (b *bench) openHostsLab(ctx context.Context) error {
	labs := b.path("scripts/hosts-labs")
	if _, err := output(ctx, os.Environ(), labs, "install", "bookworm"); err != nil {
		return err
	}
	theirs, err := output(ctx, os.Environ(), labs, "bookworm", "env")
	if err != nil {
		return err
	}
	shared := filepath.Dir(lookup(exports(theirs), "LAB_KEY"))
	path := shared + "-bench"
	if err := os.MkdirAll(path, 0o755); err != nil {
		return err
	}
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	if err := syscall.Flock(int(dir.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		return errors.Join(fmt.Errorf("another benchmark is using %s: %w", path, err), dir.Close())
	}
	lab := &hostsLab{
		script: b.path("test/labs/hosts-lab"),
		dir:    dir,
		env:    []string{"PATH=" + os.Getenv("PATH"), "HOME=" + path, "LANG=C.UTF-8", "LAB_DIR=" + path, "LAB_NET=" + hostsNet},
	}
	b.hostsLab = lab
	if err := os.Symlink(filepath.Join(shared, "rootfs"), filepath.Join(path, "rootfs")); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	// A benchmark that was killed leaves its hosts.
	if _, err := lab.control(ctx, "down"); err != nil {
		return err
	}
	own, err := lab.control(ctx, "env")
	lab.env = append(lab.env, exports(own)...)
	return errors.Join(err, b.noteVersion(ctx, "ssh", "sh", "-c", "ssh -V 2>&1"))
}

func (l *hostsLab) control(ctx context.Context, args ...string) (string, error) {
	return output(ctx, l.env, append([]string{l.script}, args...)...)
}

// onEach returns what a script prints on each host.
func (l *hostsLab) onEach(ctx context.Context, hosts []host, script string) ([]string, error) {
	outputs := make([]string, len(hosts))
	var all errgroup.Group
	all.SetLimit(4)
	for i, h := range hosts {
		all.Go(func() (err error) {
			outputs[i], err = l.control(ctx, "ssh", h.name, script)
			return err
		})
	}
	return outputs, all.Wait()
}

// commands returns how many commands sudo has run on the hosts, apart from those that count.
func (l *hostsLab) commands(ctx context.Context, hosts []host) (total int, err error) {
	counts, err := l.onEach(ctx, hosts, "sudo journalctl --sync; sudo journalctl -qt sudo | grep COMMAND= | grep -vc /journalctl")
	if err != nil {
		return 0, err
	}
	for _, text := range counts {
		count, err := strconv.Atoi(text)
		if err != nil {
			return 0, err
		}
		total += count
	}
	return total, nil
}

func (l *hostsLab) providerBlock() string {
	return fmt.Sprintf("provider \"rolling\" {\nssh {\nuser = %q\nprivate_key = file(%q)\nknown_hosts = %q\n}\n}\n",
		lookup(l.env, "LAB_USER"), lookup(l.env, "LAB_KEY"), lookup(l.env, "LAB_KNOWN_HOSTS"))
}

func (l *hostsLab) close(ctx context.Context) error {
	_, err := l.control(ctx, "down")
	if err == nil {
		err = os.RemoveAll(l.dir.Name())
	}
	return errors.Join(err, l.dir.Close())
}

package systemd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"terraform.local/rolling/terraform-provider-rolling/internal/host/scripts"
	"terraform.local/rolling/terraform-provider-rolling/internal/host/ssh"
)

const (
	// downloadTimeout bounds a download. A download that stalls ends much sooner.
	downloadTimeout = 2 * time.Hour
	// transferTries is how often a transfer is tried. Each try continues where the last has ended.
	transferTries = 3
)

// obtainAhead gets the artifacts that must be on the host before the rollout begins. The late artifacts are left to [Deployment.Deliver].
func (d *Deployment) obtainAhead(ctx context.Context, u Unit) (present, late []File, err error) {
	missing, err := d.wantArtifacts(ctx, u)
	if err != nil {
		return nil, nil, err
	}
	for _, f := range u.artifacts() {
		if missing[f.Path] && u.mayArriveLate(f) {
			late = append(late, f)
			continue
		}
		if missing[f.Path] {
			if err := d.obtain(ctx, u, f); err != nil {
				return nil, nil, err
			}
		}
		present = append(present, f)
	}
	return present, late, nil
}

// wantArtifacts tells the host which artifacts to keep, checks that it has room for them, and returns the paths of those that it lacks.
func (d *Deployment) wantArtifacts(ctx context.Context, u Unit) (missing map[string]bool, err error) {
	artifacts := u.artifacts()
	if len(artifacts) == 0 {
		return nil, nil
	}
	output, err := d.change(ctx, quickTimeout, func(s *scripts.Script, r *record) (*record, error) {
		checkDestinations(s, u, d.host.Home())
		var digests []string
		for _, f := range artifacts {
			digests = append(digests, f.SHA256)
		}
		s.Call("want_artifacts", digests)
		for _, f := range artifacts {
			s.Call("print_artifact_progress", f.SHA256)
			if size := u.Handling.Origins[f.Path].Size; size > 0 {
				s.Call("need_room_for_transfer", f.SHA256, size, f.Path)
			}
			needRoomForOriginal(s, f, r)
		}
		return r, nil
	})
	if err != nil {
		return nil, err
	}
	progress := strings.Fields(output)
	if len(progress) != len(artifacts) {
		return nil, fmt.Errorf("the host describes its artifacts as %q", output)
	}
	missing = map[string]bool{}
	for i, f := range artifacts {
		missing[f.Path] = progress[i] != wholeArtifact
	}
	return missing, nil
}

// wholeArtifact is what print_artifact_progress says of an artifact that the host has.
const wholeArtifact = "whole"

// needRoomForOriginal counts the copy of a file that the unit is about to take over.
func needRoomForOriginal(s *scripts.Script, f File, r *record) {
	if r == nil || !slices.Contains(r.Paths, f.Path) {
		s.Call("need_room_for_original", f.Path)
	}
}

// checkRoom appends the calls that fail unless the staged artifacts can be installed.
func checkRoom(s *scripts.Script, artifacts []File, stage string, r *record) {
	for _, f := range artifacts {
		s.Call("need_room_to_install", f.Path, stage)
		needRoomForOriginal(s, f, r)
	}
}

// obtain gets an artifact onto the host: from its source, or else from its URL, or else from a peer.
func (d *Deployment) obtain(ctx context.Context, u Unit, f File) error {
	origin := u.Handling.Origins[f.Path]
	if origin.Source != nil {
		return d.upload(ctx, f, origin)
	}
	failure := fmt.Errorf("%s of revision %s is not stored, and no host that answers has a copy; "+
		"apply a configuration that has its source", f.Path, u.Revision())
	if origin.URL != "" {
		if failure = d.download(ctx, f, origin.URL); failure == nil {
			return nil
		}
	}
	for _, peer := range d.Peers {
		if peer == d || !peer.HasCopy(u.Revision()) {
			continue
		}
		size, err := peer.artifactSize(ctx, f)
		if err != nil || size == 0 {
			continue
		}
		if err = d.relay(ctx, f, size, peer); err == nil {
			return nil
		}
		failure = fmt.Errorf("copying %s from another host: %w", f.Path, err)
	}
	return failure
}

// artifactSize is 0 if the host has no intact copy.
func (d *Deployment) artifactSize(ctx context.Context, f File) (int64, error) {
	output, err := d.host.Call(ctx, "print_artifact_size", f.SHA256)
	if err != nil {
		return 0, err
	}
	return strconv.ParseInt(strings.TrimSpace(output), 10, 64)
}

func (d *Deployment) download(ctx context.Context, f File, url string) error {
	// The worker would be busy for long, so the download gets a session of its own.
	request := d.host.InScope(scripts.Call("download_artifact", f.SHA256, url, MaxArtifactSize, int(downloadTimeout.Seconds())))
	request.Timeout = downloadTimeout + quickTimeout
	output, err := d.host.RunRequest(ctx, request)
	switch otherDigest := strings.TrimSpace(output); {
	case err != nil:
		return fmt.Errorf("downloading %s: %w", f.Path, err)
	case otherDigest != "":
		return fmt.Errorf("the download for %s has the SHA-256 digest %s, and sha256 says %s; correct url or sha256", f.Path, otherDigest, f.SHA256)
	}
	return nil
}

// errOtherContent means that what the host has received has another digest than the artifact.
var errOtherContent = errors.New("what arrived has another digest")

func (d *Deployment) upload(ctx context.Context, f File, origin Origin) error {
	err := d.receive(ctx, f, origin.Size, func(offset int64) io.ReadCloser {
		left := origin.Size - offset
		return io.NopCloser(&exactReader{Reader: io.NewSectionReader(origin.Source, offset, left), left: left})
	})
	switch {
	case errors.Is(err, errOtherContent):
		return fmt.Errorf("the source of %s has changed since the plan was made; plan and apply again", f.Path)
	case err != nil:
		return fmt.Errorf("sending %s: %w", f.Path, err)
	}
	return nil
}

// exactReader fails if the file has shrunk.
type exactReader struct {
	io.Reader
	left int64
}

func (r *exactReader) Read(buffer []byte) (int, error) {
	n, err := r.Reader.Read(buffer)
	r.left -= int64(n)
	if errors.Is(err, io.EOF) && r.left > 0 {
		err = errOtherContent
	}
	return n, err
}

// relay streams a peer's copy through this process. Hosts need no access to each other.
func (d *Deployment) relay(ctx context.Context, f File, size int64, peer *Deployment) error {
	if _, err := d.host.Call(ctx, "need_room_for_transfer", f.SHA256, size, f.Path); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	return d.receive(ctx, f, size, func(offset int64) io.ReadCloser {
		reader, writer := io.Pipe()
		go func() {
			request := peer.host.InScope(scripts.Call("send_artifact", f.SHA256, offset))
			request.Timeout = quickTimeout
			request.Output = writer
			_, err := peer.host.RunRequest(ctx, request)
			writer.CloseWithError(err)
		}()
		return reader
	})
}

// receive sends the host the part of the artifact that it lacks. open gives the content from an offset on.
func (d *Deployment) receive(ctx context.Context, f File, size int64, open func(offset int64) io.ReadCloser) (err error) {
	for range transferTries {
		var offset int64
		offset, err = d.receiveOnce(ctx, f, size, open)
		// After a crash of the host, the part that had arrived may be damaged. The host has now dropped it.
		badStart := errors.Is(err, errOtherContent) && offset > 0
		if ctx.Err() != nil || (!badStart && !errors.Is(err, ssh.ErrUnreachable)) {
			break
		}
	}
	return err
}

func (d *Deployment) receiveOnce(ctx context.Context, f File, size int64, open func(int64) io.ReadCloser) (offset int64, err error) {
	progress, err := d.host.Call(ctx, "print_artifact_progress", f.SHA256)
	progress = strings.TrimSpace(progress)
	if err != nil || progress == wholeArtifact {
		return 0, err
	}
	if offset, err = strconv.ParseInt(progress, 10, 64); err != nil {
		return 0, err
	}
	offset = min(offset, size)
	content := open(offset)
	defer func() { _ = content.Close() }()
	request := d.host.InScope(scripts.Call("receive_artifact", f.SHA256, offset, size))
	request.Timeout = quickTimeout
	request.Input = content
	otherDigest, err := d.host.RunRequest(ctx, request)
	if err == nil && otherDigest != "" {
		err = errOtherContent
	}
	return offset, err
}
